"""An importance sample of the rows of X, whose fit gives nearly the components of X."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._backends import Backend
from .._problem.matrix import Array, InputMatrix
from .candidates import Sketch
from .probe import ProbeStatistics
from .svd import TruncatedSvd

_ROWS_PER_COMPONENT = 80  # a fit of the sample then has a loss on X that is about 1% too high
_MIN_ROWS_PER_COMPONENT = 12
_MIN_SIZING_RANK = 16  # lower ranks get the sample of this one
# A component of singular value s is estimated from n rows with a squared error of ||residual||^2 / (n s^2).
_MAX_COMPONENT_ERROR = 0.1
_MIN_WORK = 4e6  # entries x rank below which the fixed costs of a sample exceed its saving
_MIN_REDUCTION = 4  # rows of X per sampled row
_MIN_MEMORY_BUDGET = 250_000  # entries
_MIN_SCALABLE_BETA = 1  # below it, the multiplier 1 / probability^(1 / beta) of a row is too large
_MIN_LEVERAGE_SINGULAR_VALUE = 1e-5  # relative; smaller ones are rounding errors
_GOLDEN_RATIO_CONJUGATE = (5**0.5 - 1) / 2


class RowSample(NamedTuple):
    matrix: InputMatrix  # oriented and scaled
    indices: Array
    multipliers: Array  # of the rows
    loss_fraction: float  # the expected ratio of the sample's loss to that of X


def compute_sample_size(backend: Backend, svd: TruncatedSvd, statistics: ProbeStatistics) -> int:
    """Return the number of rows to sample, or 0 if a sample that determines the components is not small.

    A sampled row represents others by being scaled up, which neither a penalty nor a prior follows.
    """
    problem, (row_count, column_count) = backend.problem, backend.shape
    if problem.config.is_penalized or problem.matrix.ignores_unstored or not svd.singular_values[-1] > 0:
        return 0
    if problem.matrix.stored_count * problem.rank < _MIN_WORK:
        return 0
    preferred_size = _ROWS_PER_COMPONENT * max(problem.rank, _MIN_SIZING_RANK)
    residual = statistics.squared_norm * statistics.relative_error**2
    required_size = max(
        _MIN_ROWS_PER_COMPONENT * problem.rank, residual / svd.singular_values[-1] ** 2 / _MAX_COMPONENT_ERROR
    )
    max_size = row_count / _MIN_REDUCTION
    if not problem.matrix.is_sparse:  # the sample takes about as much memory as the SVD
        max_size = min(
            max_size, max(2 * sum(backend.shape) * (problem.rank + 10), _MIN_MEMORY_BUDGET) / column_count
        )
    return int(min(max(preferred_size, required_size), max_size)) if required_size <= max_size else 0


def sample_rows(backend: Backend, sketch: Sketch, sample_size: int, phase: float) -> RowSample:
    """Return about `sample_size` rows, scaled so that their loss is an unbiased estimate of that of X.

    `sketch` is that of the surrogate. `phase`, in [0, 1), randomizes the choice.
    """
    matrix, layout, beta = backend.problem.matrix, backend.layout, backend.problem.config.loss.beta
    row_count, is_scalable = backend.shape[0], beta >= _MIN_SCALABLE_BETA
    if is_scalable:
        probabilities = np.minimum(_compute_expected_counts(sketch, sample_size), 1)
    else:
        probabilities = np.full(row_count, sample_size / row_count)
    # Multiples of the golden ratio are evenly spread thresholds. They depend only on the row index, so
    # neither rounding nor chunking changes the sample.
    thresholds = phase + _GOLDEN_RATIO_CONJUGATE * np.arange(row_count)
    indices = np.flatnonzero(thresholds - np.floor(thresholds) < probabilities)
    multipliers = probabilities[indices] ** (-1 / beta if is_scalable else 0)
    sample = matrix.take_rows(
        indices, layout.transposed, layout.precision, backend.context.thread_count
    ).multiply_rows(multipliers, layout.data_scale, layout.precision)
    sample = replace(sample, max_value=1.0, min_value=None)
    return RowSample(sample, indices, multipliers, 1.0 if is_scalable else sample_size / row_count)


def _compute_expected_counts(sketch: Sketch, sample_size: int) -> Array:
    """Half of the draws follow a row's squared norm, and half its leverage, which finds rare rows."""
    rotation, values, _ = sketch.oversampled_svd
    scales = np.array([values / values[0], values > _MIN_LEVERAGE_SINGULAR_VALUE * values[0]])
    importances = sketch.projector.compute_squared_row_norms(rotation, scales)
    (norms, leverages), (norm_sum, leverage_sum) = importances, importances.sum(axis=1)
    return norms * (sample_size / 2 / norm_sum) + leverages * (sample_size / 2 / leverage_sum)
