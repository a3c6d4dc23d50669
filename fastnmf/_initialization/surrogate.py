"""The least-squares problem that approximates a fit, and that HALS and an SVD can solve.

Near a good fit, a beta divergence is (x - y)^2 y^(beta - 2) / 2. With y replaced by the product r_i c_j of
the row and column means, that is the Frobenius loss of X with its rows and columns scaled. For
Kullback-Leibler it is the chi-square distance of correspondence analysis.
"""

from typing import NamedTuple

import numpy as np

from .._backends import Backend, create_backend
from .._core_types import UpdateRule
from .._problem.config import Problem
from .._problem.loss import FROBENIUS, KULLBACK_LEIBLER
from .._problem.matrix import Array, InputMatrix

_MIN_RELATIVE_MARGIN = 1e-6  # of the mean margin; bounds the scales, so that float32 does not overflow
_MAX_SCALE = 1e6


class Margins(NamedTuple):
    """The factors of the best rank-1 fit in the Kullback-Leibler divergence, each scaled to a mean of 1."""

    rows: Array
    columns: Array
    mean: float  # of their product


class Surrogate(NamedTuple):
    backend: Backend  # factorizes diag(row scales) A diag(column_scales), for the oriented matrix A
    column_scales: Array  # (column_count, 1)
    filled_matrix: InputMatrix  # for the SVD, in which a zero for a missing entry would be an outlier


def runs_hals(backend: Backend) -> bool:
    """Return whether the default solver iterates on the backend by HALS, as it does on a surrogate."""
    problem = backend.problem
    return problem.is_quadratic or (problem.config.loss.is_frobenius and backend.layout.imputes_missing)


def compute_margins(backend: Backend) -> Margins:
    """Read X once: from constant factors, one multiplicative iteration gives the row and column sums."""
    config = backend.problem.config._replace(loss=KULLBACK_LEIBLER, alpha_W=0.0, alpha_H=0.0)
    rank_one = create_backend(Problem(backend.problem.matrix, config, 1), backend.layout, backend.context)
    rank_one.set_row_factor(np.ones(1))
    rank_one.set_column_factor(np.ones((backend.shape[1], 1)))
    rank_one.run_updates(UpdateRule.MULTIPLICATIVE, 1)
    rows, columns = rank_one.get_row_factor().ravel(), rank_one.get_column_factor().ravel()
    row_mean, column_mean = float(rows.mean()), float(columns.mean())
    return Margins(
        np.maximum(rows / (row_mean or 1), _MIN_RELATIVE_MARGIN),
        np.maximum(columns / (column_mean or 1), _MIN_RELATIVE_MARGIN),
        row_mean * column_mean,
    )


def create_surrogate(backend: Backend, margins: Margins | None) -> Surrogate:
    """Return the unpenalized surrogate. `margins` is None if the backend `runs_hals`."""
    problem, layout = backend.problem, backend.layout
    matrix, row_scales, column_scales = problem.matrix, np.ones(1), np.ones(backend.shape[1])
    if (runs_hals(backend) and not problem.config.is_penalized) or matrix.ignores_unstored:
        return Surrogate(backend, column_scales[:, None], matrix)
    # Above beta = 2 the large entries dominate the loss, and the margins do not predict them.
    if margins and problem.config.loss.beta < 2:
        exponent = problem.config.loss.beta / 2 - 1
        row_scales, column_scales = (
            np.clip(margin.astype(np.float64) ** exponent, 1 / _MAX_SCALE, _MAX_SCALE)
            for margin in margins[:2]
        )
        matrix = matrix.scale_axes(
            row_scales, column_scales, layout.precision, layout.transposed, backend.context.thread_count
        )
    config = problem.config._replace(loss=FROBENIUS, alpha_W=0.0, alpha_H=0.0)
    surrogate_backend = create_backend(
        problem._replace(matrix=matrix, config=config), layout._replace(imputes_missing=True), backend.context
    )
    if margins and matrix.is_weighted and not matrix.is_sparse:
        fills = layout.orient(margins.rows * row_scales * margins.mean, margins.columns * column_scales)
        matrix = matrix.attach_fills(*fills)
    return Surrogate(surrogate_backend, column_scales[:, None], matrix)
