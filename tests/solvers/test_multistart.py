"""Matrices with many local minima or a wide range of values, on which one initialization is not enough."""

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.decomposition
from scipy.optimize import linear_sum_assignment
from sklearn.datasets import load_digits
from sklearn.preprocessing import normalize

from fastnmf import NMF

from ..reference import KL, assert_close, compute_divergence, make_low_rank_matrix

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def make_block_matrix(random, shape):
    row_groups, column_groups = (random.integers(5, size=length) for length in shape)
    return make_noisy_product(random, shape) * np.equal.outer(row_groups, column_groups)


def make_noisy_product(random, shape):
    product = random.exponential(size=(shape[0], 4)) ** 2 @ random.exponential(size=(4, shape[1])) ** 2
    return product * random.lognormal(0, 0.2, shape)


def make_matrix_with_outliers(random, shape):
    X = make_noisy_product(random, shape)
    X.flat[random.choice(X.size, 2)] = 1e6
    return X


FAMILIES = {
    "product": make_noisy_product,
    "blocks": make_block_matrix,
    "outliers": make_matrix_with_outliers,
    "one-hot": lambda random, shape: random.multinomial(1, np.full(shape[1], 1 / shape[1]), shape[0]) * 1.0,
    "counts": lambda random, shape: random.poisson(make_noisy_product(random, shape) / 40) * 1.0,
    "pareto": lambda random, shape: random.pareto(0.8, shape),
    "scaled rows": lambda random, shape: (
        make_noisy_product(random, shape) * np.logspace(-3, 3, shape[0])[:, None]
    ),
}


def compute_fit_loss(model, X, **options):
    with np.errstate(divide="ignore", invalid="ignore"):
        return compute_divergence(X, model.fit_transform(X, **options), model.components_, model.beta_loss)


def compute_sklearn_loss(X, rank, beta):
    solver = "cd" if beta == 2 else "mu"
    return compute_fit_loss(sklearn.decomposition.NMF(rank, beta_loss=beta, solver=solver, random_state=0), X)


def compute_min_cosine(expected, actual):
    cosines = normalize(expected) @ normalize(actual).T
    return cosines[linear_sum_assignment(cosines, maximize=True)].min()


@pytest.mark.filterwarnings("ignore:Maximum number of iterations")
@pytest.mark.parametrize("family", FAMILIES)
def test_loss_is_finite_reported_and_no_worse_than_sklearn(family):
    ratios = []
    for seed, beta in enumerate([2, 1, 3, 1.5, 2, 1, 1, 2.5]):
        random = np.random.default_rng(seed)
        X, rank = FAMILIES[family](random, random.integers(20, 90, 2)), int(random.integers(1, 9))
        model, slack = NMF(rank, beta_loss=beta, random_state=seed), 1e-6 * (X**beta).sum()
        loss = compute_fit_loss(model, X)
        assert model.reconstruction_err_**2 / 2 == pytest.approx(loss, rel=1e-3, abs=slack)
        assert compute_divergence(X, model.transform(X), model.components_, beta) <= 1.05 * loss + slack
        ratios.append((loss - slack) / compute_sklearn_loss(X, rank, beta))
    assert np.sort(ratios)[-2] <= 1.02
    assert max(ratios) <= 1.2


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("init", [None, "nndsvd", "random"])
def test_rank_one_kl_fit_is_outer_product_of_margins(init, convert):
    X = np.array([[3.0, 2, 0, 0], [1, 4, 0, 0], [0, 0, 1, 2], [0, 0, 2, 1]])
    model = NMF(1, beta_loss=KL, init=init, random_state=0)
    W = model.fit_transform(convert(X))
    assert_close(W @ model.components_, np.outer(X.sum(axis=1), X.sum(axis=0)) / X.sum(), 1e-3)
    assert model.reconstruction_err_ == pytest.approx(4.8555, abs=1e-4)


