"""Compares an estimator with scikit-learn's estimator of the same name."""

import pytest
import sklearn.decomposition

import fastnmf

from ..reference import KL, assert_close, make_count_matrix, make_low_rank_matrix

LIBRARIES = fastnmf, sklearn.decomposition
MATRICES = {
    "tall": make_low_rank_matrix(160, 70, 6, 0.3) + 0.01,
    "wide": make_low_rank_matrix(12, 90, 6, 0.3) + 0.01,
    "sparse": make_count_matrix(),
}


def assert_same_fit(class_name, X, tolerance, **parameters):
    """Return both fitted models."""
    model, sklearn_model = (
        getattr(library, class_name)(5, random_state=0, **parameters) for library in LIBRARIES
    )
    assert_close(model.fit_transform(X), sklearn_model.fit_transform(X), tolerance)
    assert_close(model.components_, sklearn_model.components_, tolerance)
    assert model.n_iter_ == sklearn_model.n_iter_
    assert model.reconstruction_err_ == pytest.approx(sklearn_model.reconstruction_err_, rel=tolerance)
    # scikit-learn's NMF.transform adds a KL problem's L1 penalty again in each iteration.
    if not (class_name == "NMF" and model.beta_loss == KL and model.l1_ratio):
        assert_close(model.transform(X[:10]), sklearn_model.transform(X[:10]), tolerance)
    return model, sklearn_model
