"""The backend for a Dask array. The client runs the iteration loop and updates the column factor, H.

Each operation on the row factor, W, is one task for each chunk, which receives H and returns its statistics.
Tasks modify a persisted `ChunkState` in place, so the task graph does not grow with the iterations.
"""

import sys
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from operator import methodcaller
from typing import Any, NamedTuple, cast

import dask
import numpy as np
from dask.delayed import Delayed

from .._core_types import ActivationResult, Prior, UpdateOrder, UpdateResult, UpdateSpec
from .._problem.config import FitContext, Problem
from .._problem.matrix import Array, InputMatrix
from . import register_backend
from .cpu_chunk import ChunkState, CpuChunkBackend
from .cpu_engine import EngineBackend, set_scaled_values
from .cpu_projector import CpuProjector
from .dask_matrix import DaskMatrix, compute_all, compute_sum, create_task, validate_dask_array, wrap_constant
from .layout import Layout
from .protocol import Snapshot

__all__ = ["DaskBackend", "DaskProjector", "validate_dask_array"]

_STATE_KEY_PREFIX = "row-factor-"


class _Request(NamedTuple):
    """What the tasks of one operation share."""

    version: int  # counts the operations of one backend
    problem: Problem  # without its matrix
    layout: Layout
    column_factor: Array
    row_divisor: float  # of new values for the row factor
    operation: Callable[[CpuChunkBackend], Any]


def _create_state(chunk: InputMatrix, token: str) -> ChunkState:
    """`chunk` is a dependency only so that the scheduler puts the state on the same worker."""
    return ChunkState(token)


def _run_request(
    request: _Request,
    chunk: InputMatrix,
    context: FitContext,
    state: ChunkState,
    row_offset: int,
    row_values: Array | None,
) -> Any:
    """Apply an operation to a chunk, after setting its row factor to `row_values` unless that is None."""
    backend = CpuChunkBackend(request.problem._replace(matrix=chunk), request.layout, context, row_offset)
    backend.set_column_factor(request.column_factor)
    if state.version >= request.version:  # Dask recomputes a lost result; the state has moved on
        state = ChunkState(token="")
    is_current = state.version == request.version - 1
    if row_values is not None:
        backend.set_scaled_row_factor(row_values, request.row_divisor)
    elif is_current:
        backend.load_state(state)
    else:  # the worker that held the state died, or this is an outdated replica
        backend.recover_state()
    state.version = -1
    result = request.operation(backend)
    backend.save_state(state, request.version)
    _write_back(state)
    return result


def _write_back(state: ChunkState) -> None:
    """Store the modified state in a distributed worker, which may have spilled an older copy."""
    if distributed := sys.modules.get("distributed"):
        with suppress(ValueError):  # not in a worker
            worker, key = distributed.get_worker(), _STATE_KEY_PREFIX + state.token

            def store_state() -> None:
                if key in worker.data:
                    worker.data[key] = state

            worker.loop.add_callback(store_state)  # only the event loop's thread may modify `worker.data`


class _RemoteRows:
    """Implements `RemoteRows`: the chunks of X with their rows of the row factor."""

    def __init__(self, problem: Problem, layout: Layout) -> None:
        self.matrix = cast(DaskMatrix, problem.matrix)
        self.shape, self.is_weighted = self.matrix.shape, self.matrix.is_weighted
        self.layout = layout
        self.permutations: Array | None = None
        self._problem = problem._replace(matrix=cast(InputMatrix, None), initial_factors=None)
        self._version = 0
        self._selected_buffer: int | None = None
        tokens = [uuid.uuid4().hex for _ in self.matrix.chunks]
        self._states = dask.persist(
            *(
                dask.delayed(_create_state)(chunk, token, dask_key_name=_STATE_KEY_PREFIX + token)
                for chunk, token in zip(self.matrix.chunks, tokens, strict=True)
            ),
            optimize_graph=False,
        )
        self.set_values(np.zeros(problem.rank))

    def set_values(self, values: Any, divisor: float = 1.0) -> None:
        """Set the row factor in the next operation. `values` is an array, or a task for each chunk."""
        if isinstance(values, np.ndarray) and values.ndim == 1:
            values = [wrap_constant(values)] * len(self._states)
        self._pending_values = values if isinstance(values, Sequence) else self.matrix.split_rows(values)
        self._row_divisor = divisor
        self._selected_buffer = None

    def create_tasks(
        self, column_factor: Array, method_name: str, *arguments: Any, **options: Any
    ) -> list[Delayed]:
        """Return tasks that call a method of each `CpuChunkBackend`. Compute them before the next call."""
        operation: Callable[[CpuChunkBackend], Any] = methodcaller(method_name, *arguments, **options)
        if self._selected_buffer is not None:
            operation = partial(_select_then_apply, self._selected_buffer, operation)
        self._version += 1
        request = _Request(
            self._version, self._problem, self.layout, column_factor, self._row_divisor, operation
        )
        tasks = self.matrix.map_chunks(
            partial(_run_request, request), self._states, self.matrix.row_offsets[:-1], self._pending_values
        )
        self._pending_values, self._selected_buffer = [None] * len(self._states), None
        return tasks

    def update_row_factor(self, update: UpdateSpec, column_factor: Array) -> UpdateResult:
        return compute_sum(self.create_tasks(column_factor, "update_row_factor", update, self.permutations))

    def select_iterate(self, buffer: int) -> None:
        self._selected_buffer = buffer


def _select_then_apply(
    buffer: int, operation: Callable[[CpuChunkBackend], Any], backend: CpuChunkBackend
) -> Any:
    backend.select_iterate(buffer)
    return operation(backend)


