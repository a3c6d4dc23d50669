"""`solver="cd"`: coordinate descent for the Frobenius loss (Cichocki and Phan, 2009)."""

import math

import numpy as np
from sklearn.utils import check_random_state

from .._backends import Backend
from .._core_types import UpdateRule
from .._errors import IncompatibleInputError
from .._problem.config import Problem
from .._problem.matrix import Array
from .sklearn_compatible import SklearnCompatibleSolver


class CoordinateDescentSolver(SklearnCompatibleSolver):
    def check_problem(self, problem: Problem) -> None:
        loss = problem.config.loss
        if not loss.is_frobenius:
            beta_loss = loss.beta if loss.name == "beta" else loss.name
            raise IncompatibleInputError(
                f"solver='cd' fits only the Frobenius loss, not beta_loss={beta_loss!r}. Use {{parameter}}.",
                "solver",
                "auto",
            )
        if problem.matrix.is_weighted:
            raise IncompatibleInputError(
                "solver='cd' supports neither weights nor missing values. Use {parameter}.", "solver", "auto"
            )

    def get_initial_activations(self, problem: Problem) -> None:
        return None

    def run_iterations(self, backend: Backend, *, update_H: bool) -> tuple[int, Array]:
        """Iterate until KKT violation <= `config.tol` * the first iteration's, or `config.max_iter`."""
        config, rank = backend.problem.config, backend.problem.rank
        order = backend.layout.get_update_order(update_H=update_H)
        random_state = check_random_state(backend.context.random_state) if config.shuffle else None
        iteration_count, violation_threshold = 0, 0.0
        while iteration_count < config.max_iter:
            max_iter = config.max_iter - iteration_count if iteration_count else 1
            if random_state is not None:
                max_iter = 1
                backend.set_permutations(
                    np.array([random_state.permutation(rank) for _ in range(1 + update_H)])
                )
            count, violation = backend.run_updates(
                UpdateRule.HALS, max_iter, order, violation_threshold=violation_threshold
            )
            iteration_count += count
            if iteration_count == 1 and math.isfinite(violation):
                violation_threshold = config.tol * violation
            if violation <= violation_threshold:
                break
        return iteration_count, np.empty(0)
