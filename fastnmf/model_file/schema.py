"""Declarations of an estimator's fitted attributes, and the validation of stored values against them."""

import dataclasses
from collections.abc import Callable, Mapping
from enum import Enum
from numbers import Integral, Real
from types import NoneType
from typing import Any, Literal, TypeAliasType, Union, get_args, get_origin, get_type_hints

import numpy as np
from sklearn.base import BaseEstimator

from .codec import EstimatorRecord

_SCALAR_TYPES: dict[Any, Any] = {
    int: Integral,
    float: Real,
    bool: (bool, np.bool_),
    str: str,
    NoneType: NoneType,
}
LABEL_KINDS = "biufUSOT"


class Array:
    """An array without NaN or infinities, whose `dtype.kind` is one of `kinds`.

    Each dimension is a length or a name. Equal names in one estimator must have equal lengths, and the name
    of an integer parameter or attribute stands for its value.
    """

    def __init__(self, *dimensions: int | str, kinds: str = "f", allow_infinite: bool = False) -> None:
        self.dimensions = dimensions
        self.kinds = kinds
        self.allow_infinite = allow_infinite


@dataclasses.dataclass(frozen=True)
class Nullable:
    """An attribute that is absent, None, an unfitted estimator, or else matches `declaration`."""

    declaration: Any


@dataclasses.dataclass(frozen=True)
class Schema:
    """How one estimator class is stored.

    `attributes` maps each fitted attribute that prediction needs to its declaration: an `Array`, a
    `Nullable`, a list of declarations, an estimator class, a dataclass, or the annotation of plain data.
    `check` raises `ValueError` if a fitted estimator's attributes contradict each other.
    `migrations[n]` updates a record of format version n, in place, to version n + 1. It runs before the
    migrations of nested records.
    """

    estimator_class: type[BaseEstimator]
    attributes: Mapping[str, Any]
    check: Callable[[Any], None] | None = None
    migrations: Mapping[int, Callable[[EstimatorRecord], None]] = dataclasses.field(default_factory=dict)


def require_equal(description: str, actual: Any, expected: Any) -> None:
    """Raise `ValueError` unless `actual` equals `expected`. For use in `Schema.check`."""
    if not np.array_equal(actual, expected):
        raise ValueError(f"{description} is {actual}, expected {expected}")


def restore_value(value: Any, declaration: Any, key: str, lengths: dict[str, int]) -> Any:
    """Validate `value` against `declaration`, and return it with its dataclasses and enums rebuilt.

    `key` names the value in errors. `lengths` has the named dimensions known so far, and receives new ones.
    """
    origin, arguments = get_origin(declaration), get_args(declaration)
    match declaration:
        case Array():
            return _check_array(value, declaration, key, lengths)
        case Nullable():
            is_unfitted = isinstance(value, BaseEstimator) and not get_fitted_attributes(value)
            is_null = value is None or is_unfitted
            return value if is_null else restore_value(value, declaration.declaration, key, lengths)
        case TypeAliasType():
            return restore_value(value, declaration.__value__, key, lengths)
        case list():
            if not (isinstance(value, list | tuple) and len(value) == len(declaration)):
                raise ValueError(f"{key} must be a sequence of {len(declaration)} values")
            return type(value)(
                restore_value(item, declaration[index], f"{key}[{index}]", lengths)
                for index, item in enumerate(value)
            )
        case type() if dataclasses.is_dataclass(declaration):
            return _restore_dataclass(value, declaration, key, lengths)
        case type() if issubclass(declaration, Enum):
            return declaration(value)
        case type() if issubclass(declaration, BaseEstimator):
            is_valid = type(value) is declaration and bool(get_fitted_attributes(value))
        case _ if origin is Union:
            *alternatives, last = sorted(arguments, key=lambda argument: argument is not NoneType)
            for alternative in alternatives:
                try:
                    return restore_value(value, alternative, key, lengths)
                except ValueError:
                    continue
            return restore_value(value, last, key, lengths)
        case _ if origin in (tuple, list) and isinstance(value, origin):
            is_variadic = origin is list or arguments[-1] is ...
            items = [arguments[0]] * len(value) if is_variadic else list(arguments)
            return restore_value(value, items, key, lengths)
        case _ if origin is Literal:
            is_valid = value in arguments
        case _ if isinstance(value, np.ndarray) and "ndarray" in str(declaration).lower():
            return _check_array(value, Array(*value.shape, kinds=LABEL_KINDS), key, lengths)
        case _:
            is_valid = isinstance(value, _SCALAR_TYPES.get(declaration, origin or declaration))
            is_valid = is_valid and not (isinstance(value, float | np.floating) and np.isnan(value))
    if not is_valid:
        raise ValueError(f"{key} is {value!r:.80}, expected {getattr(declaration, '__name__', declaration)}")
    return value


def get_fitted_attributes(estimator: BaseEstimator) -> dict[str, Any]:
    """Return the attributes that `fit` set."""
    return {name: value for name, value in vars(estimator).items() if is_fitted_name(name)}


def is_fitted_name(name: str) -> bool:
    """Return whether `name` follows scikit-learn's convention for public fitted attributes."""
    return name.isidentifier() and name.endswith("_") and not name.startswith("_")


def _restore_dataclass(value: Any, dataclass: type, key: str, lengths: dict[str, int]) -> Any:
    # A missing field is an error even if it has a default, because a later release may change the default.
    names = [field.name for field in dataclasses.fields(dataclass)]
    if not isinstance(value, dict):
        raise ValueError(f"{key} is {value!r:.80}, expected {dataclass.__name__}")
    if mismatched := value.keys() ^ names:
        raise ValueError(f"{key} has missing or unknown fields: {', '.join(sorted(mismatched))}")
    hints = get_type_hints(dataclass)
    return dataclass(
        **{name: restore_value(value[name], hints[name], f"{key}.{name}", lengths) for name in names}
    )


def _check_array(value: Any, declaration: Array, key: str, lengths: dict[str, int]) -> np.ndarray:
    if not (isinstance(value, np.ndarray) and value.dtype.kind in declaration.kinds):
        actual = value.dtype if isinstance(value, np.ndarray) else type(value).__name__
        raise ValueError(f"{key} has type {actual}, expected an array of kind {declaration.kinds!r}")
    for dimension, length in zip(declaration.dimensions, value.shape, strict=False):
        if isinstance(dimension, str):
            lengths.setdefault(dimension, length)
    expected_shape = tuple(lengths.get(d, d) if isinstance(d, str) else d for d in declaration.dimensions)
    if value.shape != expected_shape:
        raise ValueError(f"{key} has shape {value.shape}, expected {expected_shape}")
    if value.dtype.kind == "f" and not np.isfinite(value).all():
        has_nan = np.isnan(value).any()
        if has_nan or not declaration.allow_infinite:
            raise ValueError(f"{key} contains {'NaN' if has_nan else 'infinity'}")
    return value
