"""The default solver, `solver="auto"`. It works on X / max(X), so its result is independent of X's scale."""

import math
from functools import partial

import numpy as np

from .._backends import Backend, Layout, create_backend
from .._initialization.probe import estimate_typical_fraction
from .._problem.config import DEFAULT_TOL, FitContext, Problem
from .._problem.matrix import Array
from .._problem.result import FitResult
from .._runtime import FLOAT32, FLOAT64
from .activations import get_solved_error, solve_activations
from .components import reinitialize_zero_components
from .iterations import run_iterations
from .objective import compute_reconstruction_error
from .precision import select_precision
from .prior import calibrate_prior
from .search import initialize_factors

_MIN_FLOAT32_WORK = 500_000  # rows x columns x rank below which float32 would save no time
_MAX_REINITIALIZATIONS = 3
_MIN_TYPICAL_FRACTION = 0.1  # ordinary heavy tails stay above it, and leave the tolerance as it is
_MIN_FLOAT32_TYPICAL_FRACTION = 1e-4  # below it, the other entries are lost to rounding
_CUSTOM_FLOOR = 1e-9  # relative to a factor's mean
_OVERFLOW_MARGIN = 16  # times n_features: how far W may exceed max(X) when the rows of H have unit norm


class AcceleratedSolver:
    """Implements `Solver`."""

    supports_dask = True
    supports_axis_scales = True

    def check_problem(self, problem: Problem) -> None:
        """It supports every problem."""

    def fit(self, problem: Problem, context: FitContext) -> FitResult:
        config, typical_fraction = (
            problem.config,
            estimate_typical_fraction(problem.matrix, problem.config.loss),
        )
        # The stopping rule measures (objective / sum(X^beta))^(1/4), which a few huge entries would shrink.
        tol_scale = min(1.0, typical_fraction / _MIN_TYPICAL_FRACTION) ** 0.25
        backend = create_backend(problem, _plan_fit_layout(problem, typical_fraction), context)
        if problem.initial_factors:
            _set_custom_factors(backend, *problem.initial_factors)
        else:
            initialize_factors(backend, tol_scale)
        calibrate_prior(backend, partial(run_iterations, backend, config.max_iter, DEFAULT_TOL * tol_scale))
        error_history, converged = _converge(backend, config.tol * tol_scale)
        # This is a step of the fit, so its rows stop even with tol=0.
        rows = backend.solve_activations(config.max_iter, config.tol or DEFAULT_TOL, warm_start=True)
        H, component_scales = _normalize_components(backend)
        W, requires_float64 = backend.get_activations(component_scales), backend.layout.precision == FLOAT64
        error = get_solved_error(backend, rows)
        return FitResult(W, H, len(error_history), converged, error_history, requires_float64, error)

    def transform(self, problem: Problem, context: FitContext, H: Array) -> FitResult:
        return solve_activations(problem, context, H)

    def evaluate_result(self, problem: Problem, context: FitContext, result: FitResult) -> FitResult:
        error, history = result.reconstruction_error, result.error_history
        if math.isnan(error):
            error = compute_reconstruction_error(problem, context, result)
        if not (problem.config.is_penalized and len(history)):  # the last iteration solved W again
            history = np.append(np.maximum(history[:-1], error), error)
        return result._replace(reconstruction_error=error, error_history=history)


def _plan_fit_layout(problem: Problem, typical_fraction: float) -> Layout:
    matrix = problem.matrix
    is_small = math.prod(matrix.shape) * problem.rank < _MIN_FLOAT32_WORK
    precision = select_precision(problem, matrix.dtype if is_small else FLOAT32)
    if typical_fraction < _MIN_FLOAT32_TYPICAL_FRACTION:
        precision = FLOAT64
    data_scale = matrix.max_value or 1.0
    # Components that the user gives may have any scale.
    given_components = problem.fixed_components
    if problem.initial_factors and not problem.fixed_count:
        given_components = problem.initial_factors[1]
    follows_given = len(given_components) and not problem.config.is_penalized
    component_scale = (float(given_components.max()) or 1.0) if follows_given else math.sqrt(data_scale)
    transposed = matrix.prefers_transpose and not problem.fixed_count
    return Layout(precision, data_scale, component_scale, transposed, imputes_missing=problem.has_sparse_nan)


def _set_custom_factors(backend: Backend, W: Array, H: Array) -> None:
    """Multiplicative rules cannot leave an entry of W H that is zero, where most losses are infinite."""
    if not backend.problem.is_quadratic:
        free = np.arange(len(H))[:, None] >= backend.problem.fixed_count
        W, H = np.maximum(W, _CUSTOM_FLOOR * W.mean()), np.maximum(H, _CUSTOM_FLOOR * H.mean() * free)
    backend.set_factors(W, H)


def _converge(backend: Backend, tol: float) -> tuple[Array, bool]:
    """Return the lowest error up to each iteration, and whether `tol` was met."""
    max_iter, history = backend.problem.config.max_iter, np.empty(0)
    for remaining_count in range(_MAX_REINITIALIZATIONS, -1, -1):
        phase_history, converged = run_iterations(backend, max_iter - len(history), tol)
        history = np.minimum.accumulate(np.append(history, phase_history))
        if len(history) == max_iter or not remaining_count or not reinitialize_zero_components(backend):
            break
    return backend.layout.convert_to_error(backend.problem, history), converged


def _normalize_components(backend: Backend) -> tuple[Array, Array]:
    """Return the user's H, and the multiplier of each of the backend's components that gives it."""
    problem, layout = backend.problem, backend.layout
    fixed_count, dtype = problem.fixed_count, problem.matrix.dtype
    scales = np.full(problem.rank, layout.component_scale)
    if not problem.config.is_penalized:
        norms, feature_count = backend.compute_component_norms(), problem.matrix.shape[1]
        # The rows of H get unit norm and W the scale of X, unless W could then overflow.
        target_norm = max(
            1.0, layout.data_scale / float(np.finfo(dtype).max) * _OVERFLOW_MARGIN * feature_count
        )
        scales[fixed_count:] = (target_norm / np.where(norms > 0, norms, 1))[fixed_count:]
    H = backend.get_scaled_components(scales)
    if fixed_count:
        H[:fixed_count] = problem.fixed_components
    return H, scales
