"""A validated Dask array, as persisted chunks of whole rows, and the tasks that map over them."""

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import accumulate
from typing import Any, cast

import dask
import dask.array as da
import numpy as np
import scipy.sparse as sp
from dask.delayed import Delayed
from dask.sizeof import sizeof

from .._problem.config import FitContext, SolverConfig
from .._problem.matrix import Array, InputMatrix, get_factor_dtype
from .._problem.validation import check_weights_shape, validate_matrix
from .._runtime import FLOAT64, get_thread_count

_REDUCTION_FAN_IN = 8  # results that one task adds; also the most that the client receives


def create_task(function: Callable[..., Any], *arguments: Any) -> Delayed:
    return dask.delayed(function, pure=False)(*arguments)


def wrap_constant(value: Any) -> Delayed:
    """Wrap an argument that many tasks share, so that Dask sends it once and does not search it for tasks."""
    return dask.delayed(value, traverse=False, pure=False)


def compute_all(tasks: Iterable[Delayed]) -> tuple[Any, ...]:
    return dask.compute(*tasks, optimize_graph=False)


def compute_sum(tasks: Sequence[Delayed]) -> Any:
    """Add the tasks' results, or their tuples' items, in a fixed tree, for reproducible rounding."""
    while len(tasks) > _REDUCTION_FAN_IN:
        starts = range(0, len(tasks), _REDUCTION_FAN_IN)
        tasks = [create_task(_add_results, *tasks[start : start + _REDUCTION_FAN_IN]) for start in starts]
    return _add_results(*compute_all(tasks))


def _add_results(*results: Any) -> Any:
    if isinstance(results[0], tuple):
        return tuple(_add_results(*items) for items in zip(*results, strict=True))
    return reduce(operator.add, results)


@sizeof.register(InputMatrix)
def _count_bytes(matrix: InputMatrix) -> int:
    """Tell the scheduler what a chunk costs to move or to spill."""
    arrays = (matrix.X.data, matrix.X.indices) if sp.issparse(matrix.X) else (matrix.X,)
    return sum(sizeof(array) for array in (*arrays, matrix.weights))


