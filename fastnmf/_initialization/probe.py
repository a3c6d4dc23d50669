"""Estimates from a few evenly spaced rows of X, which steer the default solver at no visible cost."""

import math
from typing import NamedTuple

import numpy as np

from .._problem.loss import Loss
from .._problem.matrix import Array, InputMatrix
from .._runtime import limit_blas_threads
from .surrogate import Surrogate
from .svd import TruncatedSvd

_MIN_ROW_COUNT = 16
_MAX_ROW_COUNT = 128
_MAX_DENSE_ENTRIES = 1 << 15
_MAX_QUANTILE_ENTRIES = 1024
_TYPICAL_QUANTILE = 0.9  # of the nonzero entries; it ignores outliers, and is near the mean of a heavy tail


class ProbeStatistics(NamedTuple):
    """Of the surrogate's oriented, scaled matrix."""

    squared_norm: float
    relative_error: float  # of the truncated SVD; 1 without one
    zero_fraction: float


def _take_probe_rows(
    matrix: InputMatrix, transposed: bool, precision: np.dtype, max_count: int
) -> tuple[InputMatrix, Array, float]:
    """Return rows of X or X.T without missing entries, their stored values, and X's rows for each."""
    row_count, column_count = matrix.shape[::-1] if transposed else matrix.shape
    count = (
        max_count
        if matrix.is_sparse
        else min(max_count, max(_MAX_DENSE_ENTRIES // column_count, _MIN_ROW_COUNT))
    )
    indices = np.arange(0, row_count, math.ceil(row_count / count))
    probe = matrix.take_rows(indices, transposed, precision).fill_unobserved()
    return probe, probe.X.data if probe.is_sparse else probe.X.ravel("K"), row_count / probe.shape[0]


def estimate_statistics(surrogate: Surrogate, svd: TruncatedSvd | None) -> ProbeStatistics:
    layout = surrogate.backend.layout
    probe, values, row_ratio = _take_probe_rows(
        surrogate.filled_matrix, layout.transposed, layout.precision, _MAX_ROW_COUNT
    )
    zero_fraction = 1 - np.count_nonzero(values) / math.prod(probe.shape)
    rows = probe.X / np.float64(layout.data_scale)
    values = rows.data if probe.is_sparse else rows.ravel("K")
    with limit_blas_threads():
        squared_norm = row_ratio * float(values @ values)
        if svd is None:
            return ProbeStatistics(squared_norm, 1.0, zero_fraction)
        coordinates = (rows @ svd.right_vectors).ravel()
        residual = max(squared_norm - row_ratio * float(coordinates @ coordinates), 0.0)
    squared_norm = residual + float(np.square(svd.singular_values).sum())
    return ProbeStatistics(squared_norm, math.sqrt(residual / (squared_norm or 1)), zero_fraction)


def estimate_typical_fraction(matrix: InputMatrix, loss: Loss) -> float:
    """Return the typical entries' fraction of sum(X^beta), which is small if a few outliers dominate."""
    if loss.beta <= 0 or not matrix.max_value:
        return 1.0
    transposed = matrix.prefers_transpose_for_one_pass
    _, values, row_ratio = _take_probe_rows(matrix, transposed, matrix.dtype, _MIN_ROW_COUNT)
    values = values[values > 0]
    if not len(values):
        return 1.0
    selected = np.sort(values[:: 1 + len(values) // _MAX_QUANTILE_ENTRIES])
    typical_value = float(selected[int(_TYPICAL_QUANTILE * (len(selected) - 1))]) / matrix.max_value
    typical_sum = row_ratio * len(values) * typical_value**loss.beta
    return typical_sum / (typical_sum + 1)
