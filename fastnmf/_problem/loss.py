"""The two terms of the objective: the loss and the penalty."""

from dataclasses import dataclass
from typing import NamedTuple

from .._runtime import FLOAT64, get_core
from .matrix import Array

NAMED_LOSSES = get_core(FLOAT64).NAMED_LOSSES  # name -> beta; each file of _kernels/losses/ registers one
_BETA_DIVERGENCE_NAMES: dict[float, str] = {2: "frobenius", 1: "kullback-leibler", 0: "itakura-saito"}


@dataclass(frozen=True, slots=True)
class Loss:
    """A divergence d(x, y), summed over the entries x of X and y of W H."""

    name: str  # a key of NAMED_LOSSES, or "beta" for the general beta divergence
    beta: float  # the degree of homogeneity: d(c x, c y) = c^beta d(x, y)

    @classmethod
    def from_parameter(cls, beta_loss: str | float) -> Loss:
        if isinstance(beta_loss, str):
            return cls(beta_loss, float(NAMED_LOSSES[beta_loss]))
        return cls(_BETA_DIVERGENCE_NAMES.get(beta_loss, "beta"), float(beta_loss))

    @property
    def is_frobenius(self) -> bool:
        return self.name == "frobenius"

    @property
    def is_kullback_leibler(self) -> bool:
        return self.name == "kullback-leibler"

    @property
    def requires_positive_data(self) -> bool:
        """Whether d(0, y) is infinite."""
        return self.beta <= 0

    @property
    def update_exponent(self) -> float:
        """The exponent that makes multiplicative updates monotone (Fevotte and Idier, 2011)."""
        return 1 / (2 - self.beta) if self.beta < 1 else 1 / max(self.beta - 1, 1)


FROBENIUS = Loss.from_parameter("frobenius")
KULLBACK_LEIBLER = Loss.from_parameter("kullback-leibler")


class Penalty(NamedTuple):
    """l1 * sum(F) + l2 * sum(F^2) / 2, for a factor F."""

    l1: float = 0.0
    l2: float = 0.0

    def compute_value(self, factor: Array) -> float:
        if not any(self):
            return 0.0
        return float(self.l1 * factor.sum(dtype=float) + self.l2 * (factor * factor).sum(dtype=float) / 2)
