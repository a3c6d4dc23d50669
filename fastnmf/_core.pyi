"""The interface of each compiled module `_core_<target>_<precision>`; `_runtime.get_core` returns one.

X (row_count, column_count) ~ row_factor @ column_factor.T. The values are defined in `_core_types`.
"""

from collections.abc import Callable, Sequence
from typing import Any, Final, final

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ._core_types import (
    ActivationResult,
    LossKernel,
    LossSpec,
    RemoteRows,
    SolverStatus,
    SufficientStatistics,
    UpdateOrder,
    UpdateResult,
    UpdateRule,
    UpdateSpec,
)

REAL_DTYPE: Final[np.dtype[Any]]  # the precision of this module
STORAGE_DTYPES: Final[tuple[np.dtype[Any], ...]]  # the dtypes that the kernels read without a copy
NAMED_LOSSES: Final[dict[str, float]]  # name -> beta, for each named loss in `_kernels/losses/`

@final
class Matrix:
    """A view of `scale` * X: an aligned array, or a validated CSR matrix in canonical form."""

    def __init__(
        self,
        X: Any,
        scale: float = 1,
        weights: NDArray[Any] | None = None,
        weight_scale: float = 1,
        has_missing: bool = False,
        *,
        ignores_unstored: bool = False,
        axis_scales: tuple[NDArray[Any], NDArray[Any]] | None = None,
        axis_fills: tuple[NDArray[Any], NDArray[Any]] | None = None,
        create_transpose: Callable[[], Matrix] | None = None,
    ) -> None: ...

@final
class Factor:
    """A (row_count, rank) factor, initially zero. Methods act on the current iterate, which is buffer 0."""

    penalties: tuple[float, float]  # (l1, l2): the objective gains l1 * sum(F) + l2 / 2 * sum(F^2)
    def __init__(
        self,
        row_count: int,
        rank: int,
        *,
        zero_threshold: float = 0,
        fixed_component_count: int = 0,
        thread_count: int = 1,
    ) -> None: ...
    @property
    def shape(self) -> tuple[int, int]: ...
    @property
    def buffer_count(self) -> int: ...
    @property
    def panels(self) -> NDArray[Any]:
        """A writable view, (panel_count, rank, 64), zero-padded. Invalid after `run_accelerated_solver`."""
    @property
    def component_sums(self) -> NDArray[Any]:
        """A writable view of the sums, (rank,), that the KL kernel last reduced for the other factor."""
    def set_values(self, values: NDArray[Any], scale: float = 1, *, buffer: int = 0) -> None: ...
    def set_panels(self, panels: NDArray[Any]) -> None:
        """Set the factor to the `panels` of another one of the same shape, in any precision."""
    def get_values(
        self,
        dtype: DTypeLike | None = None,
        component_scales: float | NDArray[Any] | None = None,
        scale: float = 1,
        *,
        buffer: int = 0,
        transposed: bool = False,
    ) -> NDArray[Any]: ...
    def set_running_sums(self, numerator: NDArray[Any], denominator: NDArray[Any]) -> None: ...
    def get_running_sums(self) -> tuple[NDArray[Any], NDArray[Any]]: ...
    def scale_components(self, scales: NDArray[Any]) -> None: ...
    def copy(self) -> Factor: ...
    def square_entries(self) -> None: ...
    def multiply(self, matrix: NDArray[Any]) -> Factor:
        """The new factor F @ `matrix`, for a (rank, new_rank) array."""
    def compute_gram(self) -> NDArray[np.float64]: ...
    def compute_signed_squares(self) -> NDArray[np.float64]:
        """The squared norms of the positive and of the negative part of each component: (2, rank)."""
    def compute_moments(self) -> NDArray[np.float64]:
        """Each component's sum and sum of squares: (2, rank)."""
    def compute_component_max(self) -> NDArray[np.float64]: ...
    def select_iterate(self, buffer: int) -> None:
        """Make `buffer` the current iterate, and free the other buffers."""
    def replicate_iterate(self, buffer_count: int) -> None:
        """Copy the current iterate to the first `buffer_count` buffers, to join a solver that is running."""

