"""What a solver receives: an immutable `Problem`, and a `FitContext` with the state of one call."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from .._runtime import get_thread_count
from .loss import Loss, Penalty
from .matrix import Array, InputMatrix
from .parameters import DOMAINS, check_parameters

DEFAULT_TOL = 1e-4
_MAX_ITERATIONS = 2**31
_CONFIG_PARAMETERS = frozenset(DOMAINS) - {"random_state"}


class SolverConfig(NamedTuple):
    """The objective and the stopping rule. The fields are the validated parameters of `NMF`."""

    loss: Loss
    tol: float = DEFAULT_TOL
    max_iter: int = 200
    alpha_W: float = 0.0
    alpha_H: float = 0.0
    l1_ratio: float = 0.0
    init: str | None = None
    shuffle: bool = False
    missing: str = "error"

    @classmethod
    def from_parameters(cls, parameters: Mapping[str, Any]) -> SolverConfig:
        """Validate an estimator's parameters. Other keys, such as fitted attributes, are skipped."""
        selected = {name: value for name, value in parameters.items() if name in _CONFIG_PARAMETERS}
        try:
            return _build_config(**selected)
        except TypeError:  # raised by the cache for an unhashable value, which no domain contains
            check_parameters(selected)
            raise

    @property
    def is_penalized(self) -> bool:
        return self.alpha_W > 0 or self.alpha_H > 0

    @property
    def allows_nan(self) -> bool:
        return self.missing != "error"

    def get_penalties(self, shape: tuple[int, int]) -> tuple[Penalty, Penalty]:
        """Return the penalties of W and of H for an X of this shape."""
        W_strength, H_strength = self.alpha_W * shape[1], self.alpha_H * shape[0]
        return (
            Penalty(W_strength * self.l1_ratio, W_strength * (1 - self.l1_ratio)),
            Penalty(H_strength * self.l1_ratio, H_strength * (1 - self.l1_ratio)),
        )


# Cached because validating every parameter takes longer than transforming one row.
@lru_cache(maxsize=64, typed=True)
def _build_config(**parameters: Any) -> SolverConfig:
    check_parameters(parameters)
    alpha_W, alpha_H = parameters.get("alpha_W", 0), parameters.get("alpha_H", "same")
    return SolverConfig(
        loss=Loss.from_parameter(parameters["beta_loss"]),
        tol=float(parameters["tol"]),
        max_iter=min(int(parameters["max_iter"]), _MAX_ITERATIONS),
        alpha_W=float(alpha_W),
        alpha_H=float(alpha_W if alpha_H == "same" else alpha_H),
        l1_ratio=float(parameters.get("l1_ratio", 0)),
        init=parameters.get("init"),
        shuffle=bool(parameters.get("shuffle")),
        missing=parameters.get("missing", "error"),
    )


class FitContext(NamedTuple):
    """The resources of one call."""

    thread_count: int = 1
    random_state: Any = None  # None, a seed or a RandomState
    iteration_callback: Callable[[int], None] | None = None  # polled with the iteration count; may raise

    @classmethod
    def from_parameters(cls, parameters: Mapping[str, Any]) -> FitContext:
        """Call after `SolverConfig.from_parameters`, which validates `n_threads`."""
        random_state = parameters.get("random_state")
        DOMAINS["random_state"].check_value("random_state", random_state)
        return cls(get_thread_count(parameters.get("n_threads")), random_state)


class Problem(NamedTuple):
    """One factorization. `_replace` derives another rank, matrix or configuration without copying X."""

    matrix: InputMatrix
    config: SolverConfig
    rank: int
    fixed_components: Array = np.empty((0, 0))  # (fixed_count, n_features): the leading rows of H
    initial_factors: tuple[Array, Array] | None = None  # W and H for init="custom"

    @property
    def fixed_count(self) -> int:
        return len(self.fixed_components)

    @property
    def has_sparse_nan(self) -> bool:
        """Whether the only unobserved entries are NaN stored in a sparse X, which the kernels can impute."""
        matrix, loss = self.matrix, self.config.loss
        return (
            matrix.has_missing
            and matrix.is_sparse
            and matrix.weights is None
            and not matrix.ignores_unstored
            and (loss.is_frobenius or loss.is_kullback_leibler)
        )

    @property
    def is_quadratic(self) -> bool:
        """Whether the loss depends on the fixed factor only through X H.T and the Gram matrix H H.T."""
        return self.config.loss.is_frobenius and not self.matrix.is_weighted
