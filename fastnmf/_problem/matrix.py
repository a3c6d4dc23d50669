"""A validated input matrix."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from .._runtime import FLOAT32, FLOAT64, get_core

type Array = NDArray[Any]
type MatrixLike = Any  # an array, or a CSR or CSC array in canonical form

_SPARSE_ENTRY_COST = 8  # in dense entries
_COUNT_BLOCK_ENTRIES = 1 << 18  # bounds temporaries
# Between 1 / limit and limit, max(X) has a reciprocal in float64, and scaled copies of X fit in float32.
_FLOAT64_RANGE_LIMIT = 1e290
_FLOAT32_RANGE_LIMIT = 1e18


class OrientedMatrix(NamedTuple):
    """X or X.T is `X * unit`, where `X` is an array or a CSR array."""

    X: MatrixLike
    unit: float = 1.0


def get_factor_dtype(X: Any) -> np.dtype[Any]:
    return FLOAT32 if X.dtype == FLOAT32 else FLOAT64


def orient_axes(vectors: tuple[Array, Array] | None, transposed: bool) -> tuple[Array, Array] | None:
    return vectors[::-1] if vectors and transposed else vectors


def _replace_values(X: MatrixLike, values: Array) -> MatrixLike:
    """Return a CSR or CSC array with other stored values, which shares the indices of X."""
    return type(X)((values, X.indices, X.indptr), shape=X.shape)


@dataclass
class InputMatrix:
    """X with its weights and their ranges. An entry is observed if it is not NaN and its weight is positive.

    Its type selects the backend. All backends on one matrix share its conversions to CSR.
    """

    X: MatrixLike
    max_value: float  # of the observed entries
    min_value: float | None = None  # of the observed entries; computed only if the loss or weights need it
    has_missing: bool = False  # X may contain NaN
    weights: Array | None = None  # broadcasts to X
    max_weight: float = 1.0
    ignores_unstored: bool = False  # X is sparse, and only its stored entries are observed
    # A dense X stands for diag(axis_scales[0]) @ X @ diag(axis_scales[1]). Only the default solver sets it.
    axis_scales: tuple[Array, Array] | None = None
    # Projections of a dense X read its unobserved entries as outer(*axis_fills) * max_value, in place of 0.
    axis_fills: tuple[Array, Array] | None = None
    _transposes: dict[np.dtype[Any], OrientedMatrix] = field(default_factory=dict, init=False, repr=False)

    @property
    def shape(self) -> tuple[int, int]:
        return self.X.shape

    @property
    def largest_chunk_shape(self) -> tuple[int, int]:
        """The shape of the most rows that one process must hold the factors of."""
        return self.X.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The dtype of the returned factors."""
        return get_factor_dtype(self.X)

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.X, np.ndarray)

    @property
    def is_weighted(self) -> bool:
        return self.has_missing or self.ignores_unstored or self.weights is not None

    @property
    def stored_count(self) -> int:
        return self.X.nnz if self.is_sparse else self.X.size

    @property
    def product_cost(self) -> int:
        """The cost of a product with one vector, in multiply-adds of a dense X."""
        return min(math.prod(self.shape), _SPARSE_ENTRY_COST * self.stored_count)

    @property
    def prefers_transpose(self) -> bool:
        """Whether iterations are faster on X.T: the column factor should be the smaller one."""
        row_count, column_count = self.X.shape
        return row_count < column_count

    @property
    def is_csc(self) -> bool:
        return getattr(self.X, "format", None) == "csc"

    @property
    def prefers_transpose_for_one_pass(self) -> bool:
        """Whether a single pass is faster on X.T. It is not worth converting a sparse X for."""
        return self.is_csc if self.is_sparse else self.prefers_transpose

    def get_oriented(
        self, transposed: bool = False, precision: np.dtype[Any] = FLOAT64, thread_count: int = 1
    ) -> OrientedMatrix:
        """Return X or X.T, as CSR if it is sparse.

        Where that needs a copy, it is made once, for computations in `precision`. Only a copy of wider values
        in float32 has a `unit` other than 1.
        """
        if not self.is_sparse or transposed == self.is_csc:
            return OrientedMatrix(self.X.T if transposed else self.X)
        if self.X.dtype == FLOAT32:
            precision = FLOAT32
        elif not 1 / _FLOAT64_RANGE_LIMIT < self.max_value < _FLOAT64_RANGE_LIMIT:
            precision = FLOAT64
        if precision not in self._transposes:
            core, stored = get_core(precision), self.get_oriented(not transposed).X
            unit = 1.0 if precision == self.dtype else self.max_value
            values, indices, indptr = core.transpose_csr(core.Matrix(stored, 1 / unit), thread_count)
            indptr = indptr.astype(sp.get_index_dtype(maxval=len(values)))
            self._transposes[precision] = OrientedMatrix(
                sp.csr_array((values, indices, indptr), stored.shape[::-1]), unit
            )
        return self._transposes[precision]

    def get_oriented_weights(self, transposed: bool = False) -> Array | None:
        return self.weights.T if transposed and self.weights is not None else self.weights

    def slice_rows(self, rows: slice) -> InputMatrix:
        """Return a view of consecutive rows of an unweighted X, with the `max_value` of all of X."""
        X = self.get_oriented().X
        if not self.is_sparse:
            return InputMatrix(X[rows], self.max_value)
        # SciPy's slicing would copy.
        indptr = X.indptr[rows.start : rows.stop + 1]
        entries = slice(indptr[0], indptr[-1])
        view = sp.csr_array((len(indptr) - 1, X.shape[1]), dtype=X.dtype)
        view.data, view.indices, view.indptr = X.data[entries], X.indices[entries], indptr - indptr[0]
        return InputMatrix(view, self.max_value)

    def take_rows(
        self,
        indices: Array,
        transposed: bool = False,
        precision: np.dtype[Any] = FLOAT64,
        thread_count: int = 1,
    ) -> InputMatrix:
        """Return an in-memory copy of rows of X or X.T, with their weights and the ranges of all of X.

        The values may be rounded to `precision`.
        """
        oriented, unit = self.get_oriented(transposed, precision, thread_count)
        X: MatrixLike
        if self.is_sparse or oriented.strides[1] == oriented.itemsize:
            X = oriented[indices]
        else:
            X = get_core(FLOAT64).gather_rows(oriented, indices, thread_count)
        if unit != 1:
            X = _replace_values(X, np.multiply(X.data, np.float64(unit)))
        weights = self.get_oriented_weights(transposed)
        if weights is not None and len(weights) > 1:
            weights = weights[indices]
        if axis_scales := orient_axes(self.axis_scales, transposed):
            row_scales, column_scales = axis_scales
            X = X.astype(self.dtype, copy=False)
            X *= row_scales[indices, None]
            X *= column_scales
            X[row_scales[indices] == 0] = X[:, column_scales == 0] = 0  # they may have been NaN
        fills = orient_axes(self.axis_fills, transposed)
        return replace(
            self, X=X, weights=weights, axis_scales=None, axis_fills=fills and (fills[0][indices], fills[1])
        )

    def multiply_rows(self, multipliers: Array, divisor: float, dtype: np.dtype[Any]) -> InputMatrix:
        """Return an in-memory CSR or dense X in `dtype`, with row i times multipliers[i] / divisor.

        A sparse X becomes dense, which iterates faster, where that is no larger than its float64 CSR form.
        """
        with np.errstate(over="ignore"):  # an entry of weight 0 may have any value
            if not self.is_sparse:
                X = np.divide(self.X, self.dtype.type(divisor), out=np.empty(self.shape, dtype))
                return replace(self, X=np.multiply(X, multipliers[:, None].astype(dtype), out=X))
            values = self.X.data / np.float64(divisor) * np.repeat(multipliers, np.diff(self.X.indptr))
            X = _replace_values(self.X, values.astype(dtype))
        is_dense_smaller = math.prod(X.shape) * X.data.itemsize <= values.nbytes + X.indices.nbytes
        return replace(self, X=X.toarray() if is_dense_smaller and not self.is_weighted else X)

    def scale_axes(
        self,
        row_scales: Array,
        column_scales: Array,
        precision: np.dtype[Any],
        transposed: bool = False,
        thread_count: int = 1,
    ) -> InputMatrix:
        """Return the matrix whose orientation is diag(row_scales) @ oriented X @ diag(column_scales).

        A dense X is not copied. The ranges stay those of X, so the scales should be near or below 1.
        """
        if self.is_sparse:
            X, unit = self.get_oriented(transposed, precision, thread_count)
            is_moderate = 1 / _FLOAT32_RANGE_LIMIT < self.max_value < _FLOAT32_RANGE_LIMIT
            core = get_core(precision if is_moderate else FLOAT64)
            X = _replace_values(
                X, core.scale_csr(core.Matrix(X, unit), row_scales, column_scales, thread_count)
            )
            return replace(self, X=X.T if transposed else X)
        sample_scales, feature_scales = (
            (column_scales, row_scales) if transposed else (row_scales, column_scales)
        )
        if self.axis_scales:
            sample_scales, feature_scales = (
                sample_scales * self.axis_scales[0],
                feature_scales * self.axis_scales[1],
            )
        return replace(self, axis_scales=(sample_scales, feature_scales))

    def attach_fills(self, sample_fills: Array, feature_fills: Array) -> InputMatrix:
        """Return a dense X with `axis_fills`."""
        return replace(self, axis_fills=(sample_fills, feature_fills))

    def fill_unobserved(self) -> InputMatrix:
        """Return an unweighted copy of an in-memory X, with zeros or fills for its unobserved entries."""
        if not self.is_weighted:
            return self
        fills = np.outer(*self.axis_fills) * np.float64(self.max_value) if self.axis_fills else 0
        values = np.where(self._find_observed(), self.X.data if self.is_sparse else self.X, fills)
        return InputMatrix(_replace_values(self.X, values) if self.is_sparse else values, self.max_value)

    def count_observed(self) -> tuple[Array, Array, float]:
        """Count the observed entries of each sample and feature, and sum their weights / max_weight."""
        if self.ignores_unstored:
            weights = _replace_values(self.X, self._find_observed() * self._get_entry_weights())
            counts = weights > 0
            return counts.sum(axis=1), counts.sum(axis=0), float(weights.sum()) / self.max_weight
        sample_counts, feature_counts, weight_sum = [], np.zeros(self.shape[1], np.int64), 0.0
        block_rows = max(1, _COUNT_BLOCK_ENTRIES // self.shape[1])
        for start in range(0, self.shape[0], block_rows):
            block = self.take_rows(np.arange(start, min(start + block_rows, self.shape[0])))
            block = replace(block, X=block.X.toarray()) if self.is_sparse else block
            is_observed = block._find_observed()
            sample_counts.append(np.count_nonzero(is_observed, axis=1))
            feature_counts += np.count_nonzero(is_observed, axis=0)
            weight_sum += float(block._get_entry_weights().sum(where=is_observed, dtype=np.float64))
        return np.concatenate(sample_counts), feature_counts, weight_sum / self.max_weight

    def _get_entry_weights(self) -> Array:
        """Return the weight of each entry of a dense X, or of each stored entry of a sparse X."""
        if self.weights is None:
            return np.broadcast_to(1.0, self.X.data.shape if self.is_sparse else self.shape)
        weights = np.broadcast_to(self.weights, self.shape)
        return weights[self.X.tocoo(copy=False).coords] if self.is_sparse else weights

    def _find_observed(self) -> Array:
        is_observed = ~np.isnan(self.X.data if self.is_sparse else self.X)
        return is_observed if self.weights is None else is_observed & (self._get_entry_weights() > 0)

    def compute_mean(self) -> Any:
        """Return the mean entry of an unweighted X, as a scalar of `dtype`."""
        values = self.X.data if self.is_sparse else self.X
        return self.dtype.type(values.sum(dtype=np.float64) / (self.shape[0] * self.shape[1]))
