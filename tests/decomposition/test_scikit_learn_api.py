"""The estimators work wherever scikit-learn's do."""

import inspect

import numpy as np
import pandas as pd
import pytest
import sklearn
import sklearn.decomposition
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastnmf
from fastnmf import NMF, MiniBatchNMF

from ..reference import KL, make_low_rank_matrix

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
X = make_low_rank_matrix(noise=0.3)
WEIGHTS = np.random.default_rng(0).random(X.shape) ** 4


@parametrize_with_checks(
    [
        NMF(),
        NMF(beta_loss=KL),
        NMF(missing="ignore"),
        NMF(solver="cd", max_iter=500),
        MiniBatchNMF(max_iter=20, fresh_restarts=True),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", ["NMF", "MiniBatchNMF", "non_negative_factorization"])
def test_parameters_and_defaults_match_sklearn(name):
    actual, expected = (
        inspect.signature(getattr(library, name)).parameters for library in (fastnmf, sklearn.decomposition)
    )
    assert list(actual)[: len(expected)] == list(expected)
    assert {key for key in expected if actual[key].default != expected[key].default} <= {"solver"}


def test_data_frames_keep_names():
    frame = pd.DataFrame(make_low_rank_matrix(20, 3), columns=["a", "b", "c"], index=range(5, 25))
    model = NMF(2).set_output(transform="pandas")
    for W in (model.fit_transform(frame), model.transform(frame)):
        assert (list(W.columns), list(W.index)) == (["nmf0", "nmf1"], list(frame.index))
    with pytest.raises(ValueError, match="feature names should match"):
        model.transform(frame[["b", "a", "c"]])


def test_parallel_grid_search_selects_rank():
    X, y = load_digits(return_X_y=True)
    pipeline = make_pipeline(NMF(random_state=0), RidgeClassifier())
    search = GridSearchCV(pipeline, {"nmf__n_components": [2, 16]}, cv=2, n_jobs=2).fit(X, y)
    assert search.best_params_ == {"nmf__n_components": 16}


def test_pipeline_passes_prefixed_weights():
    model = NMF(3, random_state=0)
    pipeline = make_pipeline(clone(model), Ridge()).fit(X, X[:, 0], nmf__weights=WEIGHTS)
    np.testing.assert_array_equal(pipeline[0].components_, model.fit(X, weights=WEIGHTS).components_)


@sklearn.config_context(enable_metadata_routing=True)
def test_pipeline_routes_weights_to_fit_and_transform():
    model = NMF(3, random_state=0)
    pipeline = make_pipeline(clone(model))
    np.testing.assert_array_equal(
        pipeline.fit_transform(X, weights=WEIGHTS), model.fit_transform(X, weights=WEIGHTS)
    )
    np.testing.assert_array_equal(pipeline.transform(X, weights=WEIGHTS), model.transform(X, weights=WEIGHTS))


@sklearn.config_context(enable_metadata_routing=True)
def test_cross_validation_splits_routed_weights():
    model, split = NMF(3, random_state=0), (np.arange(40), np.arange(40, 60))
    results = cross_validate(
        make_pipeline(model, Ridge()),
        X,
        X[:, 0],
        cv=[split],
        params={"weights": WEIGHTS},
        return_estimator=True,
    )
    expected = model.fit(X[:40], weights=WEIGHTS[:40]).components_
    np.testing.assert_array_equal(results["estimator"][0][0].components_, expected)
