import tracemalloc

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

from fastnmf import NMF
from fastnmf.model_selection import _rank, select_rank
from fastnmf.model_selection._splits import hold_out_entries

from ..threads import simulate_cpus
from .planted import KL, LOSSES, make_planted_matrix

RANKS = range(2, 7)


@pytest.fixture(scope="module")
def X():
    return make_planted_matrix("gaussian", 4, 0)[0]


@pytest.mark.parametrize("rank", [3, 7])
@pytest.mark.parametrize(("kind", "loss"), LOSSES.items())
def test_finds_planted_rank(kind, loss, rank):
    X, _ = make_planted_matrix(kind, rank, seed=rank, shape=(300, 100))
    selection = select_rank(X, range(rank - 2, rank + 3), beta_loss=loss, random_state=0)
    assert (selection.best_rank, selection.is_at_boundary) == (rank, False)
    assert selection.method == ("holdout" if kind == "gaussian" else "thinning")
    assert (np.diff(selection.train_loss) < 0).all()
    assert selection.train_loss[-1] < selection.test_loss[-1]


def test_test_loss_estimates_noise_variance():
    generator = np.random.default_rng(0)
    X = 2 + generator.random((400, 2)) @ generator.random((2, 200)) + generator.normal(0, 0.1, (400, 200))
    selection = select_rank(X, range(1, 6), random_state=0)
    entry_loss = 0.1**2 / 2
    assert selection.test_loss.min() == pytest.approx(entry_loss, rel=0.06)
    assert selection.test_loss_se[3] == pytest.approx(entry_loss * np.sqrt(2 / (0.1 * X.size)), rel=0.2)


def test_very_sparse_matrix_uses_dropout():
    W, H = (sp.random_array(shape, density=0.08, rng=seed) for seed, shape in enumerate([(400, 4), (4, 300)]))
    X = W @ H
    X.data *= np.random.default_rng(0).gamma(100, 0.01, X.nnz)
    selection = select_rank(X, RANKS, random_state=0)
    assert (selection.method, selection.best_rank) == ("dropout", 4)


def test_smoothing_does_not_bias_large_counts():
    generator = np.random.default_rng(5)
    X = generator.poisson(1e4 * generator.gamma(0.5, size=(150, 5)) @ generator.gamma(0.5, size=(5, 80)))
    selection = select_rank(X, range(4, 9), beta_loss=KL, random_state=0)
    assert selection.best_rank == 5
    assert selection.test_loss.min() == pytest.approx(0.5, rel=0.1)  # half the deviance of a Poisson count


@pytest.mark.parametrize("convert", [np.array, sp.csr_array])
def test_test_entries_do_not_reach_imputed_matrix(X, convert):
    _, problem, _ = NMF(5)._prepare_fit(convert(X + 1), None, None, None)
    split = hold_out_entries(problem.matrix, 0.1, np.random.default_rng(0))
    hidden = split._replace(test=split.test._replace(values=None))
    imputed = _rank._impute_test_entries(problem, hidden, np.random.default_rng(0)).matrix.X
    assert np.std(imputed[split.test[:2]] - split.test.values) == pytest.approx(0.3, rel=0.15)


def test_supports_solver_without_missing_values(X):
    assert select_rank(X, RANKS, solver="cd", max_iter=2000, random_state=0).best_rank == 4


def test_overdispersed_counts_are_not_thinned(X):
    counts = np.random.default_rng(0).negative_binomial(5, 5 / (5 + 30 * X + 1e-9))
    selection = select_rank(counts, RANKS, beta_loss=KL, random_state=0)
    assert (selection.method, selection.best_rank) == ("holdout", 4)


@pytest.mark.parametrize(
    "convert", [pd.DataFrame, np.float32, np.asfortranarray, sp.csc_array, da.from_array]
)
def test_accepts_input_type(X, convert):
    assert select_rank(convert(X), RANKS, random_state=0).best_rank == 4


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_rank_is_independent_of_scale(X, scale):
    assert select_rank(X * scale, RANKS, random_state=0).best_rank == 4


