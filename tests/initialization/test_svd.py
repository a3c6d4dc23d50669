import numpy as np
import pytest

from fastnmf._backends import create_projector
from fastnmf._initialization.svd import compute_truncated_svd
from fastnmf._problem.config import FitContext
from fastnmf._problem.matrix import InputMatrix

from ..reference import assert_close, make_low_rank_matrix


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("noise", [0, 0.05], ids=["rank deficient", "full rank"])
def test_truncated_svd_matches_lapack(noise, transposed):
    X = make_low_rank_matrix(200, 50, 4, noise)
    A = (X.T if transposed else X) / X.max()
    projector = create_projector(InputMatrix(X, X.max()), 8, X.dtype, transposed, FitContext())
    svd = compute_truncated_svd(projector, np.random.default_rng(0).normal(size=(A.shape[1], 8)), 4, 4)

    U, singular_values, Vt = np.linalg.svd(A, full_matrices=False)
    actual = projector.compute_left_vectors(svd.rotation) * svd.singular_values @ svd.right_vectors.T
    assert_close(actual, U[:, :4] * singular_values[:4] @ Vt[:4], 1e-6)
    assert_close(svd.singular_values, singular_values[:4], 1e-9)
