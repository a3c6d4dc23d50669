"""`transform` of the default solver, against SciPy's NNLS and L-BFGS-B."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize, nnls
from scipy.special import xlogy
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning

from fastnmf import NMF
from fastnmf._problem.config import FitContext, Problem, SolverConfig
from fastnmf._problem.validation import validate_matrix
from fastnmf._solvers.activations import create_activation_backend

from ..threads import simulate_cpus

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


def transform(X, H, beta=2, weights=None, **parameters):
    model = NMF(len(H), beta_loss=beta, **parameters)
    model.components_, (model.n_components_, model.n_features_in_) = H.astype(X.dtype), H.shape
    return model.transform(X, weights=weights)


def compute_row_losses(X, Y, beta, weights=1):
    if beta == 0:
        terms = X / Y - np.log(X / Y) - 1
    elif beta == 1:
        terms = xlogy(X, X) - xlogy(X, Y) - X + Y
    else:
        terms = (X**beta + (beta - 1) * Y**beta - beta * X * Y ** (beta - 1)) / (beta * (beta - 1))
    return (weights * terms).sum(axis=-1)


def solve_nnls(X, H, weights=1):
    roots = np.sqrt(np.broadcast_to(weights, X.shape))
    return np.array([nnls(H.T * root[:, None], x * root)[0] for x, root in zip(X, roots, strict=True)])


def compute_min_objective(x, H, initial, beta, weights=1, l1=0, l2=0):
    """Return the objective that L-BFGS-B reaches from the row `initial`."""
    scale = np.maximum(initial, 0.01 * initial.max()) + 1e-30

    def compute_objective_and_gradient(values):
        w = scale * values
        y = w @ H + 1e-100
        gradient = H @ (weights * y ** (beta - 2) * (y - x)) + l1 + l2 * w
        return compute_row_losses(x, y, beta, weights) + l1 * w.sum() + l2 * w @ w / 2, scale * gradient

    options = {"ftol": 1e-12, "gtol": 0, "maxiter": 200}
    bounds = [(1e-12, None)] * len(H)
    return minimize(
        compute_objective_and_gradient, initial / scale, jac=True, bounds=bounds, options=options
    ).fun


def make_problem(family, rank=6, shape=(70, 90), seed=0):
    """Return X and components that model it."""
    rng = np.random.default_rng(seed)
    H = rng.gamma(0.5, size=(rank, shape[1])) + 1e-3
    if family == "correlated":
        H = 1 + 0.03 * H
    elif family == "scaled columns":
        H *= 10 ** rng.uniform(-2, 2, shape[1])
    elif family == "blocks":
        H *= np.arange(rank)[:, None] % 3 == np.arange(shape[1]) % 3
    elif family == "duplicate components":
        H[-1] = H[0]
    W = rng.gamma(0.5, size=(shape[0], rank)) * (rng.random((shape[0], rank)) < 0.7) + 1e-3
    X = W @ H * rng.gamma(1e4 if family == "correlated" else 20, size=shape)
    if family == "heavy tails":
        X = rng.lognormal(0, 3, shape)
    elif family == "outliers":
        X[np.arange(shape[0]), rng.integers(shape[1], size=shape[0])] *= 1e3
    return X / X.mean(), H


def make_counts(shape=(70, 600), rank=7):
    X, H = make_problem("plain", rank, shape)
    return np.random.default_rng(1).poisson(X).astype(float), H


FAMILIES = [
    "plain",
    "correlated",
    "scaled columns",
    "blocks",
    "duplicate components",
    "heavy tails",
    "outliers",
]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("rank", [1, 6, 21])
@pytest.mark.parametrize("family", FAMILIES)
def test_frobenius_matches_nnls(family, rank, weighted):
    X, H = make_problem(family, rank)
    weights = np.random.default_rng(1).uniform(0.1, 2, X.shape) if weighted else None
    dense_weights = 1 if weights is None else weights

    expected = compute_row_losses(X, solve_nnls(X, H, dense_weights) @ H, 2, dense_weights)
    actual = compute_row_losses(X, transform(X, H, weights=weights) @ H, 2, dense_weights)

    assert_allclose(actual, expected, rtol=2e-3, atol=1e-10)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_ill_conditioned_components_match_nnls(dtype):
    X = load_breast_cancer().data
    H = NMF(10, solver="cd", tol=0, max_iter=50, random_state=0).fit(X).components_

    expected = compute_row_losses(X, solve_nnls(X, H) @ H, 2).sum()
    actual = compute_row_losses(X, transform(X.astype(dtype), H) @ H, 2).sum()

    assert actual == pytest.approx(expected, rel=1e-2)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("beta", [0, 1, 1.5, 3])
@pytest.mark.parametrize("family", FAMILIES)
def test_other_losses_reach_a_minimum(family, beta, weighted):
    X, H = make_problem(family, shape=(6, 90))
    weights = np.random.default_rng(1).uniform(0.1, 2, X.shape) if weighted else np.ones(X.shape)

    W = transform(X, H, beta, weights if weighted else None)

    expected = [compute_min_objective(X[i], H, W[i], beta, weights[i]) for i in range(len(X))]
    assert_allclose(compute_row_losses(X, W @ H, beta, weights), expected, rtol=5e-3)


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("beta", [1, 1.5, 2])
def test_penalized_rows_reach_the_minimum(beta, l1_ratio):
    X, H = make_problem("plain", shape=(6, 90))
    l1, l2 = 0.2 * X.shape[1] * np.array([l1_ratio, 1 - l1_ratio])

    W = transform(X, H, beta, alpha_W=0.2, l1_ratio=l1_ratio)

    expected = [compute_min_objective(x, H, w, beta, 1, l1, l2) for x, w in zip(X, W, strict=True)]
    actual = compute_row_losses(X, W @ H, beta) + (l1 * W + l2 * W**2 / 2).sum(axis=1)
    assert_allclose(actual, expected, rtol=1e-3)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_l1_penalty_gives_exact_zeros_and_covers_every_entry(dtype):
    X, H = make_counts()
    options = {"alpha_W": 0.1, "l1_ratio": 1}
    converged = transform(X, H, 1, tol=1e-12, **options)
    gradient = (1 - X / (converged @ H + 1e-300)) @ H.T + 0.1 * X.shape[1]
    is_clearly_zero = gradient > 0.05 * H.sum(axis=1)

    W = transform(X.astype(dtype), H, 1, **options)

    assert is_clearly_zero.sum() > 20
    assert (W[is_clearly_zero] == 0).mean() > 0.9
    assert (W @ H)[X > 0].min() > 0


@pytest.mark.parametrize("alpha", [0, 1])
@pytest.mark.parametrize("beta", [0.5, 1])
def test_tiny_entry_stays_covered_by_its_only_component(beta, alpha):
    H = np.array([[1.0, 1, 0], [1, 0, 1]])
    W = transform(np.array([[1, 3, 1e-9]]), H, beta, alpha_W=alpha, l1_ratio=1)
    assert (W @ H).min() > 0


@pytest.mark.parametrize("beta", [0, 0.5, 1])
def test_feature_without_a_component_changes_no_row(beta):
    X, H = make_problem("plain")
    H[:, 0] = 0
    expected = compute_row_losses(X[:, 1:], transform(X[:, 1:], H[:, 1:], beta) @ H[:, 1:], beta)
    actual = compute_row_losses(X[:, 1:], transform(X, H, beta) @ H[:, 1:], beta)
    assert_allclose(actual, expected, rtol=1e-3)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("missing", ["error", "ignore"])
@pytest.mark.parametrize("beta", [0, 1, 2, 3])
@pytest.mark.parametrize("family", ["correlated", "blocks", "heavy tails"])
def test_row_loss_never_increases(family, beta, missing):
    X, H = make_problem(family, rank=24)
    losses = np.array(
        [
            compute_row_losses(X, transform(X, H, beta, max_iter=count, tol=0, missing=missing) @ H, beta)
            for count in range(1, 20)
        ]
    )
    assert (losses[1:] <= losses[:-1] * (1 + 1e-9)).all()


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("family", ["heavy tails", "one outlier"])
def test_itakura_saito_rows_find_minima_as_low_as_the_fit(family, seed):
    X, _ = make_problem(family, shape=(30, 30), seed=seed)
    if family == "one outlier":
        X[0, 0] = 1e5
    model = NMF(6, beta_loss=0, max_iter=2000, random_state=0)
    expected = compute_row_losses(X, model.fit_transform(X) @ model.components_, 0).sum()
    assert compute_row_losses(X, model.transform(X) @ model.components_, 0).sum() < 1.03 * expected


def test_iteration_limit_warns():
    with pytest.warns(ConvergenceWarning):
        transform(*make_problem("plain"), 1, max_iter=1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("beta", [1, 2])
@pytest.mark.parametrize(
    "form", ["dense", "correlated", "wide", "sparse", "dense NaN", "sparse NaN", "unstored"]
)
def test_row_does_not_depend_on_its_batch(form, beta, dtype):
    X, H = make_counts((70, 9000) if form == "wide" else (600, 150))
    H = 1 + 0.03 * H if form == "correlated" else H
    missing = "ignore" if "NaN" in form else "unstored" if form == "unstored" else "error"
    if "NaN" in form:
        X[1::2, ::7] = np.nan
    X = (sp.csr_array if "sparse" in form or form == "unstored" else np.asarray)(X.astype(dtype))

    expected = transform(X, H, beta, missing=missing)

    for rows in (slice(0, 1), slice(3, 4), slice(5, 68)):
        assert_array_equal(transform(X[rows], H, beta, missing=missing), expected[rows])


@pytest.mark.parametrize("rank", [3, 7, 21])
@pytest.mark.parametrize("beta", [1, 1.5, 2])
@pytest.mark.parametrize("form", ["dense NaN", "sparse NaN", "unstored", "weighted unstored"])
def test_missing_entries_match_zero_weights(form, beta, rank):
    X, H = make_counts(rank=rank)
    rng = np.random.default_rng(2)
    is_observed = rng.random(X.shape) < 0.7
    weights = rng.uniform(0.1, 2, X.shape) if "weighted" in form else None
    dense_weights = is_observed * (1.0 if weights is None else weights)
    if "unstored" in form:
        X_missing, missing = sp.csr_array((X[is_observed], is_observed.nonzero()), X.shape), "unstored"
    else:
        X_missing, missing = np.where(is_observed, X, np.nan), "ignore"
        X_missing = sp.csr_array(X_missing) if "sparse" in form else X_missing

    expected = transform(X, H, beta, dense_weights, tol=1e-8)
    actual = transform(X_missing, H, beta, weights, missing=missing, tol=1e-8)

    assert_allclose(
        *(compute_row_losses(X, W @ H, beta, dense_weights) for W in (actual, expected)), 1e-6, 1e-6
    )


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("beta", [1, 2, 3])
def test_row_without_observed_entries_gets_zeros(beta, convert):
    X, H = make_problem("plain")
    X[3], X[4] = np.nan, 0
    assert_array_equal(transform(convert(X), H, beta, missing="ignore")[3:5], 0)


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("beta", [0, 1, 2])
@pytest.mark.parametrize("observed_count", [1, 2, 10, 12])
def test_estimates_of_few_ratings_stay_near_their_range(observed_count, beta, convert):
    rng = np.random.default_rng(0)
    H = rng.gamma(0.5, size=(10, 200))
    H /= H.sum(axis=0)
    is_observed = rng.random((100, 200)).argsort(axis=1) < observed_count
    ratings = np.clip(np.round(rng.uniform(1, 5, (100, 10)) @ H + rng.normal(0, 0.5, (100, 200))), 1, 5)
    X = np.where(is_observed, ratings, np.nan)

    estimates = transform(convert(X), H, beta, missing="ignore") @ H
    scaled_estimates = transform(convert(1e-7 * X), H, beta, missing="ignore") @ H

    assert np.quantile(estimates, 0.01) > 0
    assert estimates.max() < 10
    assert np.sqrt(np.mean((estimates - ratings) ** 2)) < 1.2
    assert_allclose(scaled_estimates, 1e-7 * estimates, rtol=1e-6, atol=1e-15)


@pytest.mark.parametrize("beta", [1, 2])
def test_exact_row_is_recovered_from_few_entries(beta):
    rng = np.random.default_rng(0)
    W, H = rng.uniform(0.1, 1, (50, 5)), rng.gamma(1, size=(5, 100))
    X = np.where(rng.random((50, 100)).argsort(axis=1) < 8, W @ H, np.nan)
    assert_allclose(transform(X, H, beta, missing="ignore"), W, atol=2e-3)


def create_warm_backend(X, W, H, beta, **parameters):
    config = SolverConfig.from_parameters({"beta_loss": beta, "tol": 1e-4, "max_iter": 200, **parameters})
    problem = Problem(validate_matrix(X, config), config, len(H))
    backend = create_activation_backend(problem, FitContext(), H)
    backend.set_factors(W, H)
    return backend


@pytest.mark.parametrize("beta", [0.5, 1, 1.5])
def test_warm_start_covers_entries_that_it_left_at_zero(beta):
    X, H = make_problem("blocks")
    W = transform(X, H, beta)
    expected = compute_row_losses(X, W @ H, beta)
    W[::2, ::3] = W[1] = 0
    backend = create_warm_backend(X, W, H, beta)

    assert backend.solve_activations(200, 1e-4, warm_start=True).converged

    actual = compute_row_losses(X, backend.get_activations(backend.layout.component_scale) @ H, beta)
    assert_allclose(actual, expected, rtol=2e-3)


@pytest.mark.parametrize("beta", [0, 1, 3])
def test_converged_warm_start_takes_no_step(beta):
    X, H = make_problem("plain")
    backend = create_warm_backend(X, transform(X, H, beta, tol=1e-8), H, beta)
    assert backend.solve_activations(200, 1e-4, warm_start=True).iteration_count == 0


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("has_nan", [False, True])
@pytest.mark.parametrize("beta", [1, 2, 3])
def test_reported_loss_excludes_penalties_and_priors(beta, has_nan, convert):
    X, H = make_problem("plain")
    is_observed = (
        np.arange(X.shape[1]) < 2 * np.arange(len(X))[:, None] if has_nan else np.ones(X.shape, bool)
    )
    X_missing = convert(np.where(is_observed, X, np.nan))
    backend = create_warm_backend(X_missing, None, H, beta, missing="ignore", alpha_W=0.01, l1_ratio=0.5)

    result = backend.solve_activations(200, 1e-4)

    Y = backend.get_activations(backend.layout.component_scale) @ H
    expected = compute_row_losses(X, np.where(is_observed, Y, X), beta).sum()
    assert result.loss * backend.layout.data_scale**beta == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("beta", [1, 2])
def test_thread_count_changes_no_bit(beta):
    X, H = make_problem("plain", rank=12, shape=(3000, 300))
    expected = transform(X.astype(np.float32), H, beta, n_threads=1)
    with simulate_cpus(8):
        actual = transform(X.astype(np.float32), H, beta, n_threads=8)
    assert_array_equal(actual, expected)