class DaskBackend(EngineBackend):
    """Implements `Backend` with one `CpuChunkBackend` for each chunk. The layout is never transposed."""

    def __init__(self, problem: Problem, layout: Layout, context: FitContext) -> None:
        self._rows = _RemoteRows(problem, layout)
        super().__init__(problem, layout, context, local_sample_count=0)

    def _get_rows(self) -> _RemoteRows:
        return self._rows

    def _create_tasks(self, method_name: str, *arguments: Any, **options: Any) -> list[Delayed]:
        return self._rows.create_tasks(self.get_column_factor(), method_name, *arguments, **options)

    def _persist_results(self, method_name: str, *arguments: Any) -> Sequence[Delayed]:
        results = dask.persist(*self._create_tasks(method_name, *arguments), optimize_graph=False)
        compute_all(create_task(len, result) for result in results)  # waits, on any scheduler
        return results

    def set_factors(self, W: Any | None, H: Array) -> None:
        if W is not None:
            self._rows.set_values(W, self.layout.data_scale / self.layout.component_scale)
        set_scaled_values(self._H, H.T, self.layout.component_scale)
        self._prepared_order = None

    def get_activations(self, component_scales: Array | float | None = None) -> Any:
        results = self._persist_results("get_activations", component_scales)
        return self._rows.matrix.stack_rows(results, self.problem.rank)

    def set_row_factor(self, values: Array) -> None:
        self._rows.set_values(values)
        self._prepared_order = None

    def get_row_factor(self, indices: Array | None = None) -> Array:
        if indices is None:
            return np.vstack(compute_all(self._create_tasks("get_row_factor")))
        order = np.argsort(indices)
        return np.vstack(compute_all(self._create_tasks("get_local_rows", indices[order])))[np.argsort(order)]

    def save_snapshot(self) -> Snapshot:
        return Snapshot(self._persist_results("get_row_factor"), self.get_column_factor())

    def restore_snapshot(self, snapshot: Snapshot) -> None:
        self._rows.set_values(snapshot.row_factor)
        self.set_column_factor(snapshot.column_factor)

    def set_precision(self, precision: np.dtype[Any]) -> None:
        super().set_precision(precision)
        self._rows.layout = self.layout

    def set_prior(self, prior: Prior) -> None:
        super().set_prior(prior)
        self._rows.layout = self.layout

    def set_permutations(self, permutations: Array) -> None:
        super().set_permutations(permutations)
        self._rows.permutations = self._get_engine().permutations.copy()

    def compute_moments(self) -> tuple[Array, Array]:
        return compute_sum(self._create_tasks("compute_moments"))[0], self._H.compute_moments()

    def compute_component_maxima(self) -> tuple[Array, Array]:
        row_maxima, column_maxima = np.max(
            compute_all(self._create_tasks("compute_component_maxima")), axis=0
        )
        return row_maxima, column_maxima

    def scale_components(self, row_scales: Array, column_scales: Array) -> None:
        compute_all(self._create_tasks("scale_components", row_scales, column_scales))
        self._H.scale_components(column_scales)
        self._prepared_order = None

    def replace_component(self, component: int, row_index: int, column_values: Array) -> None:
        compute_all(self._create_tasks("replace_component", component, row_index, column_values))
        column_factor = self.get_column_factor()
        column_factor[:, component] = column_values
        self.set_column_factor(column_factor)

    def solve_rows(self, max_iter: int, tol: float, *, warm_start: bool = False) -> ActivationResult:
        self._prepared_order = None
        results = compute_all(self._create_tasks("solve_rows", max_iter, tol, warm_start=warm_start))
        iteration_counts, *sums = zip(*results, strict=True)
        return ActivationResult(max(iteration_counts), *map(sum, sums))

    solve_activations = solve_rows

    def compute_loss(self, order: UpdateOrder = UpdateOrder.ROWS_THEN_COLUMNS) -> float:
        return compute_sum(self._create_tasks("compute_loss"))

    def compute_row_losses(self) -> Array:
        return np.concatenate(compute_all(self._create_tasks("compute_row_losses")))


class DaskProjector:
    """Implements `Projector`. It keeps no Y on the workers: each task computes it from the last basis."""

    def __init__(
        self,
        matrix: DaskMatrix,
        sketch_size: int,
        precision: np.dtype[Any],
        transposed: bool,
        context: FitContext,
    ) -> None:
        self._matrix, self._precision = matrix, precision
        self._basis = np.zeros((matrix.shape[1], sketch_size))

    def _create_tasks(self, operation: Callable[[CpuProjector], Any] | None) -> list[Delayed]:
        return self._matrix.map_chunks(partial(_project_chunk, self._basis, self._precision, operation))

    def project(self, basis: Array) -> tuple[Array, Array]:
        self._basis = basis
        return compute_sum(self._create_tasks(None))

    def compute_signed_squares(self, rotation: Array) -> Array:
        return compute_sum(self._create_tasks(methodcaller("compute_signed_squares", rotation)))

    def compute_squared_row_norms(self, rotation: Array, scales: Array) -> Array:
        return np.hstack(
            compute_all(self._create_tasks(methodcaller("compute_squared_row_norms", rotation, scales)))
        )

    def compute_left_vectors(self, rotation: Array) -> Array:
        return np.vstack(compute_all(self._create_tasks(methodcaller("compute_left_vectors", rotation))))


def _project_chunk(
    basis: Array,
    precision: np.dtype[Any],
    operation: Callable[[CpuProjector], Any] | None,
    chunk: InputMatrix,
    context: FitContext,
) -> Any:
    projector = CpuProjector(chunk, basis.shape[1], precision, False, context)
    products = projector.project(basis)
    return products if operation is None else operation(projector)


register_backend(DaskMatrix, DaskBackend, DaskProjector)
