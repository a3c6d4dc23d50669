"""Whole fits on up to 64 threads. The wide shapes take the statistics pass."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from fastnmf import NMF, MiniBatchNMF

from ..threads import simulate_cpus

RANK = 70
ITERATION_COUNT = 2


def make_matrix(kind):
    X = sp.random_array((900, 2000), density=0.02, format="csr", rng=0)
    if kind in ("stored NaN", "unstored"):
        X.data[::50] = np.nan
    return X.toarray() if kind == "dense" else X.tocsc() if kind == "csc" else X


def fit_components(model, X, thread_count):
    generator = np.random.default_rng(0)
    W, H = (0.03 * generator.random(shape) for shape in ((X.shape[0], RANK), (RANK, X.shape[1])))
    model.set_params(init="custom", tol=0, max_iter=ITERATION_COUNT, n_threads=thread_count)
    with simulate_cpus():
        return model.fit(X, W=W, H=H).components_


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("kind", "model"),
    [
        ("csr", NMF(RANK, solver="cd")),
        ("csc", NMF(RANK, solver="mu", beta_loss="kullback-leibler")),
        ("dense", NMF(RANK, solver="mu", beta_loss=1.5)),
        ("csr", MiniBatchNMF(RANK, batch_size=700, beta_loss="kullback-leibler")),
    ],
)
def test_iterates_are_independent_of_thread_count_up_to_rounding(kind, model):
    X = make_matrix(kind)

    expected = fit_components(model, X, 1)
    actual = fit_components(model, X, 64)

    assert_allclose(actual, expected, atol=1e-10 * expected.max())


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("kind", "missing"), [("csr", "error"), ("stored NaN", "ignore"), ("unstored", "unstored")]
)
@pytest.mark.parametrize("loss", ["frobenius", "kullback-leibler"])
def test_default_solver_iterates_alike_on_many_threads(kind, missing, loss):
    X = make_matrix(kind)
    X = sp.vstack([X, X, X], "csr")
    model = NMF(RANK, beta_loss=loss, missing=missing, random_state=0)

    expected = fit_components(model, X, 1)
    actual = fit_components(model, X, 64)

    assert np.linalg.norm(actual - expected) < 1e-3 * np.linalg.norm(expected)


@pytest.mark.parametrize("thread_count", [5, 64])
@pytest.mark.parametrize("loss", ["frobenius", "kullback-leibler"])
def test_seed_and_thread_count_determine_default_fit(thread_count, loss):
    X = sp.random_array((3000, 8000), density=0.005, format="csr", rng=0)
    model = NMF(12, beta_loss=loss, tol=1e-2, random_state=0)
    expected_error = model.set_params(n_threads=1).fit(X).reconstruction_err_

    with simulate_cpus():
        first, second = (model.set_params(n_threads=thread_count).fit_transform(X) for _ in range(2))

    assert_array_equal(first, second)
    assert model.reconstruction_err_ == pytest.approx(expected_error, rel=1e-3)
