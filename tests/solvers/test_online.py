"""`MiniBatchNMF` reproduces scikit-learn's iterates at ordinary scales, and is accurate at all scales."""

import pickle

import numpy as np
import pytest

from fastnmf import MiniBatchNMF

from ..reference import KL, assert_close, compute_relative_error, make_low_rank_matrix
from .sklearn_comparison import LIBRARIES, MATRICES, assert_same_fit

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.parametrize(
    "parameters",
    [{}, {"beta_loss": KL, "alpha_W": 0.01, "l1_ratio": 0.5}, {"beta_loss": 1.5}, {"fresh_restarts": True}],
    ids=str,
)
@pytest.mark.parametrize("matrix", MATRICES)
def test_fit_and_following_partial_fit_match_sklearn(matrix, parameters):
    X = MATRICES[matrix]
    model, sklearn_model = assert_same_fit("MiniBatchNMF", X, 1e-7, batch_size=70, max_iter=30, **parameters)
    assert model.n_steps_ == sklearn_model.n_steps_
    assert_close(model.partial_fit(X[:9]).components_, sklearn_model.partial_fit(X[:9]).components_, 1e-7)


@pytest.mark.parametrize("beta", [2, 1, 0])
def test_partial_fit_matches_sklearn_across_pickling(beta):
    model, sklearn_model = (library.MiniBatchNMF(5, beta_loss=beta, random_state=0) for library in LIBRARIES)
    for batch in np.array_split(MATRICES["tall"], 4):
        model = pickle.loads(pickle.dumps(model.partial_fit(batch)))
        sklearn_model.partial_fit(batch)
    assert_close(model.components_, sklearn_model.components_, 1e-7)


@pytest.mark.parametrize("scale", [0.02, 9e5])
def test_ends_of_ordinary_range_match_sklearn(scale):
    assert_same_fit("MiniBatchNMF", MATRICES["tall"] / MATRICES["tall"].max() * scale, 1e-7, max_iter=10)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("parameters", [{}, {"init": "random", "fresh_restarts": True}], ids=str)
@pytest.mark.parametrize("beta", [2, 1, 0])
@pytest.mark.parametrize(
    ("dtype", "scale"),
    [("f8", 1e-3), ("f8", 1e-9), ("f8", 1e-300), ("f8", 1e300), ("f4", 1e-25), ("f4", 1e20), ("f4", 1e37)],
)
def test_extreme_scale_gives_result_of_unit_scale(dtype, scale, beta, parameters):
    results = []
    for multiplier in (1, scale):
        X = (MATRICES["tall"] / MATRICES["tall"].max() * multiplier).astype(dtype)
        model = MiniBatchNMF(
            5, beta_loss=beta, batch_size=50, tol=0, max_iter=5, random_state=0, **parameters
        )
        products = [
            model.fit_transform(X) @ model.components_,
            model.partial_fit(X[:80]).transform(X) @ model.components_,
        ]
        results.append(
            (np.array(products, float) / multiplier, model.reconstruction_err_ / multiplier ** (beta / 2))
        )
    (expected, expected_error), (actual, actual_error) = results
    tolerance = 1e-3 if dtype == "f4" else 1e-7
    assert_close(actual[0], expected[0], tolerance)
    assert_close(actual[1], expected[1], 1e-3)
    assert actual_error == pytest.approx(expected_error, rel=tolerance)


@pytest.mark.parametrize("beta", [2, 1])
@pytest.mark.parametrize(("first_scale", "scale"), [(1e-20, 1e3), (1, 1e20)])
def test_stream_survives_growth_of_scale(first_scale, scale, beta):
    X, model = make_low_rank_matrix(200).astype(np.float32), MiniBatchNMF(4, beta_loss=beta, random_state=0)
    model.partial_fit(X * first_scale)
    for _ in range(20):
        model.partial_fit(X * scale)
    assert compute_relative_error(X * scale, model.transform(X * scale), model.components_) < 0.1
