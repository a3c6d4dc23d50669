"""The domain of each public parameter."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from .._errors import InvalidParameterError
from .loss import NAMED_LOSSES


@dataclass(frozen=True)
class Domain:
    """The values of a parameter: the `literals`, and those that satisfy `predicate`."""

    literals: tuple[str | None, ...] = ()
    description: str = ""
    predicate: Callable[[Any], Any] = lambda value: False

    def with_literals(self, *literals: str | None) -> Domain:
        return replace(self, literals=literals)

    def check_value(self, name: str, value: Any) -> None:
        if (value is None or isinstance(value, str)) and value in self.literals:
            return
        if not self.predicate(value):
            choices = " or ".join(filter(None, [self.description, *map(repr, self.literals)]))
            raise InvalidParameterError(
                f"The '{{parameter}}' parameter must be {choices}, not {value!r}.", name
            )


def _make_interval(description: str, types: Any, low: float, high: float = math.inf) -> Domain:
    return Domain(
        (),
        description,
        lambda value: isinstance(value, types) and low <= value <= high and math.isfinite(value),
    )


# The built-in types come first, because isinstance is slow for an abstract class.
_INTEGER_TYPES = (int, Integral)
_REAL_TYPES = (float, int, Real)

POSITIVE_INTEGER = _make_interval("an integer of at least 1", _INTEGER_TYPES, 1)
NON_NEGATIVE_NUMBER = _make_interval("a finite number of at least 0", _REAL_TYPES, 0)
FRACTION = _make_interval("a number from 0 to 1", _REAL_TYPES, 0, 1)
BOOLEAN = Domain((), "True or False", lambda value: isinstance(value, (bool, np.bool_)))
_SEED = _make_interval("an integer from 0 to 2**32 - 1", _INTEGER_TYPES, 0, 2**32 - 1)

# The solver registry checks `solver`.
DOMAINS = {
    "n_components": POSITIVE_INTEGER.with_literals("auto", None),
    "init": Domain((None, "random", "nndsvd", "nndsvda", "nndsvdar", "custom")),
    "beta_loss": _make_interval("a finite number", _REAL_TYPES, -math.inf).with_literals(*NAMED_LOSSES),
    "tol": NON_NEGATIVE_NUMBER,
    "max_iter": POSITIVE_INTEGER,
    "random_state": Domain(
        (None,),
        f"{_SEED.description} or a numpy.random.RandomState",
        lambda value: isinstance(value, np.random.RandomState) or _SEED.predicate(value),
    ),
    "alpha_W": NON_NEGATIVE_NUMBER,
    "alpha_H": NON_NEGATIVE_NUMBER.with_literals("same"),
    "l1_ratio": FRACTION,
    "verbose": _make_interval("a boolean or an integer of at least 0", (*_INTEGER_TYPES, np.bool_), 0),
    "shuffle": BOOLEAN,
    "missing": Domain(("error", "ignore", "unstored")),
    "n_init": POSITIVE_INTEGER,
    "n_threads": _make_interval("an integer from 1 to 1024", _INTEGER_TYPES, 1, 1024).with_literals(None),
    "batch_size": POSITIVE_INTEGER,
    "max_no_improvement": POSITIVE_INTEGER.with_literals(None),
    "forget_factor": FRACTION,
    "fresh_restarts": BOOLEAN,
    "fresh_restarts_max_iter": POSITIVE_INTEGER,
    "transform_max_iter": POSITIVE_INTEGER.with_literals(None),
}


def check_parameters(parameters: Mapping[str, Any]) -> None:
    """Raise InvalidParameterError for a value outside its domain. Names without a domain are skipped."""
    for name, value in parameters.items():
        if domain := DOMAINS.get(name):
            domain.check_value(name, value)
