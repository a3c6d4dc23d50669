import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import kl_div

from fastnmf._problem.loss import FROBENIUS, KULLBACK_LEIBLER, Loss
from fastnmf._problem.matrix import InputMatrix
from fastnmf.model_selection import _scoring
from fastnmf.model_selection._splits import EntrySample, Split, hold_out_entries, thin_counts


def convert_to_dense(X):
    return X.toarray() if sp.issparse(X) else X


@pytest.fixture(params=[np.array, sp.csr_array, sp.csc_array])
def matrix(request):
    X = np.random.default_rng(0).poisson(0.8, (120, 50)).astype(float)
    return InputMatrix(request.param(X), X.max())


def test_thinning_partitions_counts(matrix):
    split, X = thin_counts(matrix, 0.2, np.random.default_rng(0)), convert_to_dense(matrix.X)
    test_X = sp.coo_array((split.test.values, split.test[:2]), X.shape).toarray()
    assert_array_equal(convert_to_dense(split.matrix.X) + test_X, X)
    assert_allclose([split.train.values.sum(), test_X.sum()], 0.2 * X.sum(), rtol=0.1)


def test_holdout_hides_exactly_the_test_entries(matrix):
    split, X = hold_out_entries(matrix, 0.2, np.random.default_rng(0)), convert_to_dense(matrix.X)
    expected = X.copy()
    expected[split.test[:2]] = np.nan
    assert_array_equal(convert_to_dense(split.matrix.X), expected)
    assert_array_equal(split.test.values, X[split.test[:2]])
    assert_array_equal(split.train.values, expected[split.train[:2]])
    assert len(split.test.values) == pytest.approx(0.2 * X.size, rel=0.1)


@pytest.mark.parametrize("rate", [0.005, 1])
@pytest.mark.parametrize("loss", [FROBENIUS, KULLBACK_LEIBLER])
def test_thinned_losses_include_zeros(monkeypatch, loss, rate):
    monkeypatch.setattr(_scoring, "_BLOCK_ENTRIES", 100)
    generator = np.random.default_rng(0)
    X, W, H = generator.poisson(rate, (61, 40)), generator.random((61, 3)), generator.random((3, 40))
    actual, _ = _scoring.compute_row_losses(EntrySample(*X.nonzero(), X[X > 0]), W / 4, H, loss, True)
    expected = (X - W @ H / 4) ** 2 / 2 if loss.is_frobenius else kl_div(X, W @ H / 4)
    assert_allclose(actual, expected.sum(axis=1))


@pytest.mark.parametrize("beta", [0, 0.5, 1, 1.5])
def test_zero_prediction_has_finite_loss(beta):
    sample = EntrySample(np.array([0, 1]), np.array([1, 1]), np.ones(2))
    W, H = np.array([[1.0], [0.0]]), np.array([[1.0, 0.0]])
    losses = _scoring.score_factors(Split(None, sample, sample), W, H, Loss.from_parameter(beta), 1.0)
    assert (np.isfinite(losses) & (losses > 0)).all()
