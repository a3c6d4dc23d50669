"""Column factors that the default solver starts from, all derived from one truncated SVD.

The SVD finds the subspace that the components span. The candidates choose a non-negative basis of it in ways
that suit different data: sparse components (varimax), pure features or pure samples (successive projection),
and disjoint blocks (NNDSVD).
"""

import math
from typing import NamedTuple

import numpy as np

from .._backends import Backend, Layout, Projector, create_backend, create_projector
from .._problem.config import Problem, SolverConfig
from .._problem.loss import FROBENIUS
from .._problem.matrix import Array, InputMatrix
from .._runtime import get_core, limit_blas_threads
from .surrogate import Surrogate
from .svd import TruncatedSvd, compute_truncated_svd

MAX_SEPARABLE_ERROR = 0.1  # relative error of the SVD above which successive projection is far from exact
_MIN_OVERSAMPLING = 4
_SKETCH_SIZE_MULTIPLE = 8  # the sparse pass pads to whole vectors anyway
_PASS_COUNT = 2  # the iterations that follow refine the subspace as further passes would
_MAX_COLUMNS_PER_SKETCH_COLUMN = 2  # up to here, one pass that gives X.T @ X is faster than sketching
# The varimax criterion is dominated by the rows of largest norm, so the rotation is computed from these.
_MIN_VARIMAX_ROWS = 512
_VARIMAX_ROWS_PER_COMPONENT = 16
# Successive projection needs the points on a simplex, so each is divided by its leading coordinate. This
# fraction of the mean coordinate is added to the divisor, or it would select the smallest, noisiest points.
_NORMALIZATION_OFFSET = 0.1
_NNLS_MAX_ITER = 10
_NNLS_TOL = 1e-3


class Sketch(NamedTuple):
    projector: Projector
    svd: TruncatedSvd  # of the requested rank
    oversampled_svd: TruncatedSvd
    pure_row_factor: Array | None = (
        None  # of all rows, if the sketch is that of a sample, which may miss them
    )


def compute_sketch(
    surrogate: Surrogate, rank: int, generator: np.random.Generator, basis: Array | None = None
) -> Sketch:
    """Return the leading singular triplets of the surrogate's matrix.

    `basis` is an estimate of the right singular vectors, such as that of other rows.
    """
    backend, matrix = surrogate.backend, surrogate.filled_matrix
    layout, context = backend.layout, backend.context
    column_count, pass_count = backend.shape[1], _PASS_COUNT
    sketch_size = math.ceil((rank + _MIN_OVERSAMPLING) / _SKETCH_SIZE_MULTIPLE) * _SKETCH_SIZE_MULTIPLE
    if column_count <= _MAX_COLUMNS_PER_SKETCH_COLUMN * sketch_size:
        basis, pass_count = np.eye(column_count), 1
    elif basis is None:
        basis = generator.random((column_count, sketch_size), np.float32) - np.float32(0.5)
    projector = create_projector(matrix, basis.shape[1], layout.precision, layout.transposed, context)
    svd = compute_truncated_svd(
        projector, basis, pass_count, min(sketch_size, column_count), context.thread_count
    )
    return Sketch(projector, TruncatedSvd(*(values[..., :rank] for values in svd)), svd)


def compute_varimax_factor(backend: Backend, sketch: Sketch) -> Array:
    """Rotate the right singular vectors to be sparse, and keep the dominant sign of each."""
    vectors = selected = sketch.svd.right_vectors
    row_count = max(_MIN_VARIMAX_ROWS, _VARIMAX_ROWS_PER_COMPONENT * vectors.shape[1])
    if len(vectors) > row_count:
        selected = vectors[np.argpartition(np.einsum("ij,ij->i", vectors, vectors), -row_count)[-row_count:]]
    rotation = get_core(backend.layout.precision).compute_varimax_rotation(selected)
    with limit_blas_threads():
        rotated = selected @ rotation
        rotated = vectors @ (rotation * np.copysign(1, (rotated * rotated * rotated).sum(axis=0)))
    return np.maximum(rotated, 0, out=rotated)


def compute_pure_column_factor(backend: Backend, sketch: Sketch) -> Array:
    """Take the most extreme columns as the row factor, and fit all columns to them in the SVD's subspace."""
    precision = backend.layout.precision
    points = sketch.svd.right_vectors * (sketch.svd.singular_values / (sketch.svd.singular_values[0] or 1))
    vertices = points[_select_vertices(points, precision)]
    problem = Problem(InputMatrix(points, 1.0), SolverConfig(FROBENIUS), len(vertices))
    least_squares = create_backend(problem, Layout(precision), backend.context)
    least_squares.set_column_factor(vertices.T)
    least_squares.solve_rows(_NNLS_MAX_ITER, _NNLS_TOL)
    return least_squares.get_row_factor()


def compute_pure_row_factor(backend: Backend, sketch: Sketch) -> Array:
    """Take the most extreme rows, denoised by the SVD, as the components."""
    if sketch.pure_row_factor is not None:
        return sketch.pure_row_factor
    svd = sketch.svd
    points = sketch.projector.compute_left_vectors(svd.rotation * svd.singular_values)
    vertices = points[_select_vertices(points, backend.layout.precision)]
    with limit_blas_threads():
        return np.maximum(svd.right_vectors @ vertices.T, 0)


def _select_vertices(points: Array, precision: np.dtype) -> Array:
    norms = np.abs(points[:, :1])
    norms += _NORMALIZATION_OFFSET * norms.mean() or 1
    return get_core(precision).select_extreme_points(points / norms, points.shape[1])
