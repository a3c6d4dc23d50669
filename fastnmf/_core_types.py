"""The values that cross the boundary of the compiled core. All compiled modules share them, and they pickle.

The core factorizes an oriented matrix X (row_count, column_count) as `row_factor @ column_factor.T`.
Each enum has a C counterpart with the same members in the same order, in `_kernels/types.pxi`.
"""

from dataclasses import dataclass
from enum import IntEnum, IntFlag
from typing import Any, NamedTuple, Protocol, Self

from numpy.typing import NDArray


class UpdateRule(IntEnum):
    """How one factor F is updated, given the loss's gradient in F as denominator - numerator."""

    NO_UPDATE = 0
    COPY_NUMERATOR = 1  # F = numerator, which is X G for the GRAM kernel
    MULTIPLICATIVE = 2  # F *= (numerator / denominator)^exponent
    ONLINE_MULTIPLICATIVE = 3  # the same on running sums, which are kept in buffers 1 and 2
    HALS = 4  # exact coordinate descent; GRAM kernel only
    LOG_MOMENTUM = 5  # a heavy-ball step in log F along log(numerator / denominator)


class UpdateOrder(IntEnum):
    """The factors that one iteration updates, in sequence."""

    ROWS_THEN_COLUMNS = 0
    COLUMNS_THEN_ROWS = 1
    ROWS_ONLY = 2
    COLUMNS_ONLY = 3


class LossKernel(IntEnum):
    """How the denominator of the gradient is computed."""

    GRAM = 0  # unweighted Frobenius: from the Gram matrix of the fixed factor
    KL = 1  # unweighted Kullback-Leibler: the component sums of the fixed factor
    ELEMENTWISE = 2  # any loss, and any weights: from each entry of the product


class SolverStatus(IntEnum):
    CONVERGED = 0
    PRECISION_LIMIT = 1  # the decrease is below what this precision resolves, but not yet below `tol`
    MAX_ITER_REACHED = 2


class EvaluationPoint(IntEnum):
    """The iterate at which an update evaluates the objective."""

    NEVER = 0
    BEFORE_UPDATE = 1
    AFTER_UPDATE = 2


class ObjectiveTerms(IntFlag):
    DATA = 1  # the divergence; for the GRAM kernel only ||X||^2 / 2. Row updates only
    GRAM = 2  # the rest of the GRAM kernel's loss, which an update of either factor can evaluate
    PENALTY = 4  # of the updated factor
    LOSS = DATA | GRAM
    ALL = LOSS | PENALTY


class Prior(NamedTuple):
    """Adds strength * ||F G^T - mean||^2 / 2 to the objective. Only the ELEMENTWISE kernel applies it."""

    strength: float = 0.0
    mean: float = 0.0


class ActivationResult(NamedTuple):
    """What the activation solver reports of the rows that it has stored."""

    iteration_count: int  # of the slowest row
    unconverged_count: int  # rows that did not meet `tol`
    # Without penalties and priors, and without the columns where the fixed factor is zero if their loss is
    # infinite. Its rounding error is a few times the precision's epsilon * data_norm.
    loss: float
    data_norm: float  # Frobenius: sum(weights X^2) / 2; otherwise sum(weights X Y^(beta - 1)), for Y = F G^T

    @property
    def converged(self) -> bool:
        return not self.unconverged_count


@dataclass(frozen=True, slots=True)
class LossSpec:
    name: str  # a key of the core's `NAMED_LOSSES`, or "beta" for the general beta divergence
    beta: float  # the degree of homogeneity: d(c x, c y) = c^beta d(x, y)
    denominator_floor: float = 0.0  # an entry of the product is raised to this before it divides
    data_threshold: float = 0.0  # the loss's terms in x are dropped where x <= data_threshold
    # Use the GRAM or KL kernel despite weights, by reading x as y + weight * (x - y). KL needs a sparse X
    # whose only weights are those of NaN entries.
    imputes_missing: bool = False
    prior: Prior = Prior()  # noqa: RUF009 - immutable


@dataclass(frozen=True, slots=True)
class UpdateSpec:
    """One update of every row of one factor. The defaults update the current iterate, buffer 0, in place."""

    rule: UpdateRule = UpdateRule.NO_UPDATE
    source_buffer: int = 0
    target_buffer: int = 0
    # LOG_MOMENTUM reads the previous iterate here. If it differs from `target_buffer`, HALS does too, and
    # then stores its result F here and max(F + momentum * (F - previous), 0) in `target_buffer`.
    previous_buffer: int = 0
    numerator_buffer: int | None = None  # GRAM kernel, row updates: holds X G, so that X is not read
    exponent: float = 1.0  # MULTIPLICATIVE and ONLINE_MULTIPLICATIVE
    forgetting_factor: float = 0.0  # ONLINE_MULTIPLICATIVE
    momentum: float = 0.0  # HALS and LOG_MOMENTUM
    step_size: float = 1.0  # LOG_MOMENTUM
    reactivation_rate: float = 0.0  # LOG_MOMENTUM: how fast an entry near zero grows again
    inner_iteration_count: int = 1  # HALS: passes over the components
    permutation_index: int = 0  # HALS: pass i uses permutations[(permutation_index + i) % len(permutations)]
    accumulate_statistics: bool = False  # row updates: compute SufficientStatistics from `target_buffer`
    evaluation_point: EvaluationPoint = EvaluationPoint.NEVER
    objective_terms: ObjectiveTerms = ObjectiveTerms.ALL


@dataclass(frozen=True, slots=True)
class SufficientStatistics:
    """All that a column update needs of X and of the row factor F. Statistics of disjoint rows add.

    The fields that a loss kernel does not read are None.
    """

    numerator: NDArray[Any]  # (column_count, rank)
    denominator: NDArray[Any] | None = None  # ELEMENTWISE: (column_count, rank)
    gram: NDArray[Any] | None = None  # GRAM, or a prior: F^T F, (rank, rank)
    component_sums: NDArray[Any] | None = None  # KL and ELEMENTWISE: F.sum(axis=0), (rank,)

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.numerator + other.numerator,
            _add_optional(self.denominator, other.denominator),
            _add_optional(self.gram, other.gram),
            _add_optional(self.component_sums, other.component_sums),
        )


@dataclass(frozen=True, slots=True)
class UpdateResult:
    """Sums over the updated rows. Results of disjoint rows add."""

    objective: float = 0.0  # the requested `objective_terms`
    kkt_violation: float = 0.0  # HALS with one inner iteration: the L1 norm of the projected gradient
    data_norm: float = 0.0  # LOG_MOMENTUM: sum(F * numerator), which approaches sum(X^beta)
    statistics: SufficientStatistics | None = None

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.objective + other.objective,
            self.kkt_violation + other.kkt_violation,
            self.data_norm + other.data_norm,
            _add_optional(self.statistics, other.statistics),
        )


def _add_optional(left: Any, right: Any) -> Any:
    return None if left is None else left + right


class RemoteRows(Protocol):
    """Rows of X and of the row factor that the engine does not hold, such as the chunks of a Dask array."""

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def is_weighted(self) -> bool:
        """Whether X has weights or missing values."""

    def update_row_factor(self, update: UpdateSpec, column_factor: NDArray[Any]) -> UpdateResult:
        """Apply `update` for the given column factor, (column_count, rank).

        The result must have `statistics` if `update.accumulate_statistics`.
        """

    def select_iterate(self, buffer: int) -> None:
        """Make `buffer` of the row factor its current iterate. The accelerated solver calls this last."""
