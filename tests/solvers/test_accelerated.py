"""The guarantees of `solver="auto"`."""

import warnings

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.decomposition
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning

from fastnmf import NMF

from ..reference import (
    KL,
    LOSSES,
    assert_close,
    compute_divergence,
    compute_relative_error,
    make_count_matrix,
    make_initial_factors,
    make_low_rank_matrix,
)

pytestmark = pytest.mark.filterwarnings(
    "error::RuntimeWarning", "ignore::sklearn.exceptions.ConvergenceWarning"
)
MATRICES = {
    "small": make_low_rank_matrix(80, 40, 8, 0.3),
    "long": make_low_rank_matrix(3000, 30, 8, 0.3).astype(np.float32),
    "wide": make_low_rank_matrix(30, 3000, 8, 0.3),
    "sparse": make_count_matrix(400, 300),
}


def fit_model(X, rank, loss, **options):
    model = NMF(rank, beta_loss=loss, random_state=0, **options)
    return model.fit_transform(X), model.components_, model


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("rows", [60, 2000])
@pytest.mark.parametrize(
    ("dtype", "scale"),
    [(np.float64, scale) for scale in (1, 1e4, 1e-9, 1e300, 1e-300, 1e-315)]
    + [(np.float32, scale) for scale in (1, 1e-25, 1e25, 1e36, 1e-39)],
)
def test_fit_is_accurate_at_any_scale(dtype, scale, rows, loss):
    X = (make_low_rank_matrix(rows) * scale).astype(dtype)
    W, H, model = fit_model(X, 4, loss)
    assert compute_relative_error(X, W, H) < 0.02
    assert compute_relative_error(X, model.transform(X), H) < 0.02


@pytest.mark.parametrize("loss", [*LOSSES, 0, 1.5])
def test_w_takes_data_scale_and_h_has_unit_norm(loss):
    (W, H, _), (large_W, large_H, _) = (fit_model(MATRICES["small"] * scale, 5, loss) for scale in (1, 1e7))
    assert_close(large_W / 1e7, W, 1e-6)
    assert_close(large_H, H, 1e-6)
    assert_close(np.linalg.norm(H, axis=1), np.ones(5), 1e-12)


def test_uint8_pixels_fit_like_scaled_pixels(data_dir):
    X = np.load(data_dir / "matrices" / "hyperspectral.npz")["X"]
    stored, scaled = (compute_relative_error(Y, *fit_model(Y, 16, "frobenius")[:2]) for Y in (X, X / 255))
    assert stored == pytest.approx(scaled, rel=0.005)
    assert stored < 0.026


@pytest.mark.parametrize(
    ("loss", "options"),
    [(loss, {}) for loss in (*LOSSES, 0, 0.5, 1.5, 3)]
    + [(loss, {"alpha_W": 0.01, "l1_ratio": ratio}) for loss in LOSSES for ratio in (0, 0.5, 1)]
    + [(loss, {"alpha_W": 0.3, "l1_ratio": 1}) for loss in LOSSES]
    + [(loss, {"alpha_W": 0.02, "alpha_H": 0.001, "l1_ratio": 0.5}) for loss in LOSSES],
    ids=str,
)
def test_objective_is_no_worse_than_sklearn(loss, options):
    X, alpha_W, ratio = load_digits().data[:600] + 0.5, options.get("alpha_W", 0), options.get("l1_ratio", 0)

    def compute_objective(model):
        W, H = model.fit_transform(X), model.components_
        strengths = (alpha_W * 64, W), (options.get("alpha_H", alpha_W) * 600, H)
        return compute_divergence(X, W, H, loss) + sum(
            strength * (ratio * F.sum() + (1 - ratio) * (F**2).sum() / 2) for strength, F in strengths
        )

    sklearn_model = sklearn.decomposition.NMF(
        8, beta_loss=loss, solver="cd" if loss == "frobenius" else "mu", random_state=0, **options
    )
    assert compute_objective(NMF(8, beta_loss=loss, random_state=0, **options)) < 1.02 * compute_objective(
        sklearn_model
    )


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("matrix", MATRICES)
def test_reconstruction_error_matches_returned_factors(matrix, loss):
    X = MATRICES[matrix]
    W, H, model = fit_model(X, 5, loss)
    assert model.reconstruction_err_**2 / 2 == pytest.approx(compute_divergence(X, W, H, loss), rel=1e-5)
    assert compute_divergence(X, model.transform(X), H, loss) == pytest.approx(
        compute_divergence(X, W, H, loss), rel=0.005
    )


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("matrix", MATRICES)
def test_loss_curve_matches_errors_of_shorter_fits(matrix, loss):
    """A shorter fit ends at the same iterate, and then solves W, which lowers its error a little."""
    X = MATRICES[matrix] * 37
    W, H = make_initial_factors(X.shape, 5, X.dtype)
    models = {n: NMF(init="custom", beta_loss=loss, tol=0, max_iter=n).fit(X, W=W, H=H) for n in (10, 20, 30)}
    curve = models[30].loss_curve_
    assert len(curve) == 30
    assert curve[0] > 1.05 * curve[-1]
    for max_iter in (10, 20):
        assert 1 - 1e-4 < curve[max_iter - 1] / models[max_iter].reconstruction_err_ < 1.05


