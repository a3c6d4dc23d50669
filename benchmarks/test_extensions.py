"""What scikit-learn lacks, each in a group with the plain fit that it should be compared with."""

import dask.array as da
import distributed
import numpy as np
import pytest
from matrices import FROBENIUS, KL, compute_loss, draw_initial_factors, load_matrix, make_synthetic_matrix
from sklearn.base import clone

from fastnmf import NMF

pytestmark = [
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
    pytest.mark.benchmark(min_rounds=3, max_time=0.5),
]


@pytest.mark.parametrize("solver", ["auto", "mu"])
@pytest.mark.parametrize(
    ("loss", "variant"),
    [
        (KL, "plain"),
        (KL, "fixed components"),
        *((loss, variant) for loss in (KL, FROBENIUS) for variant in ("weights", "missing values")),
    ],
)
def test_iterations(benchmark, solver, loss, variant):
    benchmark.group = f"50 iterations of {solver}"
    X = load_matrix("tall")
    (W, H), uniform = draw_initial_factors(X, 20), np.random.default_rng(0).random(X.shape, np.float32)
    model = NMF(init="custom", solver=solver, beta_loss=loss, tol=0, max_iter=50)
    weights = uniform if variant == "weights" else None
    if variant == "missing values":
        X, model.missing = np.where(uniform < 0.3, np.nan, X), "ignore"
    if variant == "fixed components":
        model.fixed_components = H[:10]

    fitted_W = benchmark(model.fit_transform, X, W=W, H=H, weights=weights)

    weights = 1.0 if weights is None else weights
    actual = compute_loss(X, fitted_W, model.components_, loss, weights)
    assert model.n_iter_ == 50
    assert model.reconstruction_err_**2 / 2 == pytest.approx(actual, rel=1e-3)
    assert actual < compute_loss(X, W, H, loss, weights) / 2


@pytest.mark.parametrize("n_threads", [1, None])
def test_restarts(benchmark, n_threads):
    benchmark.group = "16 restarts on the digits"
    X, model = load_matrix("digits"), NMF(16, beta_loss=KL, n_threads=n_threads, random_state=0)
    single_loss = compute_loss(X, model.fit_transform(X), model.components_, KL)
    W = benchmark(model.set_params(n_init=16).fit_transform, X)
    assert compute_loss(X, W, model.components_, KL) <= single_loss * (1 + 1e-6)


@pytest.mark.parametrize("mmap_mode", [None, "r"], ids=["in memory", "memory map"])
def test_memory_map(benchmark, tmp_path, mmap_mode):
    benchmark.group = "a 200 MB file"
    X, model = make_synthetic_matrix(200_000, 250, 10), NMF(10, random_state=0)
    np.save(tmp_path / "X.npy", X)
    W = benchmark(model.fit_transform, np.load(tmp_path / "X.npy", mmap_mode=mmap_mode))
    # No matrix of rank 10 has a loss below that of the truncated SVD.
    min_loss = np.linalg.eigvalsh(X.T @ X).astype(float)[:-10].sum() / 2
    assert compute_loss(X, W, model.components_, FROBENIUS) < 1.1 * min_loss


@pytest.fixture(scope="module")
def cluster():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as workers, distributed.Client(workers) as client:
        client.run(lambda: NMF(1).fit([[1]]).n_iter_)  # the imports are not overhead
        yield


@pytest.mark.parametrize("chunk_count", [2, 8, 32])
@pytest.mark.parametrize("max_iter", [10, 40, 70])
def test_cluster_overhead(benchmark, cluster, chunk_count, max_iter):
    """X is tiny, so the time that more iterations add is all overhead."""
    benchmark.group = f"a cluster of two workers, {chunk_count} chunks"
    X, model = make_synthetic_matrix(640, 250, 20), NMF(20, tol=0, max_iter=max_iter, random_state=0)
    benchmark.pedantic(model.fit, (da.from_array(X, (640 // chunk_count, -1)).persist(),))
    assert model.n_iter_ == max_iter
    assert model.reconstruction_err_ == pytest.approx(clone(model).fit(X).reconstruction_err_, rel=0.01)
