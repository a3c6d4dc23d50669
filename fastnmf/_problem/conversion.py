"""Converts array-likes to the dense and sparse formats that the kernels read, copying only if necessary."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_array

from .._runtime import FLOAT32, FLOAT64, get_core
from .matrix import Array, MatrixLike

_MAX_SPARSE_DIMENSION = 2**31 - 1


def unwrap_sparse(X: Any) -> Any:
    """Return the SciPy matrix of a `sparse` array or of a pandas frame of sparse columns, else X."""
    if hasattr(X, "to_scipy_sparse"):
        return X.to_scipy_sparse()
    if not (hasattr(X, "iloc") and X.ndim == 2):
        return X
    fill_values = [getattr(dtype, "fill_value", None) for dtype in set(X.dtypes)]
    if all(fill_value is None for fill_value in fill_values):
        return X
    if all(np.isscalar(fill_value) and fill_value == 0 for fill_value in fill_values):
        return X.sparse.to_coo()
    return X.to_numpy()  # some columns are dense, or their unstored entries are not zeros


def convert_dense(X: Any, name: str) -> Array:
    """Return a non-empty 2-D array. Masked entries become NaN."""
    if isinstance(X, np.ma.MaskedArray):
        X = np.where(np.ma.getmaskarray(X), np.nan, X.data)
    if isinstance(X, np.ndarray) and X.ndim == 2 and X.size and X.dtype.kind in "biuf":
        return convert_dtype(np.asarray(X))
    return convert_dtype(
        check_array(X, dtype=[np.float64, np.float32], ensure_all_finite=False, input_name=name)
    )


def convert_dtype(values: Array) -> Array:
    """Return the values aligned, in native byte order, and in a dtype that the kernels read."""
    if values.dtype in (FLOAT32, FLOAT64) and values.flags.aligned:
        return values
    if values.dtype == bool:
        return values.view(np.uint8)
    native_dtype = values.dtype.newbyteorder("=")
    if native_dtype not in get_core(FLOAT64).STORAGE_DTYPES:
        return values.astype(np.float64)
    return values if values.dtype.isnative and values.flags.aligned else values.astype(native_dtype)


def check_sparse_shape(X: Any) -> None:
    """Check the shape and dtype of a sparse matrix, in constant time."""
    if X.ndim != 2 or 0 in X.shape or X.dtype.kind not in "biuf":
        check_array(X, accept_sparse=True)  # raises scikit-learn's message for each of these cases
        raise ValueError(f"X must be a 2-D matrix of real numbers, not {X.ndim}-D of {X.dtype}.")
    if max(X.shape) > _MAX_SPARSE_DIMENSION:
        raise ValueError(
            f"A sparse X may have {_MAX_SPARSE_DIMENSION:,} rows or columns, but its shape is {X.shape}."
        )


def convert_sparse(X: Any, thread_count: int = 1) -> MatrixLike:
    """Return a canonical CSR or CSC array that shares memory with X where possible. X is not modified."""
    is_canonical = _check_indices(X, thread_count)
    if X.format not in ("csr", "csc"):
        X = X.tocsr()
        is_canonical = _check_indices(X, thread_count)
    array_class = sp.csr_array if X.format == "csr" else sp.csc_array
    values = X.data.astype(X.dtype.newbyteorder("="), copy=False)
    index_dtype = np.int32 if len(values) <= _MAX_SPARSE_DIMENSION else np.int64  # the kernels read int32
    indices, indptr = (array.astype(index_dtype, copy=False) for array in (X.indices, X.indptr))
    X = array_class((values, indices, indptr), shape=X.shape)
    if not is_canonical:
        X = X.copy()
        X.sum_duplicates()
    X.data = convert_dtype(X.data)
    return X


def _check_indices(X: Any, thread_count: int) -> bool:
    """Return whether X is compressed and has sorted, unique indices. Raise if an index is out of range.

    SciPy's conversions do not check bounds, so this precedes all of them.
    """
    if X.format == "coo":
        axes = list(zip(X.coords, X.shape, strict=True))
    elif X.format in ("csr", "csc", "bsr"):
        block_shape = np.floor_divide(X.shape, getattr(X, "blocksize", 1))
        major_length, minor_length = block_shape[::-1] if X.format == "csc" else block_shape
        indptr, stored_count = X.indptr, min(len(X.indices), len(X.data))
        if (
            len(indptr) != major_length + 1
            or indptr[0]
            or indptr[-1] > stored_count
            or (indptr[1:] < indptr[:-1]).any()
        ):
            raise ValueError(
                f"The sparse X is corrupt: its indptr does not increase from 0 to at most {stored_count}."
            )
        is_in_range, is_sorted = get_core(FLOAT64).inspect_csr_indices(
            indptr, X.indices, minor_length, thread_count
        )
        if is_in_range:
            return is_sorted
        axes = [(X.indices[: indptr[-1]], minor_length)]
    else:
        return False
    for indices, length in axes:
        if len(indices) and indices.view(f"u{indices.itemsize}").max() >= length:
            entry = np.argmax((indices < 0) | (indices >= length))
            raise ValueError(
                f"The sparse X has an index out of range: {indices[entry]} at stored entry {entry}, "
                f"on an axis of length {length}."
            )
    return False
