"""Validates the arrays that users pass. The kernels trust whatever this module returns."""

import math
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._errors import IncompatibleInputError
from .._runtime import FLOAT64, get_core
from .config import SolverConfig
from .conversion import check_sparse_shape, convert_dense, convert_dtype, convert_sparse, unwrap_sparse
from .matrix import Array, InputMatrix, MatrixLike, get_factor_dtype
from .memory import check_memory

_BLOCK_ENTRIES = 1 << 22  # scanned at a time, which bounds temporaries and the latency of Ctrl-C


def validate_matrix(
    X: Any,
    config: SolverConfig,
    *,
    weights: Any = None,
    min_rank: int = 1,
    name: str = "X",
    row_offset: int = 0,
    thread_count: int = 1,
) -> InputMatrix:
    """Convert X and `weights`, and check their values against `config`.

    A sparse X whose factors of rank `min_rank` exceed the memory limit is rejected before its conversion,
    which takes memory proportional to its shape. Messages call X `name`, and add `row_offset` to row indices.
    """
    if not isinstance(X, np.ndarray) and sp.issparse(X := unwrap_sparse(X)):
        check_sparse_shape(X)
        check_memory(X.shape, min_rank, get_factor_dtype(X))
        X = convert_sparse(X, thread_count)
    elif config.missing == "unstored":
        raise IncompatibleInputError(
            f"Only a sparse matrix has unstored entries, but {name} is dense. Mark its missing entries as "
            "NaN, and use {parameter}.",
            "missing",
            "ignore",
        )
    else:
        X = convert_dense(X, name)
    max_value, has_missing = _scan_values(X, name, config.allows_nan, row_offset, thread_count)
    matrix = InputMatrix(X, max_value, has_missing=has_missing, ignores_unstored=config.missing == "unstored")
    if weights is not None:
        check_weights_shape(weights, X.shape)
        matrix.weights = convert_dense(weights, "weights")
        matrix.max_weight = _scan_values(matrix.weights, "weights", False, row_offset, thread_count)[0] or 1.0
    if config.loss.requires_positive_data or (matrix.weights is not None and not matrix.weights.all()):
        matrix.min_value, matrix.max_value = _compute_observed_range(matrix)
    if matrix.min_value == 0 and config.loss.requires_positive_data:
        raise IncompatibleInputError(
            f"{name} contains zeros, where a beta divergence with beta <= 0 is infinite. Add a small number "
            f"to {name}, or choose a positive {{parameter}}.",
            "beta_loss",
        )
    return matrix


def validate_factor(factor: Any, name: str, shape: tuple[int | None, int | None]) -> Array:
    """Convert and check a given W, H or set of components. None in `shape` matches any length."""
    if factor is None:
        raise ValueError(f"{name} is required with these parameters, but it is None.")
    factor = convert_dense(factor.toarray() if hasattr(factor, "toarray") else factor, name)
    if shape[0] not in (None, factor.shape[0]) or shape[1] not in (None, factor.shape[1]):
        expected = ", ".join("any" if length is None else str(length) for length in shape)
        raise ValueError(f"{name} has the shape {factor.shape}, but ({expected}) is expected.")
    if _scan_values(factor, name)[0] == 0:
        raise ValueError(f"{name} contains only zeros.")
    return factor


def check_weights_shape(weights: Any, shape: tuple[int, int]) -> None:
    if sp.issparse(weights):
        raise ValueError("Sparse weights are not supported: pass a dense array that broadcasts to X.")
    actual = np.shape(weights)
    if len(actual) != 2 or actual[0] not in (1, shape[0]) or actual[1] not in (1, shape[1]):
        raise ValueError(
            f"weights must be 2-D and broadcast to X's shape {shape}, but their shape is {actual}. For one "
            "weight per row, pass weights[:, None]."
        )


def compute_max(components: Array) -> float:
    """Return the largest entry. Users can assign `components_`, so its values are checked too."""
    return _scan_values(convert_dtype(components), "H")[0]


