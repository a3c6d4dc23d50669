"""The prior that bounds the estimates of missing entries.

Where a row or column has few observed entries, W H can fit them with arbitrarily large values elsewhere. The
fit therefore adds strength * ||W H - mean||^2 / 2 over all entries. A Gaussian prior on the activations, with
the variance of the data spread over the components, gives

    strength = missing_fraction * rank * (1 / row_count + 1 / column_count) * noise variance / data variance.

It is free of scale, and it vanishes for complete data and for data that the rank fits exactly.
"""

from collections.abc import Callable

import numpy as np

from .._backends import Backend, create_backend
from .._core_types import Prior, UpdateOrder, UpdateRule
from .._problem.config import Problem
from .._problem.loss import KULLBACK_LEIBLER

_MAX_ROUNDS = 8  # of estimating the noise variance and fitting
_STABLE_RATIO = 1.5  # between the strengths of consecutive rounds


def calibrate_prior(backend: Backend, iterate: Callable[[], object]) -> None:
    """Set the prior from the noise of the current factors, calling `iterate` until the two agree.

    It does nothing if the backend has a prior, or if no entry is missing. Stored NaN among the zeros of a
    sparse matrix need none.
    """
    problem, (row_count, column_count) = backend.problem, backend.shape
    if not problem.matrix.is_weighted or backend.layout.imputes_missing or backend.layout.prior.mean:
        return
    *counts, weight_sum = problem.matrix.count_observed()
    row_counts, column_counts = backend.layout.orient(*counts)
    observed_count, rank = float(row_counts.sum()), problem.rank
    if observed_count in (0, row_count * column_count):
        return
    mean, constant_loss = _fit_constant(backend, row_counts)
    if not mean:
        return
    # The loss's curvature at the largest entry, or at the mean if that is smaller, converts the strength.
    curvature = weight_sum / observed_count * min(1.0, mean ** (problem.config.loss.beta - 2))
    missing_fraction = 1 - observed_count / (row_count * column_count)
    max_strength = curvature * missing_fraction * rank * (1 / row_count + 1 / column_count)
    parameter_count = np.minimum(row_counts, rank).sum() + np.minimum(column_counts, rank).sum() - rank**2
    unexplained_loss = constant_loss * (1 - max(parameter_count, 0) / observed_count)
    for round_index in range(_MAX_ROUNDS):
        loss, previous_strength = max(backend.compute_loss(), 0.0), backend.layout.prior.strength
        strength = max_strength * (loss / unexplained_loss if loss < unexplained_loss else 1)
        backend.set_prior(Prior(strength, mean))
        if round_index and previous_strength / _STABLE_RATIO <= strength <= previous_strength * _STABLE_RATIO:
            return
        iterate()


def _fit_constant(backend: Backend, row_counts: np.ndarray) -> tuple[float, float]:
    """Return the mean of the observed entries, and the loss of estimating each of them by it."""
    matrix, config = backend.problem.matrix, backend.problem.config._replace(alpha_W=0.0, alpha_H=0.0)
    means, constant = (
        create_backend(Problem(matrix, config._replace(loss=loss), 1), backend.layout, backend.context)
        for loss in (KULLBACK_LEIBLER, config.loss)
    )
    for rank_one in (means, constant):
        rank_one.set_column_factor(np.ones((backend.shape[1], 1)))
    means.set_row_factor(np.ones(1))
    means.run_updates(UpdateRule.MULTIPLICATIVE, 1, UpdateOrder.ROWS_ONLY)
    mean = float(np.average(means.get_row_factor().ravel(), weights=row_counts))
    constant.set_row_factor(np.full(1, mean))
    return mean, constant.compute_loss()
