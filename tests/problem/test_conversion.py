"""Every representation of a matrix gives the same result, and a corrupt one is rejected."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from fastnmf import NMF
from fastnmf._problem.conversion import unwrap_sparse

from ..reference import assert_close


def make_read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def make_misaligned(X):
    return np.frombuffer(b"\0" + X.tobytes(), X.dtype, offset=1).reshape(X.shape)


def make_non_canonical(X):
    """Return CSR with duplicate entries, descending column indices, and a stored zero in every row."""
    rows = [[*np.flatnonzero(row)[::-1].repeat(2), np.argmin(row)] for row in X]
    values = np.concatenate([X[i, columns] / 2 for i, columns in enumerate(rows)])
    return sp.csr_array((values, np.concatenate(rows), np.cumsum([0, *map(len, rows)])), shape=X.shape)


def make_int64_indices(X):
    X = sp.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


CONVERSIONS = [
    make_read_only,
    make_misaligned,
    make_non_canonical,
    make_int64_indices,
    np.asfortranarray,
    np.ndarray.tolist,
    pd.DataFrame,
    lambda X: X.repeat(2, axis=0).repeat(3, axis=1)[::2, ::3],
    lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    *(
        lambda X, dtype=dtype: X.astype(dtype)
        for dtype in ["i1", "u1", "i2", "u2", "i4", "u8", "f2", ">f8", ">i4"]
    ),
    *(getattr(sp, f"{name}_array") for name in ["csr", "csc", "coo", "bsr", "lil", "dok", "dia"]),
    lambda X: sp.csr_array(X.astype(np.int32)),
]
SPARSE_FRAME_DTYPES = {
    "float": pd.SparseDtype(float, 0),
    "int": pd.SparseDtype(int, 0),
    "fill value 1": pd.SparseDtype(float, 1),
    "fill value NaN": pd.SparseDtype(float),
    "one sparse column": {"feature 3": pd.SparseDtype(float, 0)},
}


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
@pytest.mark.parametrize("wide", [False, True])
def test_every_representation_matches_dense_result(X, create_model, wide):
    X, dense_model = np.ascontiguousarray(X.T if wide else X), create_model()
    expected = dense_model.fit_transform(X), dense_model.transform(X)
    for convert in CONVERSIONS:
        model = create_model()
        assert_close(model.fit_transform(convert(X)), expected[0], 1e-6)
        assert_close(model.transform(convert(X)), expected[1], 1e-6)
        assert model.reconstruction_err_ == pytest.approx(dense_model.reconstruction_err_)


@pytest.mark.parametrize("dtypes", SPARSE_FRAME_DTYPES)
def test_frame_with_sparse_columns_matches_matrix_and_keeps_names(X, create_model, dtypes):
    names = [f"feature {index}" for index in range(X.shape[1])]
    frame = pd.DataFrame(X, columns=names).astype(SPARSE_FRAME_DTYPES[dtypes])
    model, matrix_model = create_model(), create_model()
    assert_close(model.fit_transform(frame), matrix_model.fit_transform(sp.csr_array(X)), 1e-6)
    assert_close(model.transform(frame), matrix_model.transform(sp.csr_array(X)), 1e-6)
    assert list(model.feature_names_in_) == names
    assert sp.issparse(unwrap_sparse(frame)) == (dtypes in ("float", "int"))


def test_nan_fill_value_of_sparse_frame_is_missing(X):
    X[X == 0] = np.nan
    frame, model = (
        pd.DataFrame(X).astype(pd.SparseDtype(float)),
        NMF(2, missing="ignore", tol=0, random_state=0),
    )
    assert_close(model.fit_transform(frame), model.fit_transform(X), 1e-9)


def test_non_canonical_matrix_is_not_modified(X, create_model):
    actual, expected = make_non_canonical(X), make_non_canonical(X)
    create_model().fit(actual).transform(actual)
    for name in ("data", "indices", "indptr"):
        np.testing.assert_array_equal(getattr(actual, name), getattr(expected, name))


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (np.ones(5), "2D"),
        (np.ones((2, 2, 2)), "dim 3"),
        (np.ones((0, 4)), "0 sample"),
        (sp.csr_array((4, 0)), "0 feature"),
        ([["a", "b"]], "string"),
        (np.ones((4, 4), complex), "Complex"),
    ],
)
def test_non_matrix_is_rejected(value, message):
    with pytest.raises(ValueError, match=message):
        NMF(1).fit(value)


@pytest.mark.parametrize("index", [-1, 70, 2**31 - 1])
@pytest.mark.parametrize("convert", [sp.csr_array, sp.csc_array, sp.coo_array])
def test_sparse_index_out_of_range_is_rejected(X, convert, index):
    X = convert(X)
    (X.col if X.format == "coo" else X.indices)[11] = index
    with pytest.raises(ValueError, match=f"out of range: {index} at stored entry 11"):
        NMF(2).fit(X)


def test_corrupt_indptr_is_rejected(X):
    X = sp.csr_array(X)
    X.indptr[5] = 10**6
    with pytest.raises(ValueError, match="indptr"):
        NMF(2).fit(X)
