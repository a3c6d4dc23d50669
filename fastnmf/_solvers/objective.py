"""Evaluates the factors that a solver returns."""

import math

from .._backends import Layout, create_backend
from .._problem.config import FitContext, Problem
from .._problem.result import FitResult
from .._runtime import FLOAT64


def compute_reconstruction_error(
    problem: Problem, context: FitContext, result: FitResult, *, sklearn_compatible: bool = False
) -> float:
    """Return sqrt(2 * loss) of `result.W` and `result.H`."""
    matrix = problem.matrix
    # The Frobenius loss of a sparse X is a difference of Gram products, which cancels in float32.
    needs_float64 = result.requires_float64 or (matrix.is_sparse and problem.config.loss.is_frobenius)
    scales = (1.0, 1.0) if sklearn_compatible else (matrix.max_value or 1.0, float(result.H.max()) or 1.0)
    transposed = matrix.prefers_transpose_for_one_pass
    layout = Layout(FLOAT64 if needs_float64 else matrix.dtype, *scales, transposed, sklearn_compatible)
    backend = create_backend(problem, layout, context)
    backend.set_factors(result.W, result.H)
    return float(layout.convert_to_error(problem, backend.compute_loss()))


def compute_root_objective(problem: Problem, result: FitResult) -> float:
    """Return sqrt(2 * (loss + penalties)) of an evaluated result. The root does not overflow."""
    W_penalty, H_penalty = problem.config.get_penalties(problem.matrix.shape)
    penalty = W_penalty.compute_value(result.W) + H_penalty.compute_value(result.H)
    return math.hypot(result.reconstruction_error, math.sqrt(2 * penalty))
