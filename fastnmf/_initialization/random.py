"""Random initializations."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from .._errors import IncompatibleInputError
from .._problem.matrix import Array, InputMatrix

_DRAWS_PER_BLOCK = 1 << 20  # bounds the latency of Ctrl-C


def create_generator(random_state: Any) -> np.random.Generator:
    """Return a generator for a `random_state` parameter. A RandomState, or the global one, advances."""
    if random_state is None or isinstance(random_state, np.random.RandomState):
        random_state = check_random_state(random_state).randint(2**31)
    return np.random.default_rng(random_state)


def resolve_init(init: str | None, rank: int, shape: tuple[int, int]) -> str | None:
    """An SVD has only min(shape) components, so for a higher rank init=None becomes "random"."""
    if rank <= min(shape) or init in ("random", "custom"):
        return init
    if init is not None:
        raise IncompatibleInputError(
            f"init={init!r} needs {{parameter}} <= {min(shape)}, the shorter side of X, not {rank}.",
            "n_components",
        )
    return "random"


def draw_column_factor(column_count: int, rank: int, generator: np.random.Generator) -> Array:
    return np.abs(generator.standard_normal((column_count, rank))) / np.sqrt(rank)


def draw_sklearn_factors(matrix: InputMatrix, rank: int, random_state: Any) -> tuple[Array, Array]:
    """Return the W and H that scikit-learn draws from the same `random_state`."""
    random_state, scale = check_random_state(random_state), np.sqrt(matrix.compute_mean() / rank)
    W, H = np.empty((matrix.shape[0], rank), matrix.dtype), np.empty((rank, matrix.shape[1]), matrix.dtype)
    for factor in (H, W):
        for block in np.array_split(factor.reshape(-1), 1 + factor.size // _DRAWS_PER_BLOCK):
            block[:] = random_state.standard_normal(len(block))
            np.abs(block * scale, out=block)
    return W, H
