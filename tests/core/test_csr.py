"""The parallel operations on CSR arrays, against SciPy."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from fastnmf._runtime import FLOAT64, get_core

# Long rows give several column ranges, long columns several row partitions, and the others have neither.
SHAPES_AND_DENSITIES = [
    ((40, 30_000), 0.1),
    ((30_000, 40), 0.1),
    ((3000, 4000), 0.001),
    ((5, 7), 0),
    ((1, 1), 1),
]


@pytest.fixture
def core():
    return get_core(FLOAT64)


def make_count_matrix(shape, density, dtype=np.float64):
    X = sp.random_array(shape, density=density, format="csr", rng=0)
    X.data = np.ceil(9 * X.data)
    return X.astype(dtype)


@pytest.mark.parametrize(("shape", "density"), SHAPES_AND_DENSITIES)
@pytest.mark.parametrize(("dtype", "thread_count"), [(np.float32, 1), (np.float64, 3), (np.uint8, 64)])
def test_transpose_matches_scipy(core, shape, density, dtype, thread_count):
    X = make_count_matrix(shape, density, dtype)

    values, indices, indptr = core.transpose_csr(core.Matrix(X, 0.5), thread_count)

    expected = X.T.tocsr()
    assert_array_equal(values, expected.data / 2)
    assert_array_equal(indices, expected.indices)
    assert_array_equal(indptr, expected.indptr)


@pytest.mark.parametrize(("shape", "density"), SHAPES_AND_DENSITIES)
def test_scale_csr_matches_scipy(core, shape, density):
    X = make_count_matrix(shape, density, np.int32)
    row_scales, column_scales = (np.random.default_rng(length).random(length) for length in shape)

    actual = core.scale_csr(core.Matrix(X, 2), row_scales, column_scales, 3)

    rows, columns = X.tocoo().coords
    assert_allclose(actual, 2 * X.data * row_scales[rows] * column_scales[columns], rtol=1e-15)


@pytest.mark.parametrize(("shape", "density"), SHAPES_AND_DENSITIES)
def test_canonical_indices_are_accepted(core, shape, density):
    X = make_count_matrix(shape, density)

    assert core.inspect_csr_indices(X.indptr, X.indices, shape[1], 3) == (True, True)


@pytest.mark.parametrize("index_dtype", [np.int32, np.int64])
def test_one_invalid_index_is_found_at_any_position(core, index_dtype):
    row_length, row_count = 4, 1 << 16  # two partitions
    indptr = np.repeat(np.arange(row_count + 1) * row_length, 2)  # every other row is empty
    valid_indices = np.tile(np.arange(row_length, dtype=index_dtype), row_count)
    middle = len(valid_indices) // 2

    for entry in (0, 1, middle - 1, middle, middle + 1, len(valid_indices) - 1):
        indices = valid_indices.copy()
        for invalid_index in (-1, row_length, np.iinfo(index_dtype).min, np.iinfo(index_dtype).max):
            indices[entry] = invalid_index
            assert not core.inspect_csr_indices(indptr, indices, row_length, 2)[0]
        indices[entry] = valid_indices[entry ^ 1]  # a duplicate
        assert core.inspect_csr_indices(indptr, indices, row_length, 2) == (True, False)
