"""The backend for a matrix in this process: an array, a memory map or a sparse matrix."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from .._core_types import ActivationResult, LossKernel, UpdateOrder
from .._problem.config import FitContext, Problem
from .._problem.matrix import Array
from .cpu_engine import EngineBackend, create_matrix_view, set_scaled_values
from .layout import Layout
from .protocol import Snapshot

if TYPE_CHECKING:
    from .._runtime import ActivationSolver, FactorizationEngine, Matrix

_SINGLE_FACTOR_ORDERS = (UpdateOrder.ROWS_ONLY, UpdateOrder.COLUMNS_ONLY)


class CpuBackend(EngineBackend):
    """Implements `Backend` on the compiled core."""

    def __init__(self, problem: Problem, layout: Layout, context: FitContext) -> None:
        super().__init__(problem, layout, context, problem.matrix.shape[0])
        self._half_squared_norm: float | None = None

    def _get_rows(self) -> Matrix:
        return self._create_matrix_view(self.layout.transposed)

    def _create_matrix_view(self, transposed: bool) -> Matrix:
        return create_matrix_view(
            self._core, self.problem.matrix, self.layout.data_scale, transposed, self.context.thread_count
        )

    def set_factors(self, W: Array | None, H: Array) -> None:
        if W is not None:
            set_scaled_values(self._W, W, self.layout.data_scale / self.layout.component_scale)
        set_scaled_values(self._H, H.T, self.layout.component_scale)
        self._prepared_order = None

    def get_activations(self, component_scales: Array | float | None = None) -> Array:
        inverse_scales = None if component_scales is None else 1 / component_scales
        return self._W.get_values(self.problem.matrix.dtype, inverse_scales, self.layout.data_scale)

    def compute_activation_norms(self, lengths: Sequence[int]) -> Array:
        """Return each component's Euclidean norm over each run of consecutive rows of the scaled W."""
        return self._core.compute_activation_norms(self._W, lengths, self.context.thread_count)

    def set_row_factor(self, values: Array) -> None:
        self._row_factor.set_values(np.broadcast_to(values, self._row_factor.shape))
        self._prepared_order = None

    def get_row_factor(self, indices: Array | None = None) -> Array:
        if indices is None:
            return self._row_factor.get_values()
        panels = self._row_factor.panels
        panel_indices, offsets = np.divmod(indices, panels.shape[2])
        return panels[panel_indices, :, offsets]

    def save_snapshot(self) -> Snapshot:
        return Snapshot(self._row_factor.copy().panels, self._column_factor.copy().panels)

    def restore_snapshot(self, snapshot: Snapshot) -> None:
        self._row_factor.set_panels(snapshot.row_factor)
        self._column_factor.set_panels(snapshot.column_factor)
        self._prepared_order = None

    def compute_moments(self) -> tuple[Array, Array]:
        return self._row_factor.compute_moments(), self._column_factor.compute_moments()

    def compute_component_maxima(self) -> tuple[Array, Array]:
        return self._row_factor.compute_component_max(), self._column_factor.compute_component_max()

    def scale_components(self, row_scales: Array, column_scales: Array) -> None:
        self._row_factor.scale_components(row_scales)
        self._column_factor.scale_components(column_scales)
        self._prepared_order = None

    def replace_component(self, component: int, row_index: int, column_values: Array) -> None:
        """A `row_index` outside the matrix only zeroes the coefficients, as other Dask chunks need."""
        panels = self._row_factor.panels
        panels[:, component] = 0
        if 0 <= row_index < self.shape[0]:
            panel_index, offset = divmod(row_index, panels.shape[2])
            panels[panel_index, component, offset] = 1
        column_factor = self.get_column_factor()
        column_factor[:, component] = column_values
        self.set_column_factor(column_factor)

    def solve_rows(self, max_iter: int, tol: float, *, warm_start: bool = False) -> ActivationResult:
        return self._create_solver(self.layout.transposed).solve(max_iter, tol, warm_start=warm_start)

    def solve_activations(self, max_iter: int, tol: float, *, warm_start: bool = False) -> ActivationResult:
        return self._create_solver(solve_H=False).solve(max_iter, tol, warm_start=warm_start)

    def run_stable_activation_solver(self, max_iter: int, tol: float) -> None:
        """Set W by the first-order recurrence that stored models depend on, for the current H."""
        self._create_solver(solve_H=False).run_stable_recurrence(max_iter, tol)

    def _create_solver(self, solve_H: bool) -> ActivationSolver:
        self._prepared_order = None
        factor, fixed_factor = (self._H, self._W) if solve_H else (self._W, self._H)
        return self._core.ActivationSolver(
            self._create_matrix_view(solve_H),
            factor,
            fixed_factor,
            self.layout.make_loss_spec(self.problem.config.loss),
            thread_count=self.context.thread_count,
            permutations=self._get_permutations(),
            iteration_callback=self.context.iteration_callback,
        )

    def compute_loss(self, order: UpdateOrder = UpdateOrder.ROWS_THEN_COLUMNS) -> float:
        matrix = self.problem.matrix
        if order in _SINGLE_FACTOR_ORDERS and matrix.is_sparse and self.problem.is_quadratic:
            if self._half_squared_norm is None:
                squared_norm = np.einsum("i,i", matrix.X.data, matrix.X.data, dtype=np.float64)
                self._half_squared_norm = squared_norm / 2 / self.layout.data_scale**2
            return self._half_squared_norm + self._prepare_engine(order).compute_gram_loss(order)
        return self._get_loss_engine().compute_loss()

    def compute_row_losses(self) -> Array:
        row_losses = np.empty(self.shape[0])
        self._get_loss_engine().compute_loss(row_losses)
        return row_losses

    def _get_loss_engine(self) -> FactorizationEngine:
        """Dense data is compared entry by entry, because the GRAM kernel's loss cancels near an exact fit."""
        is_dense_quadratic = self.problem.is_quadratic and not self.problem.matrix.is_sparse
        return self._get_engine(LossKernel.ELEMENTWISE if is_dense_quadratic else None)
