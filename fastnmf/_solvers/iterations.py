"""The default solver's iterations from given factors, with the steps between the compiled loops."""

import numpy as np

from .._backends import Backend
from .._core_types import SolverStatus
from .._problem.matrix import Array
from .._runtime import FLOAT64
from .components import rebalance_components

_FIRST_PHASE_LENGTH = 3  # iterations before the first rebalancing


def run_iterations(backend: Backend, max_iter: int, tol: float) -> tuple[Array, bool]:
    """Return the lowest objective up to each iteration, and whether `tol` was met.

    The backend stays in float32 while that resolves the decrease of the objective. If both factors are
    penalized, it runs in phases of doubling length, and rebalances the components after each.
    """
    config = backend.problem.config
    needs_rebalancing = config.alpha_W > 0 and config.alpha_H > 0
    phase_length = _FIRST_PHASE_LENGTH if needs_rebalancing else max_iter
    history, status = backend.run_accelerated_solver(min(phase_length, max_iter), tol)
    while True:
        if needs_rebalancing:
            rebalance_components(backend)
        if status == SolverStatus.CONVERGED or len(history) == max_iter:
            return history, status == SolverStatus.CONVERGED
        if status == SolverStatus.PRECISION_LIMIT:
            backend.set_precision(FLOAT64)
        phase_length *= 2
        phase_history, status = backend.run_accelerated_solver(
            min(phase_length, max_iter - len(history)), tol
        )
        history = np.minimum.accumulate(np.append(history, phase_history))
