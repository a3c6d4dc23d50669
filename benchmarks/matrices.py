"""Matrices for the benchmarks: synthetic ones, scikit-learn's bundled digits, and real ones if present."""

import os
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import kl_div
from sklearn.datasets import load_digits

KL, FROBENIUS = "kullback-leibler", "frobenius"
REAL_RANKS = {"faces": 49, "hyperspectral": 16, "documents": 20, "cells": 10}
RANKS = {"small": 5, "digits": 16, "tall": 20, "wide": 20, "fortran": 20, "csr": 20, "csc": 20}
if os.environ.get("FASTNMF_DATA"):
    RANKS |= REAL_RANKS


def make_synthetic_matrix(
    rows: int, columns: int, rank: int, density: float = 1.0, dtype: Any = np.float32
) -> Any:
    """Return a noisy product of 2 * `rank` components of decaying strength, so that no fit is exact."""
    random, component_count = np.random.default_rng(0), 2 * rank
    W = (random.gamma(0.5, size=(rows, component_count)) / np.sqrt(np.arange(1, component_count + 1))).astype(
        dtype
    )
    H = random.gamma(0.5, size=(component_count, columns)).astype(dtype)
    if density == 1:
        return W @ H * (0.7 + 0.6 * random.random((rows, columns), dtype))
    # Each entry is drawn from one component, like the words of a topic model.
    entry_counts = random.multinomial(
        int(density * rows * columns), W.sum(axis=0, dtype=float) / W.sum(dtype=float)
    )
    coordinates = [
        np.concatenate(
            [random.choice(len(p), n, p=p / p.sum()) for p, n in zip(F, entry_counts, strict=True)]
        )
        for F in (W.T.astype(float), H.astype(float) ** 2)
    ]
    return sp.csr_array((np.ones(len(coordinates[0]), dtype), coordinates), shape=(rows, columns))


@cache
def load_matrix(name: str, row_count: int | None = 1500) -> Any:
    """`row_count` limits the real sparse matrices."""
    if name in REAL_RANKS:
        path = Path(os.environ["FASTNMF_DATA"], "matrices", f"{name}.npz")
        if name in ("documents", "cells"):
            return sp.csr_array(sp.load_npz(path), dtype=np.float64)[:row_count]
        X = np.load(path)["X"]
        return X / np.float32(255) if X.dtype == np.uint8 else X
    return {
        "small": lambda: make_synthetic_matrix(100, 50, 5, dtype=np.float64),
        "digits": lambda: load_digits().data,
        "tall": lambda: make_synthetic_matrix(10_000, 250, 20),
        "wide": lambda: np.ascontiguousarray(load_matrix("tall").T),
        "fortran": lambda: np.asfortranarray(load_matrix("tall")),
        "csr": lambda: make_synthetic_matrix(5000, 3000, 20, 0.01),
        "csc": lambda: load_matrix("csr").tocsc(),
    }[name]()


def get_sklearn_solver(loss: Any) -> str:
    """Return the solver that a scikit-learn user has to pass for this loss."""
    return "cd" if loss == FROBENIUS else "mu"


def draw_initial_factors(X: Any, rank: int) -> tuple[np.ndarray, np.ndarray]:
    random, scale = np.random.default_rng(0), 2 * np.sqrt(X.mean() / rank)
    W, H = (scale * random.random(shape) for shape in [(X.shape[0], rank), (rank, X.shape[1])])
    return W.astype(X.dtype), H.astype(X.dtype)


def compute_loss(X: Any, W: np.ndarray, H: np.ndarray, loss: str, weights: Any = 1.0) -> float:
    """Return the Frobenius or KL loss over the entries that are not NaN, independently of both libraries."""
    total, weights = 0.0, np.broadcast_to(weights, X.shape)
    X, H = X.tocsr() if sp.issparse(X) else X, H.astype(float)
    for start in range(0, X.shape[0], 500):
        rows = slice(start, start + 500)
        data, product = (X[rows].toarray() if sp.issparse(X) else X[rows]).astype(float), W[rows] @ H
        losses = kl_div(data, np.maximum(product, 1e-7)) if loss == KL else (data - product) ** 2 / 2
        total += np.nansum(weights[rows] * losses)
    return total