def test_custom_factors_with_zero_product_reach_finite_kl_loss():
    X, W, H = np.array([[3.0, 0], [0, 2]]), np.array([[1.0], [0]]), np.array([[1.0, 0]])
    loss = compute_fit_loss(NMF(1, beta_loss=KL, init="custom"), X, W=W, H=H)
    assert loss == pytest.approx(3 * np.log(5 / 3) + 2 * np.log(5 / 2), rel=1e-3)


@pytest.mark.parametrize("seed", range(5))
def test_rank_one_itakura_saito_fit_of_heavy_tails(seed):
    X = np.random.default_rng(seed).lognormal(0, 3, (50, 100))
    assert 170 < NMF(1, beta_loss="itakura-saito", random_state=seed).fit(X).reconstruction_err_ < 200


@pytest.mark.parametrize("beta", [2, 1, 3])
def test_huge_entry_does_not_hide_other_entries(beta):
    X = load_digits().data[:500]
    expected = compute_fit_loss(NMF(7, beta_loss=beta, random_state=0), X)
    X[3, 20] = 1e8 if beta < 3 else 1e5
    assert compute_fit_loss(NMF(8, beta_loss=beta, random_state=0), X) < 1.1 * expected


@pytest.mark.parametrize("init", [None, "random"])
@pytest.mark.parametrize("seed", range(2))
def test_weak_kl_components_are_recovered(seed, init):
    random = np.random.default_rng(seed)
    W, H = (
        random.exponential(size=shape) * random.integers(2, size=shape) for shape in ((1500, 6), (6, 120))
    )
    model = NMF(6, beta_loss=KL, init=init, random_state=seed).fit(W * np.geomspace(1, 1e-3, 6) @ H)
    assert compute_min_cosine(H, model.components_) > 0.95


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("sample_count", [300, 6000])
def test_correlated_spectra_with_pure_samples_are_recovered(sample_count, transposed):
    random, axis = np.random.default_rng(0), np.linspace(0, 1, 200)
    H = np.sin(np.pi * axis) ** 2 + 0.2 * np.exp(-(((axis - random.random((5, 1))) / 0.02) ** 2))
    H[:, :5] = 0.05 * np.eye(5)
    W = random.permutation(np.vstack([np.eye(5), random.dirichlet(np.full(5, 0.4), sample_count)]))
    X = np.abs(W @ H + random.normal(0, 5e-5, (len(W), 200)))
    model = NMF(5, random_state=0)
    components = model.fit_transform(X.T).T if transposed else model.fit(X).components_
    assert compute_min_cosine(H, components) > 0.995


@pytest.mark.parametrize("seed", range(3))
def test_random_init_finds_rare_cluster(seed):
    random = np.random.default_rng(seed)
    H = 1 + 2.5 * (random.random((6, 300)) < 0.06)
    X = random.poisson(H[random.choice(6, 1500, p=[0.4, 0.3, 0.2, 0.06, 0.025, 0.015])]).astype(float)
    components = NMF(6, init="random", random_state=seed).fit(X).components_
    assert compute_min_cosine(H - 1, normalize(components) - np.median(normalize(components), axis=0)) > 0.7


def test_l1_penalty_gives_exact_zeros_with_kl():
    X, options = (
        load_digits().data[:600],
        {"beta_loss": KL, "alpha_W": 0.01, "l1_ratio": 1, "random_state": 0},
    )
    H, expected = (
        NMF(8, solver=solver, max_iter=1000, **options).fit(X).components_ for solver in ("auto", "mu")
    )
    assert (H == 0).mean() > 0.9 * (expected == 0).mean()
    assert ((H > 0) & (1e-6 * H.max() > H)).mean() < 0.01


@pytest.mark.parametrize("beta", [2, 1, 0])
def test_row_sample_gives_loss_of_full_fit(beta):
    X = make_low_rank_matrix(20_000, 60, 6, noise=0.2).astype(np.float32) + 0.01
    # An explicit initialization takes no sample.
    actual, expected = (
        NMF(6, beta_loss=beta, init=init, random_state=0).fit(X) for init in (None, "nndsvda")
    )
    assert actual.reconstruction_err_ < 1.005 * expected.reconstruction_err_
