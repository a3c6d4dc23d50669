"""The one path from a validated `Problem` to a `FitResult`, for every solver and backend."""

from functools import partial

import numpy as np

from .._problem.config import FitContext, Problem
from .._problem.matrix import Array
from .._problem.memory import check_memory
from .._problem.result import FitResult
from .protocol import Solver
from .restarts import run_restarts
from .separable_weights import find_axis_scales, restore_activations, restore_result, scale_problem


def fit_factors(
    solver: Solver, problem: Problem, context: FitContext, *, restart_count: int = 1, evaluate: bool = True
) -> FitResult:
    """Find W and H. Without `evaluate`, the result may lack its `reconstruction_error`."""
    _check_problem(solver, problem)
    if problem.initial_factors and problem.fixed_count:
        W, H = problem.initial_factors
        H = np.vstack([problem.fixed_components, H[problem.fixed_count :]])
        problem = problem._replace(initial_factors=(W, H))
    if not (solver.supports_axis_scales and (scales := find_axis_scales(problem, learns_components=True))):
        return _fit_best(solver, problem, context, restart_count, evaluate)
    scaled_problem = scale_problem(problem, scales, context.thread_count)
    return restore_result(
        problem, _fit_best(solver, scaled_problem, context, restart_count, evaluate), scales
    )


def _fit_best(
    solver: Solver, problem: Problem, context: FitContext, restart_count: int, evaluate: bool
) -> FitResult:
    if restart_count == 1:
        return _fit_once(solver, problem, context, evaluate=evaluate)
    return run_restarts(partial(_fit_once, solver, evaluate=True), problem, context, restart_count)


def fit_activations(solver: Solver, problem: Problem, context: FitContext, H: Array) -> FitResult:
    """Find W for a fixed H."""
    _check_problem(solver, problem)
    if not (solver.supports_axis_scales and (scales := find_axis_scales(problem, learns_components=False))):
        return solver.transform(problem, context, H)
    scaled_problem = scale_problem(problem, scales, context.thread_count)
    result = solver.transform(scaled_problem, context, H * scales.features)
    return result._replace(W=restore_activations(result.W, scales), H=H)


def _check_problem(solver: Solver, problem: Problem) -> None:
    solver.check_problem(problem)
    check_memory(problem.matrix.largest_chunk_shape, problem.rank, problem.matrix.dtype)


def _fit_once(solver: Solver, problem: Problem, context: FitContext, *, evaluate: bool) -> FitResult:
    if problem.fixed_count == problem.rank:
        H = problem.fixed_components.astype(problem.matrix.dtype)
        result = solver.transform(Problem(problem.matrix, problem.config, problem.rank), context, H)
    else:
        result = solver.fit(problem, context)
    return solver.evaluate_result(problem, context, result) if evaluate else result
