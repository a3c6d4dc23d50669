"""The default solver's activations for fixed components. docs/transform.md describes the method."""

import math
from dataclasses import replace

import numpy as np

from .._backends import Backend, Layout, create_backend
from .._core_types import ActivationResult
from .._problem.config import FitContext, Problem
from .._problem.matrix import Array
from .._problem.result import FitResult
from .._problem.validation import compute_max
from .precision import select_precision

# The solver's loss has a rounding error of a few epsilon * data_norm, so a smaller loss is recomputed.
_MIN_LOSS_EPSILONS = 2e5


def create_activation_backend(problem: Problem, context: FitContext, H: Array) -> Backend:
    """Return a backend that holds H, and in which no row of X changes any bit of another row's result."""
    matrix = problem.matrix
    if problem.config.allows_nan and not matrix.has_missing:
        problem = problem._replace(matrix=replace(matrix, has_missing=True))
    data_scale = math.ldexp(1.0, math.frexp(matrix.max_value)[1] - 1)  # a power of two, which rounds nothing
    layout = Layout(select_precision(problem, matrix.dtype), data_scale, compute_max(H) or 1.0)
    backend = create_backend(problem, layout, context)
    backend.set_factors(None, H)
    return backend


def solve_activations(problem: Problem, context: FitContext, H: Array) -> FitResult:
    """Solve each row of W to `tol`."""
    backend = create_activation_backend(problem, context, H)
    result = backend.solve_activations(problem.config.max_iter, problem.config.tol)
    W = backend.get_activations(backend.layout.component_scale)
    return FitResult(W, H, result.iteration_count, result.converged)


def get_solved_error(backend: Backend, result: ActivationResult) -> float:
    """Return sqrt(2 * loss) of the solved rows, or NaN if it takes a pass of its own to be accurate."""
    problem, layout = backend.problem, backend.layout
    # A penalty or fixed components can leave features without a component, whose loss the solver omits.
    if problem.config.is_penalized or problem.fixed_count:
        return math.nan
    if not result.loss > _MIN_LOSS_EPSILONS * float(np.finfo(layout.precision).eps) * result.data_norm:
        return math.nan
    return float(layout.convert_to_error(problem, result.loss))
