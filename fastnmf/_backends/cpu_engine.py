"""The part of a backend that drives a compiled engine: the column factor and the iteration loops."""

from abc import ABC, abstractmethod
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp

from .._core_types import LossKernel, LossSpec, Prior, RemoteRows, SolverStatus, UpdateOrder, UpdateRule
from .._problem.config import FitContext, Problem
from .._problem.matrix import Array, InputMatrix, MatrixLike, orient_axes
from .._runtime import FLOAT32, FLOAT64, get_core
from .layout import Layout

if TYPE_CHECKING:
    from .._runtime import Core, Factor, FactorizationEngine, Matrix

FROBENIUS_SPEC = LossSpec("frobenius", 2.0)
_PERMUTATION_COUNT = 31  # prime, so that no count of inner iterations cycles through only a few of them
# The kernels flush subnormal numbers, so they apply only scales between 1 / limit and limit.
_FLOAT32_SCALE_LIMIT = 1e30
_FLOAT64_SCALE_LIMIT = 1e290


@lru_cache(maxsize=32)
def get_shuffled_permutations(rank: int) -> Array:
    """Return component orders for HALS. Any one fixed order converges slowly on correlated components."""
    return np.random.default_rng(0).permuted(np.tile(np.arange(rank), (_PERMUTATION_COUNT, 1)), axis=1)


def create_matrix_view(
    core: Core, matrix: InputMatrix, data_scale: float, transposed: bool, thread_count: int = 1
) -> Matrix:
    """Return the kernels' view of X / data_scale or its transpose, and of weights / max_weight."""
    X, unit = matrix.get_oriented(transposed, core.REAL_DTYPE, thread_count)
    X, scale = _prepare_scale(X, data_scale / unit)
    weights = matrix.get_oriented_weights(transposed)
    weight_scale = 1.0
    if weights is not None:
        weights, weight_scale = _prepare_scale(weights, matrix.max_weight)
    return core.Matrix(
        X,
        scale,
        weights,
        weight_scale,
        matrix.has_missing,
        ignores_unstored=matrix.ignores_unstored,
        axis_scales=orient_axes(matrix.axis_scales, transposed),
        axis_fills=orient_axes(matrix.axis_fills, transposed),
        create_transpose=partial(create_matrix_view, core, matrix, data_scale, not transposed, thread_count),
    )


def _prepare_scale(X: MatrixLike, divisor: float) -> tuple[MatrixLike, float]:
    """Return X and the multiplier 1 / divisor or, if that is beyond the kernels' range, X / divisor and 1."""
    limit = _FLOAT32_SCALE_LIMIT if X.dtype == FLOAT32 else _FLOAT64_SCALE_LIMIT
    if 1 / limit < divisor < limit:
        return X, 1 / divisor
    if isinstance(X, np.ndarray):
        return X / X.dtype.type(divisor), 1.0
    return sp.csr_array((X.data / X.dtype.type(divisor), X.indices, X.indptr), shape=X.shape), 1.0


def set_scaled_values(factor: Factor, values: Array, divisor: float) -> None:
    if 1 / _FLOAT32_SCALE_LIMIT < divisor < _FLOAT32_SCALE_LIMIT:
        factor.set_values(values, 1 / divisor)
    else:
        factor.set_values(values / np.float64(divisor))


