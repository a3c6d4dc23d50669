"""`n_init`: independent fits from several initializations, of which the best is kept."""

import copy
import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import Any

import numpy as np

from .._initialization.random import create_generator
from .._problem.config import FitContext, Problem
from .._problem.result import FitResult
from .._progress import ProgressCallback, report_progress
from .._threads import unpin_thread
from .objective import compute_root_objective

_MAX_CONCURRENT_WORK = 1e8  # rows x columns x rank up to which one thread for each restart is faster


def run_restarts(
    fit: Callable[[Problem, FitContext], FitResult], problem: Problem, context: FitContext, restart_count: int
) -> FitResult:
    """Return the result of `fit` with the lowest objective, and the earliest among equals.

    `fit` returns an evaluated result. The first restart follows `problem`, and the others are random.
    """
    random_problem = problem._replace(config=problem.config._replace(init="random"), initial_factors=None)
    seeds = _draw_seeds(context.random_state, restart_count - 1)
    restarts = [(problem, context.random_state), *((random_problem, seed) for seed in seeds)]
    work = math.prod(problem.matrix.shape) * problem.rank
    run_concurrently = work <= _MAX_CONCURRENT_WORK and restart_count >= context.thread_count
    worker_count, thread_count = (context.thread_count, 1) if run_concurrently else (1, context.thread_count)
    lock = threading.Lock()
    best: list[tuple[float, int, FitResult]] = []  # at most one entry, so that other results are freed

    def run_restart(index: int, task_context: FitContext) -> None:
        restart_problem, random_state = restarts[index]
        result = fit(restart_problem, task_context._replace(random_state=random_state))
        entry = compute_root_objective(problem, result), index, result
        with lock:
            best[:] = [min([*best, entry])]

    map_fits(run_restart, range(restart_count), context._replace(thread_count=thread_count), worker_count)
    return best[0][2]


def map_fits[Task, Result](
    fit: Callable[[Task, FitContext], Result],
    tasks: Sequence[Task],
    context: FitContext,
    worker_count: int,
    progress: ProgressCallback | None = None,
) -> list[Result]:
    """Return `fit(task, context)` for each task, computed on `worker_count` Python threads.

    An exception or Ctrl-C cancels the running fits. `progress` is called on the calling thread.
    """
    if worker_count == 1:
        return [fit(task, context) for task in report_progress(tasks, progress)]
    cancelled = threading.Event()

    def poll_cancellation(iteration_count: int) -> None:
        if cancelled.is_set():
            raise CancelledError
        if context.iteration_callback:
            context.iteration_callback(iteration_count)

    task_context = context._replace(iteration_callback=poll_cancellation)
    executor = ThreadPoolExecutor(worker_count)
    try:
        with unpin_thread():  # the executor starts its threads here
            futures = [executor.submit(fit, task, task_context) for task in tasks]
        return [future.result() for future in report_progress(futures, progress)]
    finally:
        cancelled.set()
        executor.shutdown(cancel_futures=True)


def _draw_seeds(random_state: Any, count: int) -> list[int]:
    """Draw from a copy of `random_state`, so that the first restart equals a fit with n_init=1."""
    if random_state is None:
        state_copy = np.random.RandomState()
        state_copy.set_state(np.random.get_state())  # noqa: NPY002 - the caller's global seed
    else:
        state_copy = copy.deepcopy(random_state)
    return create_generator(state_copy).spawn(1)[0].integers(2**32, size=count).tolist()
