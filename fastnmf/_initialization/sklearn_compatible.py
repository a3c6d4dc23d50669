"""The initial W and H that scikit-learn computes from the same `random_state`."""

import math

import numpy as np
from sklearn import config_context
from sklearn.utils import check_random_state
from sklearn.utils.extmath import randomized_svd

from .._backends import create_projector
from .._problem.config import FitContext, Problem
from .._problem.matrix import Array, InputMatrix
from .nndsvd import compute_sklearn_nndsvd
from .random import draw_sklearn_factors, resolve_init
from .svd import compute_truncated_svd

_OVERSAMPLING = 10  # randomized_svd's default
_MAX_TIED_ENTRIES = 10_000  # up to this size X may be constructed by hand, with tied singular values
_MAX_SKLEARN_SKETCH_ENTRIES = 20_000_000  # beyond this, one step of scikit-learn's SVD delays Ctrl-C


def compute_sklearn_factors(
    problem: Problem, context: FitContext, *, allow_approximate_svd: bool = False, data_scale: float = 1.0
) -> tuple[Array, Array]:
    """Return W and H. With `allow_approximate_svd`, a few float32 entries may differ from scikit-learn's.

    They are the factors of X / data_scale, each multiplied by sqrt(data_scale).
    """
    matrix, rank = problem.matrix, problem.rank
    init = resolve_init(problem.config.init, rank, matrix.shape) or "nndsvda"
    if init == "random":  # equivariant under scaling
        return draw_sklearn_factors(matrix, rank, context.random_state)
    # NNDSVD fills the entries below a threshold, which amplifies the rounding of float32 and the choice among
    # tied singular values. There only scikit-learn's own SVD reproduces its initialization.
    is_sensitive = math.prod(matrix.shape) <= _MAX_TIED_ENTRIES or (
        matrix.dtype == np.float32
        and not allow_approximate_svd
        and sum(matrix.shape) * (rank + _OVERSAMPLING) <= _MAX_SKLEARN_SKETCH_ENTRIES
    )
    if is_sensitive and data_scale == 1:
        svd = _compute_sklearn_svd(matrix, rank, context)
    else:
        svd = _compute_equivalent_svd(matrix, rank, data_scale, context)
    W, H = compute_sklearn_nndsvd(matrix, svd, init, context.random_state, data_scale)
    W *= math.sqrt(data_scale)
    H *= math.sqrt(data_scale)
    return W, H


def _compute_sklearn_svd(matrix: InputMatrix, rank: int, context: FitContext) -> tuple[Array, Array, Array]:
    with config_context(assume_finite=True):
        X = matrix.X.astype(matrix.dtype, copy=False)
        U, singular_values, Vt = randomized_svd(X, rank, random_state=context.random_state)
    return U, singular_values, Vt.T


def _compute_equivalent_svd(
    matrix: InputMatrix, rank: int, data_scale: float, context: FitContext
) -> tuple[Array, Array, Array]:
    """Return the SVD of X / data_scale, in the subspace that `randomized_svd` finds from the same seed."""
    short_side, transposed = min(matrix.shape), matrix.prefers_transpose
    random_state = check_random_state(context.random_state)
    basis = random_state.normal(size=(short_side, rank + _OVERSAMPLING))[:, :short_side]
    projector = create_projector(matrix, basis.shape[1], matrix.dtype, transposed, context)
    pass_count = 8 if rank < 0.1 * short_side else 5  # randomized_svd's n_iter="auto", plus one
    svd = compute_truncated_svd(projector, basis, pass_count, rank, context.thread_count)
    left, right = projector.compute_left_vectors(svd.rotation), svd.right_vectors.astype(matrix.dtype)
    singular_values = svd.singular_values * (matrix.max_value / data_scale)
    return (right, singular_values, left) if transposed else (left, singular_values, right)
