"""Missing values, weights, fixed components and custom initial factors."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from fastnmf import NMF

from ..reference import (
    KL,
    LOSSES,
    assert_close,
    compute_divergence,
    compute_relative_error,
    make_initial_factors,
    make_low_rank_matrix,
)

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def make_missing_mask(shape):
    return np.random.default_rng(3).random(shape) < 0.3


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("shape", [(400, 80), (80, 400)])
def test_missing_values_are_recovered(shape, loss):
    X, missing_mask = make_low_rank_matrix(*shape, 6), make_missing_mask(shape)
    X_missing = np.where(missing_mask, np.nan, X)
    model = NMF(6, beta_loss=loss, missing="ignore", random_state=0)
    for W in (model.fit_transform(X_missing), model.transform(X_missing)):
        assert np.linalg.norm((W @ model.components_ - X)[missing_mask]) < 0.05 * np.linalg.norm(
            X[missing_mask]
        )


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("solver", ["auto", "mu"])
def test_zero_weight_matches_missing_value(solver, loss):
    X, missing_mask = make_low_rank_matrix(noise=0.2), make_missing_mask((60, 30))
    missing_mask[4] = True
    X_corrupted, X_missing = np.where(missing_mask, 1e30, X), np.where(missing_mask, np.nan, X)
    model = NMF(4, solver=solver, beta_loss=loss, random_state=0)
    missing_model = clone(model).set_params(missing="ignore")
    for method in ("fit_transform", "transform"):
        expected = getattr(missing_model, method)(X_missing)
        assert_close(getattr(model, method)(X_corrupted, weights=~missing_mask), expected, 1e-9)
        assert not expected[4].any()


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
def test_row_weight_matches_repeated_rows(convert, loss):
    X, repeats = make_low_rank_matrix(noise=0.3), np.arange(60) % 4 + 1
    model = NMF(3, beta_loss=loss, random_state=0, tol=1e-6, max_iter=2000)
    expected = clone(model).fit(X.repeat(repeats, axis=0)).reconstruction_err_
    W = model.fit_transform(convert(X), weights=repeats[:, None])
    assert model.reconstruction_err_ == pytest.approx(expected, rel=1e-3)
    actual_loss = compute_divergence(X, W, model.components_, loss, repeats[:, None])
    assert actual_loss == pytest.approx(expected**2 / 2, rel=1e-3)


@pytest.mark.parametrize(("solver", "loss"), [("auto", "frobenius"), ("auto", KL), ("mu", KL), ("cd", 2)])
@pytest.mark.parametrize("fixed_count", [2, 4])
@pytest.mark.parametrize("shape", [(60, 30), (30, 90), (3000, 30)])
@pytest.mark.parametrize("scale", [1, 1e3])
def test_fixed_components_are_kept_and_others_learned(scale, shape, fixed_count, solver, loss):
    random = np.random.default_rng(0)
    H = random.gamma(0.5, size=(4, shape[1]))
    X = random.gamma(0.5, size=(shape[0], 4)) @ H
    model = NMF(4, solver=solver, beta_loss=loss, fixed_components=H[:fixed_count] * scale, random_state=0)
    assert compute_relative_error(X, model.fit_transform(X), model.components_) < 0.05
    np.testing.assert_array_equal(model.components_[:fixed_count], H[:fixed_count] * scale)


@pytest.mark.parametrize(("shape", "message"), [((2, 29), "shape"), ((5, 30), "more than")])
def test_fixed_components_of_wrong_shape_are_rejected(shape, message):
    with pytest.raises(ValueError, match=message):
        NMF(4, fixed_components=np.ones(shape)).fit(make_low_rank_matrix())


@pytest.mark.parametrize("solver", ["auto", "cd", "mu"])
def test_initial_factors_of_other_precision_are_converted_and_not_modified(solver):
    X, (W, H) = make_low_rank_matrix().astype(np.float32), make_initial_factors((60, 30), 4)
    model = NMF(init="custom", solver=solver)
    actual = model.fit_transform(X, W=W, H=H), model.components_
    assert actual[0].dtype == actual[1].dtype == np.float32
    assert compute_divergence(X, *actual, 2) < compute_divergence(X, W, H, 2) / 100
    for factor, expected in zip((W, H), make_initial_factors((60, 30), 4), strict=True):
        np.testing.assert_array_equal(factor, expected)


@pytest.mark.parametrize("method", ["fit", "fit_transform"])
def test_convergence_warning_points_to_caller(method):
    with pytest.warns(ConvergenceWarning) as records:
        getattr(NMF(4, max_iter=2), method)(make_low_rank_matrix())
    assert (records[0].filename, records[0].message.parameter_name) == (__file__, "max_iter")