@pytest.mark.parametrize("marker", ["nan", "weights", "unstored"])
def test_excludes_unobserved_entries(X, marker):
    is_observed = np.random.default_rng(0).random(X.shape) < 0.7
    X, arguments = {
        "nan": (np.where(is_observed, X, np.nan), {"missing": "ignore"}),
        "weights": (np.where(is_observed, X, 100), {"weights": is_observed}),
        "unstored": (sp.coo_array((X[is_observed], is_observed.nonzero())), {"missing": "unstored"}),
    }[marker]
    selection = select_rank(X, RANKS, random_state=0, **arguments)
    assert selection.best_rank == 4
    assert selection.test_loss.min() == pytest.approx(0.3**2 / 2, rel=0.2)


def test_samples_rows_of_memory_map(X, tmp_path, monkeypatch):
    np.save(tmp_path / "X.npy", np.tile(X, (100, 1)))
    monkeypatch.setattr(_rank, "_MAX_SAMPLE_ENTRIES", X.size)
    tracemalloc.start()
    selection = select_rank(np.load(tmp_path / "X.npy", mmap_mode="r"), RANKS, random_state=0)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert selection.best_rank == 4
    assert peak_bytes < 30 * X.nbytes


@pytest.mark.filterwarnings("ignore:The best rank")
@pytest.mark.parametrize(
    ("method", "loss"), [("holdout", "frobenius"), ("holdout", KL), ("thinning", KL), ("dropout", KL)]
)
def test_sparse_matrix_stays_sparse(method, loss):
    X = sp.random_array((8000, 8000), density=5e-5, rng=0).ceil()
    tracemalloc.start()
    # Each concurrent fit has its own buffers, so the peak is proportional to n_threads.
    selection = select_rank(X, [1, 2], method=method, beta_loss=loss, tol=1e-2, random_state=0, n_threads=1)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.isfinite(selection.test_loss).all()
    assert peak_bytes < 8000**2 / 8  # the size of a bit mask


@pytest.mark.parametrize(("ranks", "end"), [([2, 3], "highest"), ([5, 6, 7], "lowest")])
def test_warns_at_boundary(X, ranks, end):
    with pytest.warns(UserWarning, match=f"is the {end} of ranks"):
        assert select_rank(X, ranks, random_state=0).is_at_boundary


def test_warns_once_about_convergence(X):
    with pytest.warns(ConvergenceWarning, match="5 of 5 fits") as records:
        select_rank(X, RANKS, max_iter=2, tol=1e-12, random_state=0)
    assert sum(issubclass(record.category, ConvergenceWarning) for record in records) == 1


def test_bits_are_independent_of_thread_count(X):
    original = X.copy()
    with simulate_cpus(3):
        first, second = (select_rank(X, RANKS, random_state=1, n_threads=count) for count in (1, 3))
    assert_array_equal(first.test_loss, second.test_loss)
    assert_array_equal(X, original)


def test_reports_progress_over_splits(X):
    calls = []
    select_rank(X, RANKS, n_splits=2, random_state=0, progress=lambda *call: calls.append(call))
    assert (calls[0], calls[-1]) == ((0, 10), (10, 10))
    assert calls == sorted(calls)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"ranks": 5}, "'ranks' must be a non-empty sequence"),
        ({"ranks": []}, "'ranks' must be a non-empty sequence"),
        ({"ranks": [0, 1]}, "'ranks' parameter must be an integer"),
        ({"test_size": 0}, "'test_size'"),
        ({"n_splits": 0}, "'n_splits'"),
        ({"method": "thinning"}, "Thinning requires integer counts"),
        ({"init": "custom"}, "init='custom'"),
    ],
)
def test_rejects_invalid_argument(X, arguments, message):
    with pytest.raises(ValueError, match=message):
        select_rank(X, **{"ranks": RANKS} | arguments)


def test_plot_shows_losses(X):
    selection = select_rank(X, RANKS, random_state=0)
    train_line, test_line, *_ = selection.plot(Figure().add_subplot()).lines
    assert_allclose(train_line.get_ydata(), selection.train_loss)
    assert_allclose(test_line.get_ydata().astype(float), selection.test_loss)
