"""`mu` and `cd` reproduce scikit-learn's initialization, iterates and stopping points."""

import numpy as np
import pytest
from sklearn.datasets import load_digits

from fastnmf import NMF, non_negative_factorization

from ..reference import (
    KL,
    apply_multiplicative_update,
    assert_close,
    compute_divergence,
    make_count_matrix,
    make_initial_factors,
    run_reference_solver,
)
from .sklearn_comparison import LIBRARIES, MATRICES, assert_same_fit

pytestmark = [
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
    pytest.mark.filterwarnings("ignore:The multiplicative update"),
]
PARAMETERS = [
    {"solver": "cd"},
    {"solver": "cd", "shuffle": True, "alpha_W": 0.01, "alpha_H": 0.001, "l1_ratio": 0.5},
    {"solver": "mu"},
    {"solver": "mu", "beta_loss": KL},
    {"solver": "mu", "beta_loss": KL, "alpha_W": 0.01, "l1_ratio": 0.5},
    {"solver": "mu", "beta_loss": 1.5},
]


@pytest.mark.parametrize("init", [None, "random", "nndsvd", "nndsvdar"])
@pytest.mark.parametrize("parameters", PARAMETERS, ids=str)
@pytest.mark.parametrize("matrix", MATRICES)
def test_same_seed_gives_same_fit(matrix, parameters, init):
    assert_same_fit("NMF", MATRICES[matrix], 1e-7, init=init, max_iter=30 if init else 200, **parameters)


@pytest.mark.parametrize("beta", [0, 0.5, 3])
def test_other_betas_give_same_fit(beta):
    assert_same_fit("NMF", MATRICES["tall"], 1e-7, solver="mu", beta_loss=beta)


@pytest.mark.parametrize("parameters", PARAMETERS, ids=str)
def test_float32_gives_same_fit(parameters):
    assert_same_fit("NMF", load_digits().data.astype(np.float32), 1e-3, tol=0, max_iter=30, **parameters)


@pytest.mark.parametrize("parameters", PARAMETERS[::3], ids=str)
@pytest.mark.parametrize("name", ["faces", "hyperspectral"])
def test_real_matrices_give_same_fit(data_dir, name, parameters):
    X = np.load(data_dir / "matrices" / f"{name}.npz")["X"][:2000]
    assert_same_fit("NMF", X.astype(np.float64), 1e-6, max_iter=30, **parameters)


@pytest.mark.parametrize("parameters", PARAMETERS[:3], ids=str)
@pytest.mark.parametrize("row_count", [1, 200])
def test_csc_transform_matches_sklearn(row_count, parameters):
    X, H = make_count_matrix()[:row_count].tocsc(), make_initial_factors((200, 90), 5)[1]
    actual, expected = (
        library.non_negative_factorization(X, H=H, update_H=False, random_state=0, **parameters)
        for library in LIBRARIES
    )
    assert_close(actual[0], expected[0], 1e-9)
    assert actual[2] == expected[2]


def test_kl_transform_adds_l1_penalty_once():
    X, H = MATRICES["tall"], make_initial_factors((160, 70), 5)[1]
    parameters = {"solver": "mu", "beta_loss": KL, "alpha_W": 0.01, "l1_ratio": 1, "tol": 0, "max_iter": 20}
    expected = np.ones((160, 5))
    for _ in range(20):
        expected = apply_multiplicative_update(X, expected, H, 1, 0.01 * 70, 0, 1)
    assert_close(non_negative_factorization(X, H=H, update_H=False, **parameters)[0], expected, 1e-9)


def test_mu_loss_curve_has_every_tenth_error_and_the_last():
    X = MATRICES["tall"]
    W, H = make_initial_factors(X.shape, 5)
    model = NMF(init="custom", solver="mu", beta_loss=KL, max_iter=25).fit(X, W=W, H=H)
    expected = [compute_divergence(X, *run_reference_solver(X, W, H, "mu", 1, n), 1) for n in (0, 10, 20, 25)]
    np.testing.assert_allclose(model.loss_curve_**2 / 2, expected, rtol=1e-8)


@pytest.mark.parametrize(("beta_loss", "weights"), [(KL, None), (2, [[2]])])
def test_cd_rejects_other_losses_and_weights(beta_loss, weights):
    with pytest.raises(ValueError, match=r"solver='cd'.*Use solver='auto'"):
        NMF(2, solver="cd", beta_loss=beta_loss).fit(MATRICES["tall"], weights=weights)