@dataclass
class DaskMatrix(InputMatrix):
    """`X` and `weights` describe the whole matrix, and each of `chunks` evaluates to an `InputMatrix`."""

    chunks: Sequence[Delayed] = ()
    row_offsets: Sequence[int] = ()  # of each chunk, followed by the row count
    task_thread_count: int = 1  # as requested; each worker limits it to what its process may use
    has_sparse_chunks: bool = False

    @property
    def largest_chunk_shape(self) -> tuple[int, int]:
        return int(np.diff(self.row_offsets).max()), self.shape[1]

    @property
    def is_sparse(self) -> bool:
        return self.has_sparse_chunks

    @property
    def stored_count(self) -> int:
        """An upper bound."""
        return math.prod(self.shape)

    @property
    def prefers_transpose(self) -> bool:
        return False

    def map_chunks(self, function: Callable[..., Any], *per_chunk_arguments: Iterable[Any]) -> list[Delayed]:
        """Return a task `function(chunk, context, *arguments)` for each chunk."""
        ranges = self.max_value, self.min_value, self.has_missing, self.max_weight
        shared = wrap_constant((function, ranges, self.weights is not None, self.task_thread_count))
        return [
            create_task(_apply_to_chunk, shared, *arguments)
            for arguments in zip(self.chunks, *per_chunk_arguments, strict=True)
        ]

    def split_rows(self, values: Any) -> list[Delayed]:
        """Split an array or a Dask array into the rows of each chunk."""
        return _split_rows(values, self.row_offsets)

    def stack_rows(self, tasks: Sequence[Delayed], column_count: int) -> da.Array:
        """Return the Dask array of one task's result for each chunk."""
        meta = np.empty((0, 0), get_factor_dtype(self.X))
        return da.concatenate(
            [
                da.from_delayed(task, (int(row_count), column_count), meta=meta)
                for task, row_count in zip(tasks, np.diff(self.row_offsets), strict=True)
            ]
        )

    def take_rows(
        self,
        indices: Array,
        transposed: bool = False,
        precision: np.dtype[Any] = FLOAT64,
        thread_count: int = 1,
    ) -> InputMatrix:
        order = np.argsort(indices)
        boundaries = np.searchsorted(indices[order], self.row_offsets[1:-1])
        local_indices = map(
            operator.sub, np.split(indices[order], boundaries), self.row_offsets[:-1], strict=True
        )
        samples = compute_all(self.map_chunks(_take_rows, local_indices))
        blocks = [sample.X for sample in samples]
        is_sparse = any(map(sp.issparse, blocks))
        X = sp.vstack(list(map(sp.csr_array, blocks)), "csr") if is_sparse else np.vstack(blocks)
        weights = None
        if self.weights is not None:
            weights = np.vstack(
                [
                    np.broadcast_to(cast(Array, sample.weights), (sample.shape[0], self.weights.shape[1]))
                    for sample in samples
                ]
            )
        fills = (
            None
            if is_sparse
            else self.axis_fills and (self.axis_fills[0][indices[order]], self.axis_fills[1])
        )
        return replace(samples[0], X=X, weights=weights, axis_fills=fills).take_rows(np.argsort(order))

    def scale_axes(
        self,
        row_scales: Array,
        column_scales: Array,
        precision: np.dtype[Any],
        transposed: bool = False,
        thread_count: int = 1,
    ) -> InputMatrix:
        tasks = self.map_chunks(partial(_scale_axes, column_scales, precision), self.split_rows(row_scales))
        return replace(self, chunks=dask.persist(*tasks, optimize_graph=False))

    def attach_fills(self, sample_fills: Array, feature_fills: Array) -> InputMatrix:
        tasks = self.map_chunks(partial(_attach_fills, feature_fills), self.split_rows(sample_fills))
        chunks = dask.persist(*tasks, optimize_graph=False)
        return replace(self, chunks=chunks, axis_fills=(sample_fills, feature_fills))

    def count_observed(self) -> tuple[Array, Array, float]:
        sample_counts, feature_counts, weight_sums = zip(
            *compute_all(self.map_chunks(_count_observed)), strict=True
        )
        return np.concatenate(sample_counts), np.sum(feature_counts, axis=0), sum(weight_sums)


def _apply_to_chunk(shared: tuple[Any, ...], chunk: InputMatrix, *arguments: Any) -> Any:
    """Give the chunk the ranges of the whole matrix, so that all chunks use one scale and one kernel."""
    function, (max_value, min_value, has_missing, max_weight), has_weights, thread_count = shared
    chunk = replace(
        chunk, max_value=max_value, min_value=min_value, has_missing=has_missing, max_weight=max_weight
    )
    chunk.weights = chunk.weights if has_weights else None
    return function(chunk, FitContext(get_thread_count(thread_count)), *arguments)


def _take_rows(chunk: InputMatrix, context: FitContext, indices: Array) -> InputMatrix:
    return chunk.take_rows(indices)


def _scale_axes(
    column_scales: Array, precision: np.dtype[Any], chunk: InputMatrix, context: FitContext, row_scales: Array
) -> InputMatrix:
    return chunk.scale_axes(row_scales, column_scales, precision)


def _attach_fills(
    feature_fills: Array, chunk: InputMatrix, context: FitContext, sample_fills: Array
) -> InputMatrix:
    return chunk if chunk.is_sparse else chunk.attach_fills(sample_fills, feature_fills)


def _count_observed(chunk: InputMatrix, context: FitContext) -> tuple[Array, Array, float]:
    return chunk.count_observed()


