"""Turns a candidate column factor into both factors of a fit, by way of the least-squares surrogate."""

import math

import numpy as np

from .._backends import Backend
from .._initialization.candidates import MAX_SEPARABLE_ERROR
from .._initialization.probe import ProbeStatistics
from .._initialization.surrogate import Margins, Surrogate
from .._problem.matrix import Array
from .components import estimate_balanced_scales
from .iterations import run_iterations

_MAX_ITER = 100  # of one run
# Where the SVD has this relative error, as on sparse counts, the surrogate has other minima than the loss.
_MIN_NOISY_ERROR = 0.7
_NOISY_MAX_ITER = 2
_RUN_OVERHEAD_ITERATIONS = 5  # the cost of preparing a run
_ROW_MAX_ITER = 3
_ROW_TOL = 3e-3
_MAX_EXACT_HALS_ERROR = 0.02  # above it, the fit's own HALS passes finish a rough solve
_EXACT_ROW_MAX_ITER = 50
_EXACT_ROW_TOL = 1e-4
# Multiplicative rules leave zero slowly, so the column factor gets a floor: this fraction of the relative
# error.
_FLOOR_PER_ERROR = 0.1
_MIN_FLOOR = 1e-6


class CandidateRefiner:
    """Holds a backend and its surrogate, which may be the same backend, and counts their iterations."""

    def __init__(
        self,
        backend: Backend,
        surrogate: Surrogate,
        margins: Margins | None,
        statistics: ProbeStatistics,
        tol_scale: float,
    ) -> None:
        self.backend, self.surrogate, self.margins = backend, surrogate, margins
        self.statistics, self.tol_scale = statistics, tol_scale
        self.problem = backend.problem
        self.free = slice(self.problem.fixed_count, None)
        self.iteration_count = 0  # in units of a least-squares iteration
        self.relative_error = 1.0  # of the last run on the surrogate

    def iterate(self, backend: Backend, tol: float, max_iter: int = _MAX_ITER) -> float:
        """Run the default solver on the backend or on the surrogate, and return its objective."""
        history, _ = run_iterations(
            backend, min(max_iter, self.problem.config.max_iter), tol * self.tol_scale
        )
        self.iteration_count += (len(history) + _RUN_OVERHEAD_ITERATIONS) * (2 - backend.problem.is_quadratic)
        return history[-1]

    def set_candidate(self, factor: Array, *, solve_rows: bool = True) -> None:
        """Set the surrogate's factors from the free components of its column factor.

        An inexact row factor would pull correlated components away. For sparse ones, a zero one suffices.
        """
        surrogate = self.surrogate.backend
        if self.problem.fixed_count:
            factor = np.hstack([self._get_fixed_factor() * self.surrogate.column_scales, factor])
        if surrogate.problem.matrix.ignores_unstored:
            self.start_fit(factor)
            return
        surrogate.set_column_factor(factor)
        if solve_rows or (surrogate.problem.matrix.is_weighted and not surrogate.problem.has_sparse_nan):
            surrogate.solve_rows(_EXACT_ROW_MAX_ITER, _EXACT_ROW_TOL)

    def leave_surrogate(self, tol: float) -> None:
        """Converge on the surrogate, and start the fit from its column factor."""
        surrogate = self.surrogate.backend
        if surrogate is self.backend:
            return
        is_noisy = (
            self.statistics.relative_error > _MIN_NOISY_ERROR and not self.problem.config.loss.is_frobenius
        )
        objective = self.iterate(surrogate, tol, _NOISY_MAX_ITER if is_noisy else _MAX_ITER)
        self.relative_error = math.sqrt(max(2 * objective, 0) / (self.statistics.squared_norm or 1))
        factor = surrogate.get_column_factor() / self.surrogate.column_scales
        if self.problem.config.is_penalized:
            factor *= estimate_balanced_scales(surrogate, self.problem.config)
        self.start_fit(factor)

    def start_fit(self, factor: Array, max_floor: float = _FLOOR_PER_ERROR) -> None:
        """Set the fit's column factor, and solve its row factor."""
        if self.margins:
            floor = max(min(_FLOOR_PER_ERROR * self.relative_error, max_floor), _MIN_FLOOR)
            means = factor[:, self.free].mean(axis=0)
            means[means == 0] = means.mean() or 1
            factor[:, self.free] = np.maximum(
                factor[:, self.free], np.outer(self.margins.columns, floor * means)
            )
        if self.problem.fixed_count:
            factor[:, : self.problem.fixed_count] = self._get_fixed_factor()
        self.backend.set_column_factor(factor)
        # Where the fit is nearly exact, the error of a rough solve would exceed the loss itself.
        max_error = _MAX_EXACT_HALS_ERROR if self.problem.is_quadratic else MAX_SEPARABLE_ERROR
        if min(self.statistics.relative_error, self.relative_error) <= max_error:
            self.backend.solve_rows(_EXACT_ROW_MAX_ITER, _EXACT_ROW_TOL)
        else:
            self.backend.solve_rows(_ROW_MAX_ITER, _ROW_TOL)

    def _get_fixed_factor(self) -> Array:
        return self.problem.fixed_components.T / np.float64(self.backend.layout.component_scale)