def _split_into_blocks(values: Array) -> list[tuple[slice, ...]]:
    """Return the indices of blocks of at most about `_BLOCK_ENTRIES` entries, along the slowest axis."""
    if values.size <= _BLOCK_ENTRIES:
        return [()] if values.size else []
    axis = int(values.ndim == 2 and abs(values.strides[1]) > abs(values.strides[0]))
    length = values.shape[axis]
    block_length = max(1, _BLOCK_ENTRIES * length // values.size)
    return [
        (slice(None),) * axis + (slice(start, start + block_length),)
        for start in range(0, length, block_length)
    ]


def _scan_values(
    X: MatrixLike, name: str, allow_nan: bool = False, row_offset: int = 0, thread_count: int = 1
) -> tuple[float, bool]:
    """Return the largest value, and whether any is NaN. Raise for a negative or non-finite value."""
    values = X if isinstance(X, np.ndarray) else X.data
    max_value = get_core(FLOAT64).compute_bitwise_max(values, thread_count)
    if 0 < max_value < math.inf:
        return max_value, False
    max_value, has_missing = 0.0, False
    for index in _split_into_blocks(values):
        block = values[index]
        block_max = get_core(FLOAT64).compute_bitwise_max(block, thread_count)
        if not 0 < block_max < math.inf:  # an invalid value, NaN, only zeros, or -0.0
            is_nan = np.isnan(block)
            if (block < 0).any() or (block == math.inf).any() or (is_nan.any() and not allow_nan):
                raise _describe_first_invalid_entry(X, name, allow_nan, row_offset)
            block_max = block.max(initial=0, where=~is_nan)
            has_missing = has_missing or bool(is_nan.any())
        max_value = max(max_value, float(block_max))
    return max_value, has_missing


def _describe_first_invalid_entry(X: MatrixLike, name: str, allow_nan: bool, row_offset: int) -> ValueError:
    def is_invalid(values: Array) -> Array:
        return (values < 0) | (values == math.inf) | (np.isnan(values) & (not allow_nan))

    if isinstance(X, np.ndarray):
        block_rows = max(1, _BLOCK_ENTRIES // X.shape[1])
        start = next(
            row for row in range(0, len(X), block_rows) if is_invalid(X[row : row + block_rows]).any()
        )
        flat_index = start * X.shape[1] + is_invalid(X[start : start + block_rows]).argmax()
        row, column = divmod(flat_index, X.shape[1])
    else:
        X = X.tocsr()
        entry = is_invalid(X.data).argmax()
        row, column = np.searchsorted(X.indptr, entry, side="right") - 1, X.indices[entry]
    value, position = X[row, column], f"row {row_offset + row}, column {column}"
    if np.isnan(value) and name == "X":
        return IncompatibleInputError(
            f"X contains NaN, first at {position}. With {{parameter}}, NMF excludes missing values from the "
            "loss.",
            "missing",
            "ignore",
        )
    if np.isnan(value):
        return ValueError(f"{name} contains NaN, first at {position}.")
    if np.isinf(value):
        return ValueError(f"{name} contains infinity, first at {position}.")
    # scikit-learn's estimator checks match the first four words.
    return ValueError(f"Negative values in data: {name} has {value} at {position}. NMF requires {name} >= 0.")


def _compute_observed_range(matrix: InputMatrix) -> tuple[float, float]:
    """Return the smallest and the largest observed entry."""
    values, min_value, max_value = matrix.X, math.inf, 0.0
    weights = np.broadcast_to(1 if matrix.weights is None else matrix.weights, matrix.shape)
    if matrix.is_sparse:
        entries = matrix.X.tocoo()
        values, weights = entries.data, weights[entries.coords]
        if entries.nnz < math.prod(matrix.shape) and not matrix.ignores_unstored:
            min_value = 0.0
    for index in _split_into_blocks(values):
        block = (
            values[index] if matrix.weights is None else np.where(weights[index] > 0, values[index], np.nan)
        )
        # If the block is all NaN, min and max return their first argument.
        min_value = min(min_value, float(np.fmin.reduce(block, axis=None)))
        max_value = max(max_value, float(np.fmax.reduce(block, axis=None)))
    return min_value, max_value