def _split_rows(values: Any, row_offsets: Sequence[int]) -> list[Delayed]:
    if not isinstance(values, da.Array):
        return [wrap_constant(block) for block in np.split(values, row_offsets[1:-1])]
    row_counts = tuple(np.diff(row_offsets).tolist())
    return list(values.rechunk((row_counts, -1)).to_delayed().ravel())


def _validate_chunk(X: Any, weights: Any, config: SolverConfig, row_offset: int) -> InputMatrix:
    chunk = validate_matrix(X, config, weights=weights, row_offset=row_offset)
    return replace(chunk, X=chunk.get_oriented().X)


def _summarize_chunk(chunk: InputMatrix) -> tuple[Any, ...]:
    return chunk.max_value, chunk.min_value, chunk.has_missing, chunk.max_weight, chunk.is_sparse


def split_dask_array(X: da.Array, config: SolverConfig, weights: Any, thread_count: int) -> DaskMatrix:
    """Check the shapes, and return a matrix whose chunks are validated lazily. Its ranges are not set."""
    if X.ndim != 2 or 0 in X.shape:
        raise ValueError(
            f"X must be a 2-D array with at least one row and column, but its shape is {X.shape}."
        )
    if math.isnan(sum(X.shape)):
        raise ValueError("The Dask array's chunk sizes are unknown. Call X.compute_chunk_sizes() first.")
    row_offsets = [0, *accumulate(filter(None, X.chunks[0]))]
    chunk_weights: list[Any] = [None] * (len(row_offsets) - 1)
    if weights is not None:
        check_weights_shape(weights, X.shape)
        weights = weights if isinstance(weights, da.Array) else np.asanyarray(weights)
        if len(weights) == 1:
            chunk_weights = _split_rows(weights, [0, 1]) * len(chunk_weights)
        else:
            chunk_weights = _split_rows(weights, row_offsets)
    shared_config = wrap_constant(config)
    chunks = [
        create_task(_validate_chunk, block, block_weights, shared_config, row_offset)
        for block, block_weights, row_offset in zip(
            _split_rows(X, row_offsets), chunk_weights, row_offsets, strict=False
        )
    ]
    return DaskMatrix(
        X, math.nan, weights=weights, chunks=chunks, row_offsets=row_offsets, task_thread_count=thread_count
    )


def validate_dask_array(X: da.Array, config: SolverConfig, weights: Any, thread_count: int) -> DaskMatrix:
    """Validate and persist the chunks of X. `thread_count` is that of one task."""
    matrix = split_dask_array(X, config, weights, thread_count)
    matrix.chunks = dask.persist(*matrix.chunks)
    summaries = compute_all(create_task(_summarize_chunk, chunk) for chunk in matrix.chunks)
    max_values, min_values, has_missing, max_weights, is_sparse = zip(*summaries, strict=True)
    matrix.max_value, matrix.max_weight = max(max_values), max(max_weights)
    matrix.min_value = None if None in min_values else min(min_values)
    matrix.has_missing, matrix.has_sparse_chunks = any(has_missing), all(is_sparse)
    matrix.ignores_unstored = config.missing == "unstored"
    return matrix


def transform_dask_array(
    X: da.Array,
    config: SolverConfig,
    weights: Any,
    thread_count: int,
    function: Callable[[InputMatrix, FitContext], Array],
    column_count: int,
) -> da.Array:
    """Return the lazy Dask array of `function(chunk, context)`, which treats each chunk as a whole matrix."""
    matrix, shared = (
        split_dask_array(X, config, weights, thread_count),
        wrap_constant((function, thread_count)),
    )
    tasks = [create_task(_transform_chunk, shared, chunk) for chunk in matrix.chunks]
    return matrix.stack_rows(tasks, column_count)


def _transform_chunk(shared: tuple[Any, ...], chunk: InputMatrix) -> Array:
    function, thread_count = shared
    return function(chunk, FitContext(get_thread_count(thread_count)))
