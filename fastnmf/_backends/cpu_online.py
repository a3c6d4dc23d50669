"""The backends of `MiniBatchNMF`, which see one batch of rows at a time."""

import math
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from .._core_types import EvaluationPoint, ObjectiveTerms, UpdateOrder, UpdateRule, UpdateSpec
from .._problem.config import FitContext, Problem
from .._problem.matrix import Array, InputMatrix
from .cpu import CpuBackend
from .cpu_engine import create_matrix_view
from .layout import Layout

if TYPE_CHECKING:
    from .._runtime import Factor

_MAX_SERIAL_DOT_LENGTH = 10_000  # OpenBLAS's threshold


def _compute_norm(vector: Array) -> float:
    """The BLAS has the lower overhead, but for a long vector it would wake threads that then spin."""
    return math.sqrt(
        vector.dot(vector) if len(vector) <= _MAX_SERIAL_DOT_LENGTH else np.einsum("i,i", vector, vector)
    )


class ChangeTracker:
    """Measures the change of an array that is updated in place."""

    def __init__(self, array: Array) -> None:
        self._current, self._previous = array.reshape(-1), array.flatten()

    def is_within(self, tol: float) -> bool:
        """Return whether ||current - previous|| <= tol * ||current||, for the last call's values."""
        if tol == 0:
            return False
        self._previous -= self._current
        change, norm = _compute_norm(self._previous), _compute_norm(self._current)
        self._previous[:] = self._current
        return change <= tol * norm


class CpuBatchBackend(CpuBackend):
    """Solves one batch's W with `MiniBatchNMF`'s stopping rule."""

    def update_activations(self, max_iter: int, tol: float) -> None:
        """Run multiplicative updates of W, until one changes it by at most `tol` of its norm."""
        order, exponent = (
            self.layout.get_update_order(update_H=False),
            self.problem.config.loss.update_exponent,
        )
        engine, tracker = self._prepare_engine(order), ChangeTracker(self._W.panels)
        for _ in range(max_iter):
            engine.run_updates(UpdateRule.MULTIPLICATIVE, 1, order, exponent=exponent)
            if tracker.is_within(tol):
                break


class CpuOnlineBackend(CpuBackend):
    """Holds H and the running sums of its update, on one engine that moves from batch to batch."""

    def __init__(
        self, problem: Problem, layout: Layout, context: FitContext, H: Array, running_sums: Array
    ) -> None:
        """`problem.matrix` is the first batch. `running_sums` is (numerator, denominator), each like H."""
        super().__init__(problem, layout, context)
        self._H.set_values(H.T)
        self._H.set_running_sums(running_sums[0].T, running_sums[1].T)
        self._engine = self._prepare_engine(UpdateOrder.ROWS_THEN_COLUMNS)
        # For each batch length, a factor for W and the penalties of H.
        self._batch_factors = {problem.matrix.shape[0]: (self._W, self._H.penalties)}
        self.component_change = ChangeTracker(self._H.panels)

    def get_running_sums(self) -> Array:
        return np.array([running_sum.T for running_sum in self._H.get_running_sums()])

    def update_from_batch(
        self, batch: InputMatrix, W: Array, forgetting_factor: float, *, update_W: bool, compute_cost: bool
    ) -> float:
        """Update H from a batch and its activations `W` (in, out). Return the cost per row, if requested."""
        config, row_count = self.problem.config, len(W)
        if row_count not in self._batch_factors:
            other = CpuBackend(self.problem._replace(matrix=batch), self.layout, self.context)
            self._batch_factors[row_count] = other._W, other._H.penalties
        row_factor, self._H.penalties = self._batch_factors[row_count]
        row_factor.set_values(W)
        self._engine.set_rows(
            create_matrix_view(self._core, batch, self.layout.data_scale, False, self.context.thread_count),
            row_factor,
        )
        row_update, column_update = _make_updates(
            config.loss.update_exponent, forgetting_factor, update_W, compute_cost
        )
        cost = self._engine.update_row_factor(row_update).objective
        if update_W:
            W[:] = row_factor.get_values()
        if compute_cost and config.is_penalized:
            cost += _compute_stopping_penalty(row_factor) + _compute_stopping_penalty(self._H)
        if config.loss.is_kullback_leibler:  # scikit-learn's guard, which stays in the running sum
            row_factor.component_sums[row_factor.component_sums == 0] = 1
        self._engine.update_column_factor(column_update)
        return cost / row_count


@lru_cache(maxsize=16)  # building them takes as long as the update of a small batch
def _make_updates(
    exponent: float, forgetting_factor: float, update_W: bool, compute_cost: bool
) -> tuple[UpdateSpec, UpdateSpec]:
    row_update = UpdateSpec(
        UpdateRule.MULTIPLICATIVE if update_W else UpdateRule.NO_UPDATE,
        exponent=exponent,
        accumulate_statistics=True,
        evaluation_point=EvaluationPoint.AFTER_UPDATE if compute_cost else EvaluationPoint.NEVER,
        objective_terms=ObjectiveTerms.LOSS,
    )
    return row_update, UpdateSpec(
        UpdateRule.ONLINE_MULTIPLICATIVE, exponent=exponent, forgetting_factor=forgetting_factor
    )


def _compute_stopping_penalty(factor: Factor) -> float:
    """Return the penalty as scikit-learn's stopping rule counts it, with the L2 term not halved."""
    (l1, l2), values = factor.penalties, factor.panels.reshape(-1)
    return float(l1 * values.sum() + l2 * np.einsum("i,i", values, values))
