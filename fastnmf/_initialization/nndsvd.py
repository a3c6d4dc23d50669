"""Non-negative double SVD (Boutsidis and Gallopoulos, 2008): each singular pair keeps its dominant sign."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from .._backends import Backend, compute_signed_squares
from .._problem.matrix import Array, InputMatrix
from .candidates import Sketch

_FILL_FRACTION = 0.1  # of the leading component, which "nndsvda" and "nndsvdar" add to each component
_SKLEARN_ZERO_THRESHOLD = 1e-6


def _select_dominant_signs(left_squares: Array, right_squares: Array) -> Array:
    """Return, for each singular pair, the sign whose half has the larger outer product."""
    positive, negative = left_squares * right_squares
    return np.where(positive > negative, 1, -1).astype(np.int8)


def compute_nndsvd_column_factor(
    backend: Backend, sketch: Sketch, init: str | None, generator: np.random.Generator
) -> Array:
    """The row factor is solved for the result, so only the signs of the left vectors are needed."""
    projector, svd = sketch.projector, sketch.svd
    signs = _select_dominant_signs(
        projector.compute_signed_squares(svd.rotation), compute_signed_squares(svd.right_vectors)
    )
    factor = np.maximum(svd.right_vectors * signs, 0)
    if init == "nndsvdar":
        factor += generator.uniform(0, _FILL_FRACTION, factor.shape) * factor[:, :1]
    elif init == "nndsvda":
        factor += _FILL_FRACTION * factor[:, :1]
    return factor


def compute_sklearn_nndsvd(
    matrix: InputMatrix, svd: tuple[Array, Array, Array], init: str, random_state: Any, data_scale: float
) -> tuple[Array, Array]:
    """Return scikit-learn's W and H for X / data_scale. Its `svd`, (U, values, V), is overwritten."""
    (W, singular_values, Ht), dtype = svd, matrix.dtype
    signs = _select_dominant_signs(compute_signed_squares(W), compute_signed_squares(Ht)).astype(dtype)
    for vectors in (W, Ht):
        leading_vector = np.abs(vectors[:, 0])
        np.maximum(np.multiply(vectors, signs, out=vectors), 0, out=vectors)
        vectors[:, 0] = leading_vector
    left_norms, right_norms = (np.sqrt(np.einsum("ij,ij->j", vectors, vectors)) for vectors in (W, Ht))
    for vectors, norms, other_norms in ((W, left_norms, right_norms), (Ht, right_norms, left_norms)):
        vectors *= np.sqrt(singular_values * other_norms / np.where(norms > 0, norms, 1)).astype(dtype)
    mean = dtype.type(float(matrix.compute_mean()) / data_scale)
    if init != "nndsvdar":
        fill = mean if init == "nndsvda" else dtype.type(0)
        W, Ht = (np.where(vectors < _SKLEARN_ZERO_THRESHOLD, fill, vectors) for vectors in (W, Ht))
        return W, Ht.T
    random_state = check_random_state(random_state)
    for factor in (W, Ht.T):
        is_zero = factor < _SKLEARN_ZERO_THRESHOLD
        factor[is_zero] = np.abs(mean * random_state.standard_normal(np.count_nonzero(is_zero)) / 100)
    return W, Ht.T
