"""A truncated SVD by subspace iteration (Halko, Martinsson and Tropp, 2011). Each pass reads X once."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from .._backends import Projector
from .._problem.matrix import Array
from .._runtime import FLOAT64, get_core, limit_blas_threads

if TYPE_CHECKING:
    from .._runtime import Factor

# Cholesky QR loses orthogonality with the squared condition number. A pivot below this fraction of its
# column's squared norm falls back to Householder QR.
_MIN_RELATIVE_PIVOT = 1e-8


class TruncatedSvd(NamedTuple):
    rotation: Array  # (sketch_size, rank): the left vectors are Y @ rotation, for the projector's last Y
    singular_values: Array
    right_vectors: Array  # (column_count, rank), in the projector's precision


def _pack_vectors(vectors: Array, thread_count: int) -> Factor:
    """Return a float64 copy for products, which run on the core's threads instead of the BLAS's."""
    packed = get_core(FLOAT64).Factor(*vectors.shape, thread_count=thread_count)
    packed.set_values(vectors)
    return packed


def _orthonormalize(vectors: Array, thread_count: int) -> Array:
    """Return the Q of a QR decomposition."""
    packed = _pack_vectors(vectors, thread_count)
    gram = packed.compute_gram()
    upper, info = dpotrf(gram)
    if info or not (upper.diagonal() ** 2 > _MIN_RELATIVE_PIVOT * gram.diagonal()).all():
        return np.linalg.qr(packed.get_values()).Q
    return packed.multiply(dtrtri(upper)[0]).get_values(vectors.dtype)


def compute_truncated_svd(
    projector: Projector, basis: Array, pass_count: int, rank: int, thread_count: int = 1
) -> TruncatedSvd:
    """Return the leading singular triplets of the projector's matrix A, starting from Y = A @ basis."""
    with limit_blas_threads():
        back_projection, gram = projector.project(basis)
        for _ in range(pass_count - 1):
            back_projection, gram = projector.project(_orthonormalize(back_projection, thread_count))
        # Q = Y @ whitening is orthonormal, so the SVD of A.T @ Q gives that of A. The columns of Y are
        # normalized first, or its Gram matrix would lose the small singular values.
        norms = np.sqrt(gram.diagonal(), dtype=np.float64)
        norms[norms == 0] = 1
        eigenvalues, eigenvectors = np.linalg.eigh(gram / np.outer(norms, norms))
        rounding_error = len(gram) * np.finfo(gram.dtype).eps
        whitening = eigenvectors / np.sqrt(np.maximum(eigenvalues, rounding_error)) / norms[:, None]
        whitened = _pack_vectors(back_projection, thread_count).multiply(whitening)
        leading = np.linalg.eigh(whitened.compute_gram()).eigenvectors[:, : -rank - 1 : -1]
        rotation = whitening @ leading
    scaled_vectors = whitened.multiply(leading)
    singular_values = np.sqrt(scaled_vectors.compute_moments()[1])
    inverse_values = 1 / np.where(singular_values > 0, singular_values, 1)
    return TruncatedSvd(rotation, singular_values, scaled_vectors.get_values(gram.dtype, inverse_values))
