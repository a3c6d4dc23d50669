"""How a backend stores a problem, and the conversions between its scale and that of X."""

import math
from typing import Any, NamedTuple

import numpy as np

from .._core_types import LossSpec, Prior, UpdateOrder
from .._problem.config import Problem
from .._problem.loss import Loss, Penalty
from .._runtime import FLOAT32

# scikit-learn's guards: the smallest divisor, and the smallest nonzero entry of a factor under `mu`.
_SKLEARN_EPSILON = float(np.finfo(np.float32).eps)
_SKLEARN_ZERO_THRESHOLD = float(np.finfo(np.float64).eps)
_MAX_LOG_PENALTY = 60  # keeps a scaled penalty finite in float32


class Layout(NamedTuple):
    """A backend factorizes the oriented, scaled matrix A as `row_factor @ column_factor.T`.

    A is X / data_scale. The row factor is then W * component_scale / data_scale, and the column factor is
    H.T / component_scale. If `transposed`, A is the transpose and the two factors trade roles.
    """

    precision: np.dtype[Any]
    data_scale: float = 1.0
    component_scale: float = 1.0
    transposed: bool = False
    sklearn_compatible: bool = False  # use scikit-learn's guards and order of components
    imputes_missing: bool = False  # see `LossSpec`
    prior: Prior = Prior()

    def orient[T](self, first: T, second: T) -> tuple[T, T]:
        """Map values for (W, H) to values for (row factor, column factor), or the reverse."""
        return (second, first) if self.transposed else (first, second)

    def get_update_order(self, *, update_H: bool) -> UpdateOrder:
        """Return the order that updates W, and then H if `update_H`."""
        if update_H:
            return UpdateOrder.COLUMNS_THEN_ROWS if self.transposed else UpdateOrder.ROWS_THEN_COLUMNS
        return UpdateOrder.COLUMNS_ONLY if self.transposed else UpdateOrder.ROWS_ONLY

    def make_loss_spec(self, loss: Loss) -> LossSpec:
        if self.sklearn_compatible:
            return LossSpec(loss.name, loss.beta, _SKLEARN_EPSILON, _SKLEARN_EPSILON)
        # The lowest floor for which y^(beta - 2), times sums over X, stays finite.
        min_power = 1e-30 if self.precision == FLOAT32 else 1e-250
        floor = min_power ** (1 / max(2 - loss.beta, 1))
        return LossSpec(loss.name, loss.beta, floor, 0.0, self.imputes_missing, self.prior)

    def get_zero_thresholds(self, loss: Loss) -> tuple[float, float]:
        """Return the values below which multiplicative updates set an entry of W, and of H, to zero."""
        threshold = _SKLEARN_ZERO_THRESHOLD if self.sklearn_compatible else 0.0
        return threshold * (loss.beta < 1), threshold * (loss.beta <= 1)

    def scale_penalties(self, problem: Problem) -> tuple[Penalty, Penalty]:
        """Return the penalties of the scaled W and H. Logarithms avoid overflow at extreme scales."""
        config, (sample_count, feature_count) = problem.config, problem.matrix.shape
        log_data_scale, log_H_scale = math.log(self.data_scale), math.log(self.component_scale)

        def scale_penalty(strength: float, log_factor_scale: float) -> Penalty:
            if not strength:
                return Penalty()
            log_strength = math.log(strength / problem.matrix.max_weight) - config.loss.beta * log_data_scale
            l1, l2 = (
                math.exp(min(log_strength + power * log_factor_scale, _MAX_LOG_PENALTY)) for power in (1, 2)
            )
            return Penalty(l1 * config.l1_ratio, l2 * (1 - config.l1_ratio))

        return (
            scale_penalty(config.alpha_W * feature_count, log_data_scale - log_H_scale),
            scale_penalty(config.alpha_H * sample_count, log_H_scale),
        )

    def convert_to_error(self, problem: Problem, objective: Any) -> Any:
        """Return sqrt(2 * objective) at the scale of X and of the weights, for a scalar or an array."""
        with np.errstate(over="ignore"):
            scale = np.float64(self.data_scale) ** (problem.config.loss.beta / 2)
            return np.sqrt(2 * np.maximum(objective, 0)) * (scale * math.sqrt(problem.matrix.max_weight))
