import numpy as np
import pytest
from scipy.optimize import nnls

from fastnmf import non_negative_factorization

from ..reference import compute_divergence, make_low_rank_matrix


@pytest.mark.parametrize("solver", ["auto", "cd", "mu"])
def test_fixed_dictionary_is_not_modified_and_w_is_optimal_for_it(solver):
    X, H = make_low_rank_matrix(noise=0.3), make_low_rank_matrix(3, 30, seed=1)
    expected_H = H.copy()

    W, actual_H, _ = non_negative_factorization(X, H=H, update_H=False, solver=solver)

    np.testing.assert_array_equal(H, expected_H)
    np.testing.assert_array_equal(actual_H, expected_H)
    expected_loss = sum(nnls(expected_H.T, row)[1] ** 2 for row in X) / 2
    assert compute_divergence(X, W, expected_H, 2) == pytest.approx(expected_loss, rel=0.01)
