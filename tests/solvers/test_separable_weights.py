"""Row and feature weights, which the default solver turns into scales of X."""

import numpy as np
import pytest
import scipy.sparse as sp

from fastnmf import NMF

from ..reference import LOSSES, assert_close, compute_divergence, make_initial_factors, make_low_rank_matrix

X = make_low_rank_matrix(90, 40, 6, noise=0.3)
ROW_WEIGHTS = np.geomspace(0.01, 30, 90)[:, None]
FEATURE_WEIGHTS = np.geomspace(5, 0.02, 40)[None]
WEIGHTS = {"rows": ROW_WEIGHTS, "features": FEATURE_WEIGHTS, "both": ROW_WEIGHTS * FEATURE_WEIGHTS}


def make_inseparable(weights):
    """Return nearly the same weights, which the solver must apply entry by entry."""
    return weights * (1 + 1e-4 * np.random.default_rng(0).random(X.shape))


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array, sp.csc_array])
@pytest.mark.parametrize("name", WEIGHTS)
@pytest.mark.parametrize(
    "options", [{}, {"alpha_W": 0.01, "l1_ratio": 0.5}, {"fixed_components": X[:1]}], ids=list
)
def test_scaled_fit_matches_entrywise_weights(options, name, convert, loss):
    weights, (W, H) = WEIGHTS[name], make_initial_factors(X.shape, 3)
    expected, actual = (
        NMF(3, beta_loss=loss, init="custom", tol=1e-6, max_iter=3000, **options) for _ in range(2)
    )
    expected.fit(X, W=W, H=H, weights=make_inseparable(weights))
    W = actual.fit_transform(convert(X), W=expected.transform(X), H=expected.components_, weights=weights)
    loss_value = compute_divergence(X, W, actual.components_, loss, weights)
    assert actual.reconstruction_err_**2 / 2 == pytest.approx(loss_value, rel=1e-6)
    assert actual.loss_curve_[-1] == pytest.approx(expected.loss_curve_[-1], rel=2e-3)
    assert_close(
        actual.transform(convert(X), weights=weights),
        actual.transform(X, weights=make_inseparable(weights)),
        5e-3,
    )
    if not options:
        assert_close(np.linalg.norm(actual.components_, axis=1), np.ones(3), 1e-12)


@pytest.mark.parametrize("loss", [*LOSSES, 0, 3])
def test_constant_weights_give_plain_fit(loss):
    expected, actual = (NMF(4, beta_loss=loss, random_state=0) for _ in range(2))
    np.testing.assert_array_equal(
        actual.fit_transform(X, weights=np.full(X.shape, 4)), expected.fit_transform(X)
    )
    assert actual.reconstruction_err_ == pytest.approx(2 * expected.reconstruction_err_)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
def test_rows_and_features_of_weight_zero_are_left_out(convert, loss):
    X_corrupted, weights = X.copy(), np.outer(np.arange(90) >= 5, np.arange(40) >= 3)
    X_corrupted[:5] = X_corrupted[:, :3] = 1e300
    expected, actual = (NMF(4, beta_loss=loss, random_state=0) for _ in range(2))
    W = actual.fit_transform(convert(X_corrupted), weights=weights)
    assert not W[:5].any()
    assert not actual.components_[:, :3].any()
    assert actual.reconstruction_err_ == pytest.approx(expected.fit(X[5:, 3:]).reconstruction_err_, rel=0.01)
