"""Fits with missing entries, and the estimates of those entries."""

import numpy as np
import pytest
import scipy.sparse as sp

from fastnmf import NMF

from ..reference import LOSSES, assert_close, compute_divergence, make_count_matrix, make_low_rank_matrix

pytestmark = pytest.mark.filterwarnings("error")


def make_ratings(seed, shape=(400, 150)):
    """Return ratings from 1 to 5, and a mask in which many rows and columns have one or two entries."""
    random = np.random.default_rng(seed)
    affinities = random.dirichlet(np.full(4, 0.4), shape[0]) @ random.uniform(1, 5, (4, shape[1]))
    ratings = np.clip(np.round(affinities + random.normal(0, 0.4, shape)), 1, 5)
    is_observed = random.random(shape) < 0.06 * np.outer(
        *(random.lognormal(0, 1, length) for length in shape)
    )
    is_observed[np.arange(shape[0]), np.arange(shape[0]) % shape[1]] = True
    return ratings, is_observed


def mask_entries(X, is_observed, missing):
    if missing == "ignore":
        return np.where(is_observed, X, np.nan)
    return sp.csr_array((X[is_observed], np.nonzero(is_observed)), X.shape)


def estimate_entries(X, is_observed, rank, missing, loss):
    model = NMF(rank, beta_loss=loss, missing=missing, random_state=0)
    return model.inverse_transform(model.fit_transform(mask_entries(X, is_observed, missing)))


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("missing", ["ignore", "unstored"])
@pytest.mark.parametrize("rank", [4, 12])
def test_rating_estimates_stay_in_range_and_beat_mean(rank, missing, loss):
    ratings, is_observed = make_ratings(rank)
    estimates = estimate_entries(ratings, is_observed, rank, missing, loss)
    assert ((estimates > 0.7) & (estimates < 5.5)).mean() > 0.995
    assert estimates.max() < 6.5
    errors, baseline_errors = (
        (estimates - ratings)[~is_observed],
        ratings[is_observed].mean() - ratings[~is_observed],
    )
    assert np.linalg.norm(errors) < 0.95 * np.linalg.norm(baseline_errors)


@pytest.mark.parametrize("loss", LOSSES)
def test_prior_is_free_of_scale(loss):
    ratings, is_observed = make_ratings(0)
    expected, actual = (
        estimate_entries(ratings * scale, is_observed, 4, "ignore", loss) for scale in (1, 2.0**-40)
    )
    assert_close(actual * 2.0**40, expected, 1e-9)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("missing", ["ignore", "unstored"])
@pytest.mark.parametrize("observed_fraction", [0.2, 0.7])
def test_exact_low_rank_matrix_is_recovered(observed_fraction, missing, loss):
    X = make_low_rank_matrix(300, 200, 4)
    is_observed = np.random.default_rng(1).random(X.shape) < observed_fraction
    assert np.linalg.norm(estimate_entries(X, is_observed, 4, missing, loss) - X) < 0.01 * np.linalg.norm(X)


@pytest.mark.parametrize("loss", [*LOSSES, 0, 1.5])
def test_unstored_entries_count_as_nan(loss):
    X = make_low_rank_matrix(120, 50, 4, noise=0.2) + 0.1
    is_observed = np.random.default_rng(1).random(X.shape) < 0.5
    if loss != 0:
        X[::7, ::5] = 0  # a stored zero is observed
    model = NMF(4, beta_loss=loss, missing="unstored", random_state=0)
    W = model.fit_transform(mask_entries(X, is_observed, "unstored"))
    actual = compute_divergence(X, W, model.components_, loss, is_observed)
    assert model.reconstruction_err_**2 / 2 == pytest.approx(actual, rel=1e-6)
    model.set_params(missing="ignore").fit(mask_entries(X, is_observed, "ignore"))
    assert actual == pytest.approx(model.reconstruction_err_**2 / 2, rel=0.03)


def test_unstored_rejects_dense_matrix():
    with pytest.raises(ValueError, match=r"X is dense.*missing='ignore'"):
        NMF(2, missing="unstored").fit(np.ones((4, 3)))


@pytest.mark.parametrize("loss", LOSSES)
def test_nan_in_sparse_matrix_fits_like_nan_in_dense_matrix(loss):
    X = make_count_matrix(400, 300).astype(float)
    X.data[::9] = np.nan
    actual, expected = (
        NMF(4, beta_loss=loss, missing="ignore", random_state=0).fit(Y) for Y in (X, X.toarray())
    )
    assert actual.reconstruction_err_ == pytest.approx(expected.reconstruction_err_, rel=0.005)


@pytest.mark.parametrize("loss", LOSSES)
def test_one_nan_keeps_loss_of_correlated_components(loss):
    random = np.random.default_rng(0)
    X = 5 * random.dirichlet(np.full(10, 0.3), 3000) @ (3 + random.random((10, 80))) + random.normal(
        0, 0.1, (3000, 80)
    )
    expected = NMF(10, beta_loss=loss, random_state=0).fit(X).reconstruction_err_
    X[5, 7] = np.nan
    actual = NMF(10, beta_loss=loss, missing="ignore", random_state=0).fit(X).reconstruction_err_
    assert actual**2 < 1.02 * expected**2


@pytest.mark.parametrize("loss", LOSSES)
def test_one_nan_keeps_loss_of_hyperspectral_image(data_dir, loss):
    X = np.load(data_dir / "matrices" / "hyperspectral.npz")["X"].astype(np.float32)
    expected = NMF(16, beta_loss=loss, random_state=0).fit(X).reconstruction_err_
    X[100, 10] = np.nan
    actual = NMF(16, beta_loss=loss, missing="ignore", random_state=0).fit(X).reconstruction_err_
    assert actual**2 < 1.02 * expected**2
