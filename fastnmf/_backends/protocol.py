"""The operations that every backend provides. tests/backends/contract.py is their specification."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from .._core_types import ActivationResult, Prior, SolverStatus, UpdateOrder, UpdateRule
from .._problem.config import FitContext, Problem
from .._problem.matrix import Array
from .layout import Layout


class Snapshot(NamedTuple):
    """Copies of both factors, which only the kind of backend that made them can read."""

    row_factor: Any
    column_factor: Any


class Backend(Protocol):
    """Owns one problem's X and both factors.

    Values and losses are those of the oriented, scaled problem that `Layout` describes, unless a method names
    W or H. The loss has the weights divided by their maximum.
    """

    problem: Problem
    layout: Layout
    context: FitContext
    shape: tuple[int, int]  # (row_count, column_count) of the oriented matrix

    def set_factors(self, W: Any | None, H: Array) -> None:
        """Set H (rank, n_features) and, unless it is None, W (n_samples, rank), given at the scale of X."""

    def get_components(self) -> Array:
        """Return H / component_scale, in the backend's precision."""

    def get_scaled_components(self, component_scales: Array) -> Array:
        """Return component_scales[:, None] * get_components(), C-ordered and in the matrix's dtype."""

    def compute_component_norms(self) -> Array:
        """Return the Euclidean norm of each row of get_components(), computed in float64."""

    def get_activations(self, component_scales: Array | float | None = None) -> Any:
        """Return W in the matrix's dtype, so that X ~ W @ (component_scales[:, None] * get_components())."""

    def set_row_factor(self, values: Array) -> None:
        """Set the row factor to values of shape (row_count, rank), or each of its rows to (rank,) values."""

    def get_row_factor(self, indices: Array | None = None) -> Array:
        """Return an in-memory copy of the given rows, or of all."""

    def set_column_factor(self, values: Array) -> None:
        """Set the column factor to values of shape (column_count, rank)."""

    def get_column_factor(self) -> Array: ...

    def save_snapshot(self) -> Snapshot: ...

    def restore_snapshot(self, snapshot: Snapshot) -> None:
        """Restore both factors. A snapshot can be restored repeatedly, and in another precision."""

    def set_precision(self, precision: np.dtype[Any]) -> None:
        """Continue from the current factors in another precision."""

    def set_prior(self, prior: Prior) -> None:
        """Continue from the current factors with another `layout.prior`."""

    def compute_column_sums(self) -> Array:
        """Return the sum of each component of the column factor, in float64."""

    def compute_moments(self) -> tuple[Array, Array]:
        """Return each component's sum and sum of squares, (2, rank), for the row and the column factor."""

    def compute_component_maxima(self) -> tuple[Array, Array]:
        """Return each component's largest entry, for the row and the column factor."""

    def scale_components(self, row_scales: Array, column_scales: Array) -> None: ...

    def replace_component(self, component: int, row_index: int, column_values: Array) -> None:
        """Set a component to `column_values`, with coefficient 1 in row `row_index` and 0 elsewhere."""

    def set_permutations(self, permutations: Array) -> None:
        """Set the component orders of `run_updates` with HALS: one for each update of an iteration."""

    def run_updates(
        self,
        rule: UpdateRule,
        max_iter: int,
        order: UpdateOrder = UpdateOrder.ROWS_THEN_COLUMNS,
        *,
        exponent: float = 1.0,
        violation_threshold: float = -1.0,
    ) -> tuple[int, float]:
        """Run MULTIPLICATIVE or HALS iterations, until one has kkt_violation <= `violation_threshold`.

        Return the iteration count and the last KKT violation.
        """

    def run_accelerated_solver(self, max_iter: int, tol: float) -> tuple[Array, SolverStatus]:
        """Run the default solver's iterations from the current factors, and keep the best iterate.

        Return the lowest objective up to each iteration, and the reason for stopping.
        """

    def solve_rows(self, max_iter: int, tol: float, *, warm_start: bool = False) -> ActivationResult:
        """Solve each row of the row factor independently, for the current column factor."""

    def solve_activations(self, max_iter: int, tol: float, *, warm_start: bool = False) -> ActivationResult:
        """Like `solve_rows`, but solve W for the current H in either orientation."""

    def compute_loss(self, order: UpdateOrder = UpdateOrder.ROWS_THEN_COLUMNS) -> float:
        """Return the loss without penalties. An `order` with a fixed factor can save a pass over X."""

    def compute_row_losses(self) -> Array: ...


class Projector(Protocol):
    """Products with A = X / max(X), or its transpose. Entries that are not observed count as zeros."""

    def project(self, basis: Array) -> tuple[Array, Array]:
        """Set Y = A @ basis, and return A.T @ Y and Y.T @ Y."""

    def compute_signed_squares(self, rotation: Array) -> Array:
        """Return the squared norms of the positive and the negative part of each column of Y @ rotation."""

    def compute_squared_row_norms(self, rotation: Array, scales: Array) -> Array:
        """Return ||row * scales[i]||^2 for each i and each row of Y @ rotation: (len(scales), row_count)."""

    def compute_left_vectors(self, rotation: Array) -> Array:
        """Return Y @ rotation."""
