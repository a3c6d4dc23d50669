"""Each case in a group with scikit-learn's. fastnmf's loss is checked against scikit-learn's."""

from functools import cache

import pytest
import sklearn.decomposition
from matrices import FROBENIUS, KL, RANKS, compute_loss, draw_initial_factors, get_sklearn_solver, load_matrix

import fastnmf

pytestmark = [
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
    pytest.mark.benchmark(min_rounds=1, max_time=0.5),
    pytest.mark.parametrize("library", [sklearn.decomposition, fastnmf], ids=["scikit-learn", "fastnmf"]),
    pytest.mark.parametrize("name", RANKS),
]
each_loss = pytest.mark.parametrize("loss", [FROBENIUS, KL])


@pytest.fixture(scope="module")
def sklearn_losses():
    """scikit-learn's loss in each benchmark group."""
    return {}


@pytest.fixture
def run_and_check(benchmark, library, sklearn_losses):
    def run_benchmark(factorize, X, loss, max_ratio):
        """Time `factorize(library, X)`, which returns W and H, and bound its loss by scikit-learn's."""
        actual = benchmark.extra_info["loss"] = compute_loss(X, *benchmark(factorize, library, X), loss)
        if library is not fastnmf:
            sklearn_losses[benchmark.group] = actual
        elif benchmark.group not in sklearn_losses:
            # scikit-learn's KL fit of a CSC matrix is wrong, so the reference gets CSR.
            reference_X = X.tocsr() if hasattr(X, "tocsr") else X
            sklearn_losses[benchmark.group] = compute_loss(
                X, *factorize(sklearn.decomposition, reference_X), loss
            )
        assert 0 < actual <= max_ratio * sklearn_losses[benchmark.group] < float("inf")

    return run_benchmark


def create_default_model(library, name, loss):
    solver = "auto" if library is fastnmf else get_sklearn_solver(loss)
    return library.NMF(RANKS[name], solver=solver, beta_loss=loss, random_state=0)


@cache
def fit_components(name, loss):
    return create_default_model(fastnmf, name, loss).fit(load_matrix(name)).components_


@pytest.mark.parametrize(("solver", "loss"), [("mu", KL), ("mu", FROBENIUS), ("cd", FROBENIUS)])
def test_same_iterations(benchmark, run_and_check, name, solver, loss):
    benchmark.group = f"30 iterations: {name}, {solver}, {loss}"
    W, H = draw_initial_factors(load_matrix(name), RANKS[name])
    parameters = {"init": "custom", "solver": solver, "beta_loss": loss, "tol": 0, "max_iter": 30}

    def factorize(library, X):
        return library.non_negative_factorization(X, W.copy(), H.copy(), **parameters)[:2]

    run_and_check(factorize, load_matrix(name), loss, max_ratio=1.001)


@each_loss
def test_default_fit(benchmark, run_and_check, name, loss):
    benchmark.group = f"default fit: {name}, {loss}"

    def factorize(library, X):
        model = create_default_model(library, name, loss)
        return model.fit_transform(X), model.components_

    run_and_check(factorize, load_matrix(name), loss, max_ratio=1.03)  # the local minima differ


@each_loss
@pytest.mark.parametrize("row_count", [None, 1], ids=["all rows", "one row"])
def test_transform(benchmark, run_and_check, name, loss, row_count):
    benchmark.group = f"transform: {name}, {loss}, {row_count or 'all'}"
    H = fit_components(name, loss)
    models = {
        library: create_default_model(library, name, loss) for library in (fastnmf, sklearn.decomposition)
    }
    for model in models.values():
        model.components_, model.n_features_in_ = H, H.shape[1]
    X = load_matrix(name)[:row_count]
    run_and_check(lambda library, X: (models[library].transform(X), H), X, loss, max_ratio=1.01)


@each_loss
def test_mini_batches(benchmark, run_and_check, name, loss):
    benchmark.group = f"MiniBatchNMF: {name}, {loss}"

    def factorize(library, X):
        model = library.MiniBatchNMF(RANKS[name], beta_loss=loss, max_iter=20, random_state=0)
        return model.fit_transform(X), model.components_

    run_and_check(factorize, load_matrix(name), loss, max_ratio=1.01)
