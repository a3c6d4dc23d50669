"""Rank selection and consensus, each in a group with the plain fits that it should be compared with."""

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.decomposition
from matrices import FROBENIUS, KL, RANKS, compute_loss, load_matrix

from fastnmf import NMF
from fastnmf.model_selection import ConsensusNMF, match_components, select_rank

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
LOSSES = {"gaussian": FROBENIUS, "dense counts": KL, "sparse counts": KL, "sparse values": FROBENIUS}


def make_planted_matrix(kind, rank, seed, shape):
    """Return X and its components."""
    generator, is_sparse = np.random.default_rng(seed), kind.startswith("sparse")
    W = generator.gamma(0.15 if is_sparse else 0.5, size=(shape[0], rank))
    H = generator.gamma(0.15 if is_sparse else 0.5, size=(rank, shape[1]))
    mean = W @ H / (W @ H).mean()
    if kind == "gaussian":
        return np.maximum(mean + 0.5 * generator.standard_normal(shape), 0), H
    counts = generator.poisson((0.1 if is_sparse else 3) * mean).astype(float)
    if kind == "sparse values":
        counts = np.log1p(counts)
    return sp.csr_array(counts) if is_sparse else counts, H


def run_once(benchmark, function):
    return benchmark.pedantic(function, rounds=1)


@pytest.mark.parametrize("kind", ["gaussian", "dense counts", "sparse counts"])
def test_planted_ranks(benchmark, kind):
    def compute_error(rank, seed):
        X, _ = make_planted_matrix(kind, rank, seed, (500, 300) if kind == "sparse counts" else (200, 100))
        ranks = range(max(1, rank - 3), rank + 6)
        return select_rank(X, ranks, beta_loss=LOSSES[kind], random_state=seed).best_rank - rank

    errors = run_once(benchmark, lambda: [compute_error(3 + index % 12, 2000 + index) for index in range(36)])
    exact_rate, near_rate = (np.mean(np.abs(errors) <= limit) for limit in (0, 1))
    print(f"{kind}: exact in {exact_rate:.0%}, within one in {near_rate:.0%}")
    assert exact_rate >= 0.8
    assert near_rate >= 0.95


@pytest.mark.parametrize("variant", ["plain fits", "select_rank"])
@pytest.mark.parametrize(("kind", "loss"), LOSSES.items())
def test_sweep(benchmark, kind, loss, variant):
    benchmark.group = f"ranks 2 to 20, {kind}"
    X, ranks = make_planted_matrix(kind, 8, 0, (2000, 500))[0], range(2, 21)
    if variant == "select_rank":
        selection = run_once(benchmark, lambda: select_rank(X, ranks, beta_loss=loss, random_state=0))
        assert abs(selection.best_rank - 8) <= 1
    else:
        models = run_once(
            benchmark, lambda: [NMF(rank, beta_loss=loss, random_state=0).fit(X) for rank in ranks]
        )
        assert models[-1].reconstruction_err_ < models[0].reconstruction_err_


@pytest.mark.skipif("cells" not in RANKS, reason="FASTNMF_DATA is not set")
@pytest.mark.parametrize("variant", ["100 restarts", "1 scikit-learn fit"])
def test_restarts_on_genes(benchmark, variant):
    benchmark.group = "the 2,000 most often detected genes, rank 10"
    counts = load_matrix("cells", row_count=None)
    X = counts[:, np.argsort(-(counts > 0).sum(axis=0), kind="stable")[:2000]].toarray()
    X /= X.std(axis=0)
    model = ConsensusNMF(10, random_state=0)
    if variant == "1 scikit-learn fit":
        model = sklearn.decomposition.NMF(10, init="random", max_iter=1000, random_state=0)
    W = run_once(benchmark, lambda: model.fit_transform(X))
    expected = NMF(10, random_state=0).fit(X).reconstruction_err_ ** 2 / 2
    assert compute_loss(X, W, model.components_, FROBENIUS) == pytest.approx(expected, rel=3e-3)


def test_restarts_on_mutation_catalog(benchmark):
    X, H = make_planted_matrix("dense counts", 10, 0, (96, 500))
    model = run_once(benchmark, lambda: ConsensusNMF(10, beta_loss=KL, random_state=0).fit(X))
    assert match_components(model, H).cosines.min() > 0.9


def test_restarts_on_100000_cells(benchmark):
    generator = np.random.default_rng(0)
    H = generator.gamma(0.15, size=(10, 2000))
    blocks = (generator.poisson(0.5 * generator.gamma(0.15, size=(1000, 10)) @ H) for _ in range(100))
    X = sp.vstack([sp.csr_array(block, dtype=np.float32) for block in blocks], "csr")
    model = run_once(benchmark, lambda: ConsensusNMF(10, random_state=0).fit(X))
    assert match_components(model, H).cosines.min() > 0.98
