"""Convert plain data and estimator records to JSON and named arrays, and back."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.dtypes import StringDType


@dataclass
class EstimatorRecord:
    """An estimator as plain data. The values of nested estimators are records too."""

    package: str
    class_name: str
    parameters: dict[str, Any]
    fitted: dict[str, Any]


def encode_value(value: Any, key: str, arrays: dict[str, np.ndarray]) -> Any:
    """Return `value` as JSON in which each object has a `type`, and add its arrays to `arrays`.

    `key` is the value's dotted path in the model, which names arrays and appears in errors.
    """

    def encode_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
        return {name: encode_value(item, f"{key}.{name}", arrays) for name, item in fields.items()}

    def encode_tagged(type_name: str, content: Any) -> dict[str, Any]:
        return {"type": type_name, "value": encode_value(content, key, arrays)}

    match value:
        case np.ndarray() if value.dtype == object or isinstance(value.dtype, StringDType):
            type_name = "objects" if value.dtype == object else "strings"
            return encode_tagged(type_name, [list(value.shape), list(value.flat)])
        case np.ndarray():
            arrays[key] = np.asarray(value)
            return {"type": "array", "value": key}
        case np.generic():
            return encode_tagged("scalar", [value.dtype.str, value.item()])
        case float() if not math.isfinite(value):
            return encode_tagged("float", str(value))
        case None | bool() | int() | float() | str():
            return value
        case list():
            return [encode_value(item, f"{key}.{index}", arrays) for index, item in enumerate(value)]
        case tuple():
            return encode_tagged("tuple", list(value))
        case range():
            return encode_tagged("range", [value.start, value.stop, value.step])
        case Mapping():
            return encode_tagged("dict", [list(pair) for pair in value.items()])
        case np.random.RandomState():
            return encode_tagged("random_state", value.get_state())
        case EstimatorRecord():
            return {
                "type": "estimator",
                "package": value.package,
                "class": value.class_name,
                "parameters": encode_fields(value.parameters),
                "fitted": encode_fields(value.fitted),
            }
        case _ if hasattr(value, "__array__"):  # such as a data frame of fixed components
            return encode_value(np.asarray(value), key, arrays)
    raise create_unsupported_type_error(value, key)


def decode_value(node: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    """Invert `encode_value`."""

    def decode_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
        return {name: decode_value(item, arrays) for name, item in fields.items()}

    if isinstance(node, list):
        return [decode_value(item, arrays) for item in node]
    if not isinstance(node, dict):
        return node
    if node["type"] == "estimator":
        parameters, fitted = decode_fields(node["parameters"]), decode_fields(node["fitted"])
        return EstimatorRecord(node["package"], node["class"], parameters, fitted)
    match node["type"], decode_value(node["value"], arrays):
        case "array", key:
            return arrays[key]
        case "objects", [shape, items]:
            return np.fromiter(items, dtype=object).reshape(shape)
        case "strings", [shape, items]:
            return np.array(items, StringDType(coerce=False)).astype(StringDType()).reshape(shape)
        case "scalar", [dtype, item]:
            return np.dtype(dtype).type(item)
        case "float", text:
            return float(text)
        case "tuple", items:
            return tuple(items)
        case "range", bounds:
            return range(*bounds)
        case "dict", pairs:
            return dict(pairs)
        case "random_state", state:
            random_state = np.random.RandomState()
            random_state.set_state(state)
            return random_state
    raise ValueError(f"it contains a value of the unknown type {node['type']!r}")


def create_unsupported_type_error(value: object, key: str) -> TypeError:
    """Return the error for a value that no model file can store."""
    type_name = f"{type(value).__module__}.{type(value).__name__}"
    return TypeError(
        f"Cannot save {key}, a {type_name}: only fastnmf's estimators and plain data are stored."
    )
