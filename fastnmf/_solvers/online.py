"""Online multiplicative updates (Lefevre, Bach and Fevotte, 2011), with scikit-learn's iterates.

Each batch updates its own rows of W. H is then the ratio of two running sums, in which old batches decay.
scikit-learn's guards and initial sums are absolute, so at extreme scales the solver works on X / max(X).
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .._backends import Layout
from .._backends.cpu_online import CpuBatchBackend, CpuOnlineBackend
from .._initialization.sklearn_compatible import compute_sklearn_factors
from .._problem.config import FitContext, Problem
from .._problem.loss import Loss
from .._problem.matrix import Array, InputMatrix
from .._problem.memory import check_memory
from .._problem.result import FitResult
from .multiplicative import MultiplicativeSolver
from .objective import compute_reconstruction_error
from .sklearn_compatible import plan_transform_layout

# Below this range of max(X), the initial denominator of 1 outweighs the batches and H stays where it started.
# Above it, the "nndsvda" fill dominates the initial factors, and then float32 overflows.
_MIN_ORDINARY_SCALE = 1e-2
_MAX_ORDINARY_SCALE = 1e6
_MAX_CACHED_BATCHES = 1024  # views of X; creating a sparse one takes as long as updating a small batch


class OnlineConfig(NamedTuple):
    """The validated parameters that `MiniBatchNMF` has in addition to those of `NMF`."""

    batch_size: int
    max_no_improvement: int | None
    forget_factor: float
    fresh_restarts: bool
    fresh_restarts_max_iter: int
    transform_max_iter: int


class OnlineState(NamedTuple):
    """All that the next batch needs of the earlier ones."""

    H: Array
    running_sums: Array  # (2, rank, n_features): the numerator and the denominator of H's update
    forgetting_factor: float  # multiplies the running sums in each step
    data_scale: float  # the running sums are those of X / data_scale and H / sqrt(data_scale)
    step_count: int = 0


class EarlyStopping:
    """Stops when a moving average of the batch cost has no new minimum for `max_no_improvement` steps."""

    def __init__(self, max_no_improvement: int | None, sample_count: int) -> None:
        self._max_no_improvement = max_no_improvement or math.inf
        self._sample_count = sample_count
        self._average_cost: float | None = None
        self._min_cost = math.inf
        self._no_improvement_count = 0

    def should_stop(self, cost: float, row_count: int) -> bool:
        if self._average_cost is not None:
            weight = row_count / (self._sample_count + 1)
            cost = self._average_cost * (1 - weight) + cost * weight
        self._average_cost = cost
        self._no_improvement_count = 0 if cost < self._min_cost else self._no_improvement_count + 1
        self._min_cost = min(self._min_cost, cost)
        return self._no_improvement_count >= self._max_no_improvement


def solve_batch_activations(
    problem: Problem, context: FitContext, H: Array, model_scale: float, max_iter: int
) -> Array:
    """Return W for a fixed H, which was learned with the `data_scale` `model_scale`."""
    data_scale = _select_data_scale(problem.matrix)
    layout, W = plan_transform_layout(problem), MultiplicativeSolver().get_initial_activations(problem)
    if data_scale != 1 or model_scale != 1:
        layout = layout._replace(data_scale=data_scale, component_scale=math.sqrt(model_scale))
        W = np.broadcast_to(float(W[0, 0]) * (math.sqrt(data_scale) / layout.component_scale), W.shape)
    backend = CpuBatchBackend(problem, layout, context)
    backend.set_factors(W, H)
    backend.update_activations(max_iter, problem.config.tol)
    return backend.get_activations(layout.component_scale)


def initialize_online_state(
    problem: Problem, online_config: OnlineConfig, context: FitContext
) -> tuple[Array, OnlineState]:
    """Return the initial W and state. `state.H` is a custom H itself, if that has the factors' dtype."""
    matrix, data_scale = problem.matrix, _select_data_scale(problem.matrix)
    check_memory(matrix.shape, problem.rank, matrix.dtype)
    if problem.initial_factors:
        W, H = problem.initial_factors[0], problem.initial_factors[1].astype(matrix.dtype, copy=False)
    else:
        W, H = compute_sklearn_factors(problem, context, allow_approximate_svd=True, data_scale=data_scale)
        H = np.ascontiguousarray(H)
    forgetting_factor = online_config.forget_factor ** min(1, online_config.batch_size / matrix.shape[0])
    running_sums = np.array([H / math.sqrt(data_scale), np.ones_like(H)])
    return W, OnlineState(H, running_sums, forgetting_factor, data_scale)


