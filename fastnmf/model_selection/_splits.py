"""Splits of a matrix into training and test data. A sparse matrix stays sparse."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from .._problem.matrix import Array, InputMatrix

_MAX_HOLDOUT_PER_STORED_ENTRY = 1  # of a sparse X; a fit's cost grows with the entries that it imputes
_MAX_EXACT_COUNT = 2**53
_BLOCK_ENTRIES = 1 << 20  # bounds temporaries and the latency of Ctrl-C


class EntrySample(NamedTuple):
    """Entries to evaluate a fit on, in row-major order."""

    rows: Array
    columns: Array
    values: Array
    weights: Array | float = 1.0


class Split(NamedTuple):
    """A training matrix, and two identically distributed samples: one that it includes, and one held out."""

    matrix: InputMatrix
    train: EntrySample
    test: EntrySample
    # After thinning or dropout, the samples estimate W H times this, and omit their zeros.
    thinning_ratio: float | None = None


def has_counts(matrix: InputMatrix) -> bool:
    """Return whether every entry is an observed, unweighted integer."""
    if matrix.is_weighted or not 0 < matrix.max_value < _MAX_EXACT_COUNT:
        return False
    values = matrix.X.data if matrix.is_sparse else matrix.X
    blocks = np.array_split(values, 1 + values.size // _BLOCK_ENTRIES)
    return all(np.array_equal(block, np.rint(block)) for block in blocks)


def thin_counts(matrix: InputMatrix, test_fraction: float, generator: np.random.Generator) -> Split:
    """Assign each count to the test data with probability `test_fraction`.

    The two parts of a Poisson count are independent (Neufeld et al., 2024).
    """
    return _split_values(matrix, test_fraction, partial(_draw_binomial, generator=generator))


def drop_entries(matrix: InputMatrix, test_fraction: float, generator: np.random.Generator) -> Split:
    """Move each nonzero entry to the test data with probability `test_fraction`, leaving a zero.

    The covariance of the two parts is proportional to -mean^2, which is negligible beside their variance
    where most entries are zero. It can only lower the selected rank.
    """
    return _split_values(
        matrix,
        test_fraction,
        lambda values, probability: values * (generator.random(len(values)) < probability),
    )


def _split_values(
    matrix: InputMatrix, test_fraction: float, draw_part: Callable[[Array, float], Array]
) -> Split:
    X = sp.csr_array(matrix.get_oriented().X, dtype=matrix.dtype)
    ratio = test_fraction / (1 - test_fraction)
    test_values = draw_part(X.data, test_fraction)
    train_values = X.data - test_values
    rows = np.repeat(np.arange(X.shape[0], dtype=X.indices.dtype), np.diff(X.indptr))

    def create_sample(values: Array) -> EntrySample:
        indices = np.flatnonzero(values)
        return EntrySample(rows[indices], X.indices[indices], values[indices])

    train_X = sp.csr_array((train_values, X.indices, X.indptr), X.shape, copy=True)
    train_X.eliminate_zeros()
    train_matrix = InputMatrix(
        train_X if matrix.is_sparse else train_X.toarray(), float(train_values.max(initial=0))
    )
    train_sample = create_sample(draw_part(train_values, ratio))
    return Split(train_matrix, train_sample, create_sample(test_values), ratio)


def _draw_binomial(counts: Array, probability: float, generator: np.random.Generator) -> Array:
    blocks = np.array_split(counts, 1 + len(counts) // _BLOCK_ENTRIES)
    return np.concatenate(
        [generator.binomial(block.astype(np.int64), probability).astype(counts.dtype) for block in blocks]
    )


def hold_out_entries(matrix: InputMatrix, test_fraction: float, generator: np.random.Generator) -> Split:
    """Replace a uniform sample of the entries, zeros included, by NaN."""
    X, (_, column_count) = matrix.get_oriented().X, matrix.shape
    population = X.nnz if matrix.ignores_unstored else math.prod(matrix.shape)
    test_count = min(
        math.ceil(test_fraction * population), _MAX_HOLDOUT_PER_STORED_ENTRY * matrix.stored_count
    )
    indices = _draw_indices(population, 2 * test_count, generator)
    is_test = generator.permutation(len(indices)) % 2 == 0
    if matrix.ignores_unstored:
        rows, columns = np.searchsorted(X.indptr, indices, side="right") - 1, X.indices[indices]
    else:
        rows, columns = np.divmod(indices, column_count)
    train, test = (_read_entries(matrix, rows[mask], columns[mask]) for mask in (~is_test, is_test))
    if matrix.ignores_unstored:
        X = X.astype(matrix.dtype)
        X.data[indices[is_test]] = np.nan
    elif matrix.is_sparse:
        X = X + sp.csr_array((np.full(len(test.rows), np.nan, matrix.dtype), test[:2]), X.shape)
    else:
        X = np.array(X, matrix.dtype)
        X[test.rows, test.columns] = np.nan
    return Split(replace(matrix, X=X, has_missing=True), train, test)


def _draw_indices(population: int, count: int, generator: np.random.Generator) -> Array:
    """Return about `count` ascending indices, each included independently, in O(count) memory."""
    if count >= population:
        return np.arange(population)
    if not count:
        return np.arange(0)
    gap_count = count + 6 * math.isqrt(count) + 6  # six standard deviations more than expected
    indices = np.cumsum(generator.geometric(count / population, gap_count)) - 1
    return indices[: np.searchsorted(indices, population)]


def _read_entries(matrix: InputMatrix, rows: Array, columns: Array) -> EntrySample:
    """Return the observed ones among these entries."""
    if not len(rows):
        return EntrySample(rows, columns, np.empty(0))
    values = matrix.get_oriented().X[rows, columns].astype(np.float64)
    is_observed, weights = ~np.isnan(values), 1.0
    if matrix.weights is not None:
        entry_weights = np.broadcast_to(matrix.weights, matrix.shape)[rows, columns]
        is_observed &= entry_weights > 0
        weights = entry_weights[is_observed]
    return EntrySample(rows[is_observed], columns[is_observed], values[is_observed], weights)
