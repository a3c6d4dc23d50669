"""Every target against the NumPy reference implementations."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import nnls

from fastnmf import NMF, activation_features, non_negative_factorization

from .. import reference
from ..reference import (
    KL,
    LOSSES,
    assert_close,
    compute_divergence,
    make_count_matrix,
    make_initial_factors,
    make_low_rank_matrix,
)

pytestmark = pytest.mark.usefixtures("target")
TOLERANCES = {np.float32: 2e-4, np.float64: 1e-10}
RULES = [("cd", 2), ("mu", 2), ("mu", 1), ("mu", 0), ("mu", 0.5), ("mu", 1.5), ("mu", 3), ("mu", -1)]
# Rows, columns, rank: around the sizes of a vector, a tile, a panel and a block, and rank above the shape.
SHAPES = [(1, 1, 1), (5, 3, 7), (63, 17, 1), (65, 64, 6), (130, 67, 13), (19, 300, 17), (531, 129, 35)]


def check_iterates(X, rank, solver, beta, *, alpha=0.0, weights=None):
    dtype, (W, H) = X.dtype.type, make_initial_factors(X.shape, rank, X.dtype)
    model = NMF(init="custom", solver=solver, beta_loss=beta, tol=0, max_iter=2, alpha_W=alpha, l1_ratio=0.3)
    actual = model.fit_transform(X, W=W, H=H, weights=weights)
    weights = 1.0 if weights is None else weights
    W, H = reference.run_reference_solver(X, W, H, solver, beta, 2, alpha, 0.3, weights)
    assert actual.dtype == model.components_.dtype == dtype
    assert_close(actual @ model.components_, W @ H, TOLERANCES[dtype])
    data_norm = (weights * reference.to_dense(X) ** beta).sum()
    expected = compute_divergence(X, actual, model.components_, beta, weights)
    assert model.reconstruction_err_**2 / 2 == pytest.approx(
        expected, abs=TOLERANCES[dtype] * (data_norm + expected)
    )


def make_positive_matrix(rows, columns, dtype):
    return (make_low_rank_matrix(rows, columns, noise=0.3) + 0.1).astype(dtype)


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize(("solver", "beta"), RULES)
def test_dense_updates_match_reference(solver, beta, dtype):
    for rows, columns, rank in SHAPES:
        check_iterates(make_positive_matrix(rows, columns, dtype), rank, solver, beta)
        check_iterates(
            np.asfortranarray(make_positive_matrix(rows, columns, dtype)), rank, solver, beta, alpha=0.01
        )


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize(("solver", "beta"), [("cd", 2), ("mu", 2), ("mu", 1), ("mu", 1.5)])
def test_sparse_updates_match_reference(solver, beta, dtype):
    for rank in (1, 5, 17, 33, 49, 83):
        check_iterates(make_count_matrix(131, 70).astype(dtype), rank, solver, beta)
        check_iterates(
            make_count_matrix(70, 131, density=0.5).astype(dtype).tocsc(), rank, solver, beta, alpha=0.01
        )


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("beta", [2, 1, 0])
@pytest.mark.parametrize("shape", [(70, 131), (70, 1), (1, 131)])
def test_weighted_updates_match_reference(shape, beta, dtype):
    weights = np.random.default_rng(0).uniform(0.1, 3, shape)
    check_iterates(make_positive_matrix(70, 131, dtype), 5, "mu", beta, alpha=0.01, weights=weights)


@given(
    st.integers(1, 150), st.integers(1, 150), st.integers(1, 40), st.sampled_from(RULES[:4]), st.booleans()
)
def test_any_shape_matches_reference(rows, columns, rank, rule, sparse):
    X = (
        make_count_matrix(rows, columns)
        if sparse and rule[1]
        else make_positive_matrix(rows, columns, np.float64)
    )
    check_iterates(X, rank, *rule, alpha=1e-3)


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_frobenius_activations_match_nnls(container, dtype):
    X, H = make_positive_matrix(150, 37, dtype), make_low_rank_matrix(9, 37, 20, seed=2).astype(dtype)
    W = non_negative_factorization(container(X), H=H, update_H=False, tol=1e-6)[0]
    expected = np.array([nnls(H.T.astype(float), row)[0] for row in X.astype(float)])
    assert compute_divergence(X, W, H, 2) == pytest.approx(compute_divergence(X, expected, H, 2), rel=1e-4)


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("beta", [1, 0, 1.5])
def test_activations_match_converged_multiplicative_updates(beta, dtype):
    X, H = make_positive_matrix(70, 37, dtype), (make_low_rank_matrix(5, 37, 20, seed=2) ** 3).astype(dtype)
    W, expected = non_negative_factorization(X, H=H, update_H=False, beta_loss=beta)[0], np.ones((70, 5))
    for _ in range(1000):
        expected = reference.apply_multiplicative_update(X, expected, H.astype(float), beta, 0, 0, 1)
    assert compute_divergence(X, W, H, beta) == pytest.approx(
        compute_divergence(X, expected, H, beta), rel=1e-3
    )


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("beta", [2, 1, 0, 1.5])
@pytest.mark.parametrize(("columns", "rank"), [(70, 5), (257, 37), (9000, 3)])
def test_single_row_matches_same_row_in_batch(columns, rank, beta, dtype):
    X, H = make_positive_matrix(40, columns, dtype), make_low_rank_matrix(rank, columns, 50, seed=2) ** 3
    X[0, 0] = X.max()  # the same scale for both calls, since a power such as y^0.5 rounds by its scale
    single, batch = (
        non_negative_factorization(rows, H=H, update_H=False, beta_loss=beta)[0] for rows in (X[:1], X)
    )
    np.testing.assert_array_equal(single, batch[:1])


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("shape", [(60, 30), (3000, 70), (70, 3000)])
def test_default_solver_recovers_exact_product(shape, loss):
    X = make_low_rank_matrix(*shape)
    model = NMF(4, beta_loss=loss, random_state=0)
    assert reference.compute_relative_error(X, model.fit_transform(X), model.components_) < 0.02


def test_activation_features_are_normalized_norms_over_time():
    H, lengths = make_low_rank_matrix(6, 20, 30) ** 2, [1, 63, 64, 130]
    sequences = [make_low_rank_matrix(length, 20, seed=length) for length in lengths]
    for actual, X in zip(activation_features(sequences, H), sequences, strict=True):
        norms = np.linalg.norm(non_negative_factorization(X, H=H, update_H=False, beta_loss=KL)[0], axis=0)
        assert_close(actual, norms / norms.sum(), 1e-6)
