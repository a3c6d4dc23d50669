"""NumPy reference implementations of the losses and updates, in float64, and the shared test matrices."""

import numpy as np
import scipy.sparse as sp
from scipy.special import xlogy

DENOMINATOR_FLOOR = np.finfo(np.float32).eps
KL, FROBENIUS = "kullback-leibler", "frobenius"
LOSSES = [FROBENIUS, KL]


def to_dense(X):
    return np.asarray(X.toarray() if sp.issparse(X) else X, dtype=np.float64)


def compute_entry_losses(X, Y, beta):
    """Return the beta divergence of each entry of Y from that of X."""
    if beta in (2, FROBENIUS):
        return (X - Y) ** 2 / 2
    if beta in (1, KL):
        return xlogy(X, X / np.maximum(Y, 1e-300)) - X + Y
    if beta == 0:
        return X / Y - np.log(X / Y) - 1
    return (X**beta + (beta - 1) * Y**beta - beta * X * Y ** (beta - 1)) / (beta * (beta - 1))


def compute_divergence(X, W, H, beta, weights=1.0):
    return (weights * compute_entry_losses(to_dense(X), to_dense(W) @ to_dense(H), beta)).sum()


def compute_relative_error(X, W, H):
    X = to_dense(X)
    return np.linalg.norm((X - to_dense(W) @ to_dense(H)) / X.max()) / np.linalg.norm(X / X.max())


def apply_multiplicative_update(X, F, G, beta, l1, l2, weights):
    """Return Lee and Seung's update of F in X ~ F G."""
    Y = np.maximum(F @ G, DENOMINATOR_FLOOR)
    numerator = (weights * X * Y ** (beta - 2)) @ G.T
    denominator = (weights * Y ** (beta - 1)) @ G.T + l1 + l2 * F
    exponent = 1 / (2 - beta) if beta < 1 else 1 / max(beta - 1, 1)
    return F * (numerator / np.where(denominator > 0, denominator, DENOMINATOR_FLOOR)) ** exponent


def apply_hals_update(X, F, G, beta, l1, l2, weights):
    """Return F after one pass of coordinate descent over its columns."""
    F, gram, numerator = F.copy(), G @ G.T + l2 * np.eye(len(G)), X @ G.T - l1
    for k in np.flatnonzero(gram.diagonal()):
        F[:, k] = np.maximum(F[:, k] + (numerator[:, k] - F @ gram[k]) / gram[k, k], 0)
    return F


def run_reference_solver(X, W, H, solver, beta, iteration_count, alpha=0.0, l1_ratio=0.0, weights=1.0):
    X, W, H = to_dense(X), to_dense(W), to_dense(H)
    update = {"mu": apply_multiplicative_update, "cd": apply_hals_update}[solver]
    weights, penalties = np.broadcast_to(weights, X.shape), alpha * np.array([l1_ratio, 1 - l1_ratio])
    for _ in range(iteration_count):
        W = update(X, W, H, beta, *penalties * X.shape[1], weights)
        H = update(X.T, H.T, W.T, beta, *penalties * X.shape[0], weights.T).T
    return W, H


def make_low_rank_matrix(rows=60, columns=30, rank=4, noise=0.0, seed=0):
    random = np.random.default_rng(seed)
    X = random.gamma(0.5, size=(rows, rank)) @ random.gamma(0.5, size=(rank, columns))
    return X * random.lognormal(0, noise, X.shape)


def make_count_matrix(rows=200, columns=90, density=0.1, seed=0):
    """Return a sparse matrix with low-rank structure, and an entry in every row and column."""
    mask = np.random.default_rng(seed).random((rows, columns)) < density
    X = make_low_rank_matrix(rows, columns, 5, 0.3, seed) * mask
    indices = np.arange(max(rows, columns))
    X[indices % rows, indices % columns] += 1
    return sp.csr_array(X)


def make_initial_factors(shape, rank, dtype=np.float64):
    random = np.random.default_rng(1)
    return tuple(random.uniform(0.2, 1, size).astype(dtype) for size in [(shape[0], rank), (rank, shape[1])])


def assert_close(actual, expected, tolerance):
    """Assert equality to within `tolerance` times the largest expected entry."""
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max())