def fit_batch(
    problem: Problem, online_config: OnlineConfig, context: FitContext, state: OnlineState
) -> OnlineState:
    """Make one step on all of `problem.matrix`."""
    matrix = problem.matrix
    W = solve_batch_activations(
        problem, context, state.H, state.data_scale, online_config.fresh_restarts_max_iter
    )
    if matrix.max_value > _MAX_ORDINARY_SCALE * state.data_scale:
        state = _rescale_state(state, problem.config.loss, _select_data_scale(matrix))
    backend = _create_online_backend(problem, context, state)
    W /= backend.layout.component_scale
    backend.update_from_batch(matrix, W, state.forgetting_factor, update_W=False, compute_cost=False)
    return _get_next_state(backend, state, 1)


def fit_batches(
    problem: Problem, online_config: OnlineConfig, context: FitContext, W: Array, state: OnlineState
) -> tuple[FitResult, OnlineState]:
    """Step through the batches of `problem.matrix` in order, until a stopping rule is met."""
    matrix, batch_size = problem.matrix, online_config.batch_size
    backend = _create_online_backend(
        problem._replace(matrix=matrix.slice_rows(slice(0, batch_size))), context, state
    )
    W = np.divide(W, backend.layout.component_scale, dtype=matrix.dtype, order="C")
    step_count = _run_steps(backend, problem, online_config, W, state.forgetting_factor)
    state = _get_next_state(backend, state, step_count)
    if online_config.fresh_restarts:
        W = solve_batch_activations(
            problem, context, state.H, state.data_scale, online_config.transform_max_iter
        )
    else:
        W *= backend.layout.component_scale
    epoch_count = math.ceil(step_count / math.ceil(len(W) / batch_size))
    result = FitResult(W, state.H, epoch_count, epoch_count < problem.config.max_iter)
    error = compute_reconstruction_error(problem, context, result, sklearn_compatible=state.data_scale == 1)
    return result._replace(reconstruction_error=error), state


def _select_data_scale(matrix: InputMatrix) -> float:
    is_ordinary = _MIN_ORDINARY_SCALE <= matrix.max_value <= _MAX_ORDINARY_SCALE
    return 1.0 if is_ordinary else matrix.max_value or 1.0


def _rescale_state(state: OnlineState, loss: Loss, data_scale: float) -> OnlineState:
    """The denominator has the degree beta - 1/2 in X, and the numerator is denominator * H^(1 / exponent)."""
    degrees = loss.beta - 0.5 + np.array([0.5 / loss.update_exponent, 0])
    multipliers = (state.data_scale / data_scale) ** degrees[:, None, None]
    running_sums = (state.running_sums * multipliers).astype(state.running_sums.dtype)
    return state._replace(running_sums=running_sums, data_scale=data_scale)


def _create_online_backend(problem: Problem, context: FitContext, state: OnlineState) -> CpuOnlineBackend:
    """W and H are both divided by sqrt(data_scale)."""
    layout = Layout(
        problem.matrix.dtype, state.data_scale, math.sqrt(state.data_scale), sklearn_compatible=True
    )
    return CpuOnlineBackend(problem, layout, context, state.H / layout.component_scale, state.running_sums)


def _get_components(backend: CpuOnlineBackend) -> Array:
    return np.multiply(backend.get_components(), backend.layout.component_scale, order="C")


def _get_next_state(backend: CpuOnlineBackend, state: OnlineState, step_count: int) -> OnlineState:
    return state._replace(
        H=_get_components(backend),
        running_sums=backend.get_running_sums(),
        step_count=state.step_count + step_count,
    )


def _run_steps(
    backend: CpuOnlineBackend,
    problem: Problem,
    online_config: OnlineConfig,
    W: Array,
    forgetting_factor: float,
) -> int:
    """Update the backend's H, and the scaled `W` in place. Return the step count."""
    config, context, batch_size = problem.config, backend.context, online_config.batch_size
    early_stopping, step_count = EarlyStopping(online_config.max_no_improvement, len(W)), 0

    @lru_cache(maxsize=_MAX_CACHED_BATCHES)
    def get_batch(start: int) -> tuple[InputMatrix, Array]:
        rows = slice(start, start + batch_size)
        return problem.matrix.slice_rows(rows), W[rows]

    for epoch in range(config.max_iter):
        for start in range(0, len(W), batch_size):
            batch, batch_W = get_batch(start)
            if online_config.fresh_restarts:
                batch_W = solve_batch_activations(
                    problem._replace(matrix=batch),
                    context,
                    _get_components(backend),
                    backend.layout.data_scale,
                    online_config.fresh_restarts_max_iter,
                )
                batch_W /= backend.layout.component_scale
            cost = backend.update_from_batch(
                batch,
                batch_W,
                forgetting_factor,
                update_W=not online_config.fresh_restarts,
                compute_cost=online_config.max_no_improvement is not None,
            )
            step_count += 1
            is_converged = backend.component_change.is_within(config.tol)
            if step_count > 1 and (is_converged or early_stopping.should_stop(cost, len(batch_W))):
                return step_count
        if context.iteration_callback:
            context.iteration_callback(epoch + 1)
    return step_count
