import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

from fastnmf.speech import ScaledSVM


def make_overlapping_classes(counts, seed):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.repeat(list("abcde")[: len(counts)], counts))
    centres = rng.standard_normal((len(counts), 4))[np.unique(labels, return_inverse=True)[1]]
    return (centres + rng.standard_normal(centres.shape)) * [1, 10, 100, 0.1], labels


@given(
    st.lists(st.integers(1, 30), min_size=2, max_size=5),
    st.sampled_from(["rbf", "linear"]),
    st.integers(0, 99),
)
def test_predictions_match_sklearn(counts, kernel, seed):
    X, y = make_overlapping_classes(counts, seed)
    model = ScaledSVM(kernel=kernel, C=3).fit(X, y)
    weights = model.repeats_[np.searchsorted(model.classes_, y)]
    scaled = X * model.scale_ + model.offset_
    svc = SVC(kernel=kernel, C=3, gamma=model.gamma_).fit(scaled, y, sample_weight=weights)
    X_test = make_overlapping_classes([300], seed + 1)[0]
    assert_array_equal(model.predict(X_test), svc.predict(X_test * model.scale_ + model.offset_))
    scores = model.compute_scores(X_test)
    assert_array_equal(scores.margins.argmax(axis=1), scores.codes)


def test_default_matches_svc_on_duplicated_range_scaled_samples():
    X, y = make_overlapping_classes([60, 19, 7], seed=0)
    model = ScaledSVM().fit(X, y)
    assert model.repeats_.tolist() == [1, 3, 9]

    copies = np.repeat(np.arange(len(y)), [{"a": 1, "b": 3, "c": 9}[label] for label in y])
    scaled = MinMaxScaler((-1, 1)).fit_transform(X[copies])
    svc = SVC().fit(scaled, y[copies])
    assert_allclose(X[copies] * model.scale_ + model.offset_, scaled, atol=1e-12)
    assert model.gamma_ == pytest.approx(1 / (4 * scaled.var()))
    assert_allclose(model.intercept_, svc.intercept_, atol=2 * svc.tol)
    assert_array_equal(model.predict(X[copies]), svc.predict(scaled))


def test_blocks_get_equal_variance():
    X, y = make_overlapping_classes([20, 20], seed=0)
    model = ScaledSVM(scaling="standard", block_sizes=[1, 3]).fit(X, y)
    assert_allclose((X * model.scale_).var(axis=0), [2, 2 / 3, 2 / 3, 2 / 3])
    model.set_params(block_weights=[0.1, 1]).fit(X, y)
    assert_allclose((X * model.scale_).var(axis=0), [0.2, 2 / 3, 2 / 3, 2 / 3])


def test_passes_sklearn_estimator_checks():
    check_estimator(ScaledSVM())
