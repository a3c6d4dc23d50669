"""`solver="mu"`: multiplicative updates (Lee and Seung, 2001; Fevotte and Idier, 2011)."""

import numpy as np

from .._backends import Backend
from .._core_types import UpdateRule
from .._problem.config import Problem
from .._problem.matrix import Array
from .sklearn_compatible import SklearnCompatibleSolver

_CHECK_INTERVAL = 10  # iterations between evaluations of the loss, as in scikit-learn


class MultiplicativeSolver(SklearnCompatibleSolver):
    def check_problem(self, problem: Problem) -> None:
        """It supports every loss, and weights."""

    def get_initial_activations(self, problem: Problem) -> Array:
        matrix = problem.matrix
        mean = matrix.dtype.type(matrix.max_value / 2) if matrix.is_weighted else matrix.compute_mean()
        return np.broadcast_to(np.sqrt(mean / problem.rank), (matrix.shape[0], problem.rank))

    def run_iterations(self, backend: Backend, *, update_H: bool) -> tuple[int, Array]:
        """Iterate until (previous error - error) / initial error < `config.tol`, or `config.max_iter`."""
        config, order = backend.problem.config, backend.layout.get_update_order(update_H=update_H)

        def run_updates(count: int) -> int:
            return backend.run_updates(
                UpdateRule.MULTIPLICATIVE, count, order, exponent=config.loss.update_exponent
            )[0]

        def compute_error() -> float:
            return backend.layout.convert_to_error(backend.problem, backend.compute_loss(order))

        if config.tol == 0:
            return run_updates(config.max_iter), np.empty(0)
        iteration_count, errors = 0, [compute_error()]
        while iteration_count < config.max_iter:
            interval = min(_CHECK_INTERVAL, config.max_iter - iteration_count)
            iteration_count += run_updates(interval)
            if interval == _CHECK_INTERVAL:
                errors.append(compute_error())
                if errors[0] > 0 and (errors[-2] - errors[-1]) / errors[0] < config.tol:
                    break
        return iteration_count, np.array(errors)