@final
class FactorizationEngine:
    """Updates both factors. With `RemoteRows`, `row_factor` is a `Factor(0, rank)` with the penalties."""

    def __init__(
        self,
        matrix: Matrix | RemoteRows,
        row_factor: Factor,
        column_factor: Factor,
        loss: LossSpec,
        *,
        thread_count: int = 1,
        permutations: ArrayLike | None = None,
        loss_kernel: LossKernel | None = None,
        iteration_callback: Callable[[int], None] | None = None,
    ) -> None: ...
    @property
    def row_factor(self) -> Factor: ...
    @property
    def column_factor(self) -> Factor: ...
    @property
    def loss_kernel(self) -> LossKernel: ...
    @property
    def statistics_bytes(self) -> int:
        """The size of all copies of the column statistics."""
    @property
    def permutations(self) -> NDArray[np.int32]:
        """A writable view of the component orders of HALS, (count, rank)."""
    def set_rows(self, matrix: Matrix, row_factor: Factor) -> None:
        """Switch to another batch of rows, keeping the column factor and the workspaces."""
    def prepare_updates(self, order: UpdateOrder = ...) -> None:
        """Compute what the first update in `order` reads. Call it after changing a factor from outside."""
    def run_updates(
        self,
        rule: UpdateRule,
        max_iter: int,
        order: UpdateOrder = ...,
        *,
        exponent: float = 1,
        violation_threshold: float = -1,
    ) -> tuple[int, float]:
        """Iterate in place until `kkt_violation <= violation_threshold`: (iteration_count, kkt_violation).

        Needs `prepare_updates(order)`. HALS uses permutations[0] for the first update, [1] for the second.
        """
    def run_accelerated_solver(self, max_iter: int, tol: float) -> tuple[NDArray[np.float64], SolverStatus]:
        """Run the default solver, and leave the best iterate in the factors: (objective_history, status)."""
    def compute_loss(self, row_losses: NDArray[np.float64] | None = None) -> float:
        """The loss without penalties. `row_losses`, (row_count,), receives that of each row."""
    def compute_gram_loss(self, order: UpdateOrder) -> float:
        """The loss minus ||X||^2 / 2, without reading X, after `prepare_updates` with one factor fixed."""
    def project(self, basis: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """With the GRAM kernel, set the row factor to Y = X @ basis, and return (X^T Y, Y^T Y)."""
    def update_row_factor(self, update: UpdateSpec) -> UpdateResult:
        """Apply one update. The statistics stay in the engine, so the result's are None."""
    def update_column_factor(self, update: UpdateSpec) -> UpdateResult: ...
    def get_statistics(self) -> SufficientStatistics:
        """A copy of what the last row update with `accumulate_statistics` computed."""
    def set_statistics(self, statistics: SufficientStatistics) -> None: ...

@final
class ActivationSolver:
    """Solves each row of `row_factor` independently, for a fixed `column_factor`."""

    def __init__(
        self,
        matrix: Matrix,
        row_factor: Factor,
        column_factor: Factor,
        loss: LossSpec,
        *,
        thread_count: int = 1,
        permutations: ArrayLike | None = None,
        iteration_callback: Callable[[int], None] | None = None,
    ) -> None: ...
    @property
    def row_factor(self) -> Factor: ...
    @property
    def column_factor(self) -> Factor: ...
    def solve(self, max_iter: int, tol: float, *, warm_start: bool = False) -> ActivationResult:
        """With `warm_start`, each row descends from its current value."""
    def run_stable_recurrence(self, max_iter: int, tol: float) -> None:
        """Set the rows by the first-order method that stored models depend on."""

def compute_activation_norms(
    activations: Factor, lengths: Sequence[int], thread_count: int
) -> NDArray[np.float64]:
    """Each component's Euclidean norm over each run of consecutive rows: (len(lengths), rank)."""

def compute_varimax_rotation(vectors: NDArray[Any]) -> NDArray[Any]:
    """The orthogonal R, (rank, rank), for which the columns of `vectors` @ R are sparsest."""

def select_extreme_points(points: NDArray[Any], count: int) -> NDArray[np.intp]:
    """The indices of `count` rows of `points`, by successive projection."""

def transpose_csr(
    matrix: Matrix, thread_count: int = 1
) -> tuple[NDArray[Any], NDArray[np.int32], NDArray[np.int64]]:
    """The values in REAL_DTYPE, indices and indptr of the transpose of a sparse matrix."""

def scale_csr(
    matrix: Matrix, row_scales: ArrayLike, column_scales: ArrayLike, thread_count: int = 1
) -> NDArray[Any]:
    """The stored entries of diag(row_scales) @ matrix @ diag(column_scales), in REAL_DTYPE."""

def inspect_csr_indices(
    indptr: NDArray[Any], indices: NDArray[Any], column_count: int, thread_count: int = 1
) -> tuple[bool, bool]:
    """Whether all indices lie in [0, column_count), and whether those of each row strictly increase."""

def gather_rows(array: NDArray[Any], indices: ArrayLike, thread_count: int = 1) -> NDArray[Any]:
    """`array[indices]` in C order. It is faster than NumPy where the rows are not contiguous."""

def compute_bitwise_max(values: NDArray[Any], thread_count: int = 1) -> float:
    """The maximum of a 1-D or 2-D array or, if it has negative, infinite or NaN values, one of those."""

@final
class ViterbiKernel:
    """The state of one stream's Viterbi search; `speech.hmm.viterbi` lays out `states` and `arcs`."""

    def __init__(self, states: bytes, arcs: bytes, column_count: int, delay: int) -> None: ...
    def decode(
        self, log_likelihoods: NDArray[Any], frame_scores: NDArray[Any], is_last: bool
    ) -> list[tuple[int, int, int, float]]:
        """Consume frames, and return the (start, stop, label, score) of each segment that is now decided."""

def compute_mixture_log_densities(frames: NDArray[Any], parameters: NDArray[Any]) -> NDArray[Any]:
    """Each frame's log density under each Gaussian mixture, from panels of 16 mixtures."""

def compute_forward_variables(
    log_likelihoods: NDArray[Any],
    spans: ArrayLike,
    state_columns: ArrayLike,
    initial: ArrayLike,
    transitions: ArrayLike,
) -> NDArray[np.float64]:
    """The log forward variables of a chain of states at the end of each span: (len(spans), states)."""

def align_chain(
    log_likelihoods: NDArray[Any],
    state_columns: ArrayLike,
    initial: ArrayLike,
    transitions: ArrayLike,
    final: ArrayLike,
) -> NDArray[np.int64]:
    """The most likely state of a chain for each frame."""

def get_cpu_targets() -> list[str]: ...
def get_openmp_thread_count() -> int: ...
def get_parallel_seconds() -> float:
    """The wall time that the calling thread has spent in regions of several tasks and threads."""