@pytest.mark.parametrize("loss", LOSSES)
def test_loss_curve_includes_penalties(loss):
    X = MATRICES["small"] * 37
    W, H, model = fit_model(X, 5, loss, alpha_W=0.5, l1_ratio=1)
    penalty = 0.5 * (X.shape[1] * W.sum() + X.shape[0] * H.sum())
    assert model.loss_curve_[-1] ** 2 / 2 == pytest.approx(
        compute_divergence(X, W, H, loss) + penalty, rel=0.01
    )


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("matrix", MATRICES)
def test_smaller_tol_does_not_increase_error(matrix, loss):
    models = [
        fit_model(MATRICES[matrix], 5, loss, tol=tol, max_iter=3000)[2]
        for tol in (1e-2, 1e-3, 1e-4, 1e-6, 1e-9)
    ]
    assert (
        np.diff([model.reconstruction_err_ for model in models]) <= 1e-6 * models[0].reconstruction_err_
    ).all()
    assert models[0].n_iter_ < models[-1].n_iter_


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("X", [*MATRICES.values(), make_low_rank_matrix(rank=5), load_digits().data])
def test_defaults_converge(X, loss):
    with warnings.catch_warnings(action="error"):
        model = fit_model(X, 5, loss)[2]
        model.transform(X)
    assert model.n_iter_ < model.max_iter


@pytest.mark.parametrize("loss", LOSSES)
def test_max_iter_limits_iterations_and_warns(loss):
    assert (
        fit_model(make_low_rank_matrix().astype(np.float32), 4, loss, tol=0, max_iter=700)[2].n_iter_ == 700
    )
    with pytest.warns(ConvergenceWarning, match="3 iterations.*Increase max_iter"):
        fit_model(make_low_rank_matrix(), 4, loss, max_iter=3)


@pytest.mark.parametrize("loss", [*LOSSES, 0])
@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
def test_transform_solves_rows_independently(convert, loss):
    X = make_low_rank_matrix(300, 40, 8, 0.3)
    model, X_rescaled = fit_model(X, 6, loss)[2], X * np.where(np.arange(300) % 7, 1e4, 1)[:, None]
    expected = np.vstack([model.transform(convert(row[None])) for row in X[::7]])
    assert_close(model.transform(convert(X))[::7], expected, 1e-9)
    assert_close(model.transform(convert(X_rescaled))[::7], expected, 1e-9)


@pytest.mark.parametrize("loss", LOSSES)
def test_fit_reinitializes_zero_component(loss):
    X, (W, H) = make_low_rank_matrix(), make_initial_factors((60, 30), 4)
    W[:, 2], H[2] = 0, 0
    model = NMF(init="custom", beta_loss=loss, max_iter=1000)
    assert compute_relative_error(X, model.fit_transform(X, W=W, H=H), model.components_) < 0.02


@pytest.mark.parametrize("loss", LOSSES)
def test_rare_rows_keep_their_component(loss):
    X = np.zeros((20_000, 30))
    X[:, :25], X[777:780] = make_low_rank_matrix(20_000, 25, 3), [0] * 25 + [5] * 5
    W, H, _ = fit_model(X, 4, loss)
    assert_close(W[777] @ H, X[777], 0.01)


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
def test_transform_ignores_feature_unseen_in_training(convert):
    X = make_low_rank_matrix(noise=0.1)
    X[:, 7] = 0
    model, X_test = fit_model(X, 4, KL)[2], X.copy()
    X_test[:, 7] = 5
    assert_close(model.transform(convert(X_test)), model.transform(convert(X)), 1e-6)


@pytest.mark.parametrize("loss", LOSSES)
def test_long_sparse_matrix_fits_like_dense(loss):
    X = make_count_matrix(12_000, 40, 0.15)
    assert fit_model(X, 4, loss)[2].reconstruction_err_ == pytest.approx(
        fit_model(X.toarray(), 4, loss)[2].reconstruction_err_, rel=1e-4
    )


def test_penalty_zeroes_component_in_both_factors():
    W, H, _ = fit_model(make_low_rank_matrix(noise=0.3) + 1, 8, "frobenius", alpha_W=0.2, l1_ratio=1)
    assert 0 < H.any(axis=1).sum() < 8
    np.testing.assert_array_equal(W.any(axis=0), H.any(axis=1))


def test_verbose_shows_progress_bar(capsys):
    fit_model(make_low_rank_matrix(), 4, KL, verbose=1)
    assert "NMF:" in capsys.readouterr().err


@given(
    st.integers(1, 70),
    st.integers(1, 70),
    st.integers(1, 12),
    st.sampled_from([2, 1, 0.5, 1.5]),
    st.sampled_from([np.float32, np.float64]),
    st.integers(0, 8),
)
def test_heavy_tailed_matrices_fit_no_worse_than_their_mean(rows, columns, rank, beta, dtype, sigma):
    random = np.random.default_rng(rows)
    X = (random.lognormal(0, sigma, (rows, columns)) * (random.random((rows, columns)) < 0.7)).astype(dtype)
    W, H, _ = fit_model(X, rank, beta)
    assert min(W.min(), H.min()) >= 0
    if X.any():
        mean_loss = compute_divergence(X, np.ones((rows, 1)), np.full((1, columns), X.mean()), beta)
        assert (
            compute_divergence(X, W + 1e-30, H + 1e-30, beta)
            <= mean_loss + 1e-5 * (X.astype(float) ** beta).sum()
        )