class EngineBackend(ABC):
    """Implements the `Backend` methods that do not depend on where the rows of X are."""

    def __init__(
        self, problem: Problem, layout: Layout, context: FitContext, local_sample_count: int
    ) -> None:
        """`local_sample_count` is the number of rows of W that this process holds."""
        self.problem, self.layout, self.context = problem, layout, context
        self.shape = layout.orient(*problem.matrix.shape)
        self._local_sample_count = local_sample_count
        self._permutations: Array | None = None
        self._allocate_factors()

    @abstractmethod
    def _get_rows(self) -> Matrix | RemoteRows:
        """Return the rows of the oriented matrix, for an engine."""

    def _allocate_factors(self) -> None:
        problem, layout, thread_count = self.problem, self.layout, self.context.thread_count
        self._core = core = get_core(layout.precision)
        W_threshold, H_threshold = layout.get_zero_thresholds(problem.config.loss)
        self._W = core.Factor(
            self._local_sample_count, problem.rank, zero_threshold=W_threshold, thread_count=thread_count
        )
        self._H = core.Factor(
            problem.matrix.shape[1],
            problem.rank,
            zero_threshold=H_threshold,
            fixed_component_count=len(problem.fixed_components),
            thread_count=thread_count,
        )
        if problem.config.is_penalized:
            self._W.penalties, self._H.penalties = layout.scale_penalties(problem)
        self._row_factor, self._column_factor = layout.orient(self._W, self._H)
        self._engines: dict[LossKernel | None, FactorizationEngine] = {}
        # The order for which the engine's statistics are current. Whatever modifies a factor resets it.
        self._prepared_order: UpdateOrder | None = None

    def _get_permutations(self) -> Array:
        if self._permutations is not None:
            return self._permutations
        if self.layout.sklearn_compatible:
            return np.array([range(self.problem.rank)] * 2)
        return get_shuffled_permutations(self.problem.rank)

    def _get_engine(self, loss_kernel: LossKernel | None = None) -> FactorizationEngine:
        """Return the engine, which is created on first use. None selects the fastest kernel for the loss."""
        if loss_kernel not in self._engines:
            self._engines[loss_kernel] = self._core.FactorizationEngine(
                self._get_rows(),
                self._row_factor,
                self._column_factor,
                self.layout.make_loss_spec(self.problem.config.loss),
                thread_count=self.context.thread_count,
                permutations=self._get_permutations(),
                loss_kernel=loss_kernel,
                iteration_callback=self.context.iteration_callback,
            )
        return self._engines[loss_kernel]

    def _prepare_engine(self, order: UpdateOrder) -> FactorizationEngine:
        engine = self._get_engine()
        if self._prepared_order is not order:
            engine.prepare_updates(order)
            self._prepared_order = order
        return engine

    def get_components(self) -> Array:
        return self._H.get_values(transposed=True)

    def get_scaled_components(self, component_scales: Array) -> Array:
        return self._H.get_values(self.problem.matrix.dtype, component_scales, transposed=True)

    def compute_component_norms(self) -> Array:
        H = get_core(FLOAT64).Factor(*self._H.shape, thread_count=self.context.thread_count)
        H.set_panels(self._H.panels)
        return np.sqrt(H.compute_moments()[1])

    def set_column_factor(self, values: Array) -> None:
        self._column_factor.set_values(values)
        self._prepared_order = None

    def get_column_factor(self) -> Array:
        return self._column_factor.get_values()

    def compute_column_sums(self) -> Array:
        return self._column_factor.compute_moments()[0]

    def set_precision(self, precision: np.dtype[Any]) -> None:
        previous_factors = self._W, self._H
        self.layout = self.layout._replace(precision=precision)
        self._allocate_factors()
        for factor, previous in zip((self._W, self._H), previous_factors, strict=True):
            factor.set_panels(previous.panels)

    def set_prior(self, prior: Prior) -> None:
        self.layout, self._engines, self._prepared_order = self.layout._replace(prior=prior), {}, None

    def set_permutations(self, permutations: Array) -> None:
        self._permutations = permutations
        self._get_engine().permutations[: len(permutations)] = permutations

    def run_updates(
        self,
        rule: UpdateRule,
        max_iter: int,
        order: UpdateOrder = UpdateOrder.ROWS_THEN_COLUMNS,
        *,
        exponent: float = 1.0,
        violation_threshold: float = -1.0,
    ) -> tuple[int, float]:
        return self._prepare_engine(order).run_updates(
            rule, max_iter, order, exponent=exponent, violation_threshold=violation_threshold
        )

    def run_accelerated_solver(self, max_iter: int, tol: float) -> tuple[Array, SolverStatus]:
        self._prepared_order = None
        return self._get_engine().run_accelerated_solver(max_iter, tol)
