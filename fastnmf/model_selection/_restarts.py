"""Independent random restarts, of which only the components are kept."""

import numpy as np

from .._problem.config import FitContext, Problem
from .._problem.matrix import Array
from .._problem.memory import check_memory
from .._progress import ProgressCallback
from .._solvers.accelerated import AcceleratedSolver
from .._solvers.driver import fit_factors
from .._solvers.protocol import Solver
from .._solvers.restarts import map_fits
from .._solvers.sketched_restarts import SketchedRestarts, is_sketch_suitable
from ._arguments import SINGLE_THREAD_CONTEXT, warn_about_convergence


def fit_restarts(
    solver: Solver,
    problem: Problem,
    restart_count: int,
    generator: np.random.Generator,
    worker_count: int,
    progress: ProgressCallback | None,
) -> tuple[Array, int]:
    """Return the learned components (restart_count, free rank, feature_count), and the most iterations."""
    problem = problem._replace(config=problem.config._replace(init="random"))
    uses_sketch = isinstance(solver, AcceleratedSolver) and is_sketch_suitable(problem)
    if uses_sketch:
        check_memory(problem.matrix.shape, problem.rank, problem.matrix.dtype)
        sketch = SketchedRestarts(problem, SINGLE_THREAD_CONTEXT, generator)

    def fit_restart(seed: int, context: FitContext) -> tuple[Array, int, bool]:
        context = context._replace(random_state=seed)
        if uses_sketch:
            return sketch.fit_components(context)
        result = fit_factors(solver, problem, context, evaluate=False)
        return result.H[problem.fixed_count :], result.iteration_count, result.converged

    seeds = generator.integers(2**32, size=restart_count).tolist()
    results = map_fits(fit_restart, seeds, SINGLE_THREAD_CONTEXT, worker_count, progress)
    components, iteration_counts, converged = zip(*results, strict=True)
    warn_about_convergence(list(converged), problem.config)
    return np.array(components), max(iteration_counts)
