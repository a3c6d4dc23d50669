"""Matrices of a known rank."""

import numpy as np
import scipy.sparse as sp

KL = "kullback-leibler"
LOSSES = {"gaussian": "frobenius", "dense counts": KL, "sparse counts": KL}


def make_planted_matrix(kind, rank, seed, shape=(200, 80)):
    """Return X and its components."""
    generator = np.random.default_rng(seed)
    concentration = 0.15 if kind == "sparse counts" else 0.5
    W, H = (generator.gamma(concentration, size=size) for size in [(shape[0], rank), (rank, shape[1])])
    mean = W @ H / (W @ H).mean()
    if kind == "gaussian":
        return np.maximum(mean + 0.3 * generator.standard_normal(shape), 0), H
    if kind == "dense counts":
        return generator.poisson(5 * mean).astype(float), H
    return sp.csr_array(generator.poisson(0.3 * mean).astype(float)), H
