"""The estimator classes that a file may name, and their conversion to and from records."""

import dataclasses
from enum import Enum
from importlib import import_module
from numbers import Integral
from typing import Any

from sklearn.base import BaseEstimator

from .codec import EstimatorRecord, create_unsupported_type_error
from .schema import Nullable, Schema, get_fitted_attributes, is_fitted_name, restore_value

FORMAT_VERSION = 2

# The module of `schemas` for each class. It is imported on first use, because some need an optional extra.
_SCHEMA_MODULES = {
    "NMF": "factorizations",
    "MiniBatchNMF": "factorizations",
    "ConsensusNMF": "consensus",
    "ActivationFeatures": "vocalizations",
    "MFCCFunctionals": "vocalizations",
    "ScaledSVM": "vocalizations",
    "VocalizationClassifier": "vocalizations",
    "EventDetector": "events",
    "FrameFeatures": "words",
    "WordHMMs": "words",
    "WordRecognizer": "words",
}


def find_schema(class_name: str) -> Schema | None:
    """Return the schema of the class named `class_name`, or None if it cannot be stored."""
    if class_name not in _SCHEMA_MODULES:
        return None
    schemas = import_module(f".schemas.{_SCHEMA_MODULES[class_name]}", __package__).SCHEMAS
    return next(schema for schema in schemas if schema.estimator_class.__name__ == class_name)


def create_record(estimator: BaseEstimator, key: str = "model") -> EstimatorRecord:
    """Return `estimator` as a record. Dataclasses and enums in declared attributes become plain data."""
    estimator_class = type(estimator)
    schema = find_schema(estimator_class.__name__)
    if schema is None or schema.estimator_class is not estimator_class:
        raise create_unsupported_type_error(estimator, key)

    def convert(value: Any, name: str) -> Any:
        if isinstance(value, BaseEstimator):
            return create_record(value, f"{key}.{name}")
        if type(value) in (list, tuple):
            return type(value)(convert(item, name) for item in value)
        if name in schema.attributes and dataclasses.is_dataclass(value):
            return {f.name: convert(getattr(value, f.name), name) for f in dataclasses.fields(value)}
        return value.value if isinstance(value, Enum) else value

    return EstimatorRecord(
        package=_get_package(estimator_class),
        class_name=estimator_class.__name__,
        parameters={name: convert(value, name) for name, value in estimator.get_params(deep=False).items()},
        fitted={name: convert(value, name) for name, value in get_fitted_attributes(estimator).items()},
    )


def build_estimator(record: EstimatorRecord, version: int, key: str = "model") -> BaseEstimator:
    """Migrate `record` from format `version`, validate it, and return its estimator."""
    schema = find_schema(record.class_name)
    if schema is None or _get_package(schema.estimator_class) != record.package:
        raise ValueError(f"{record.package}.{record.class_name} is not one of fastnmf's estimators")
    for source_version in range(version, FORMAT_VERSION):
        if source_version in schema.migrations:
            schema.migrations[source_version](record)

    def build(value: Any, name: str) -> Any:
        if type(value) in (list, tuple):
            return type(value)(build(item, name) for item in value)
        return (
            build_estimator(value, version, f"{key}.{name}") if isinstance(value, EstimatorRecord) else value
        )

    estimator = schema.estimator_class(
        **{name: build(value, name) for name, value in record.parameters.items()}
    )
    for name, value in record.fitted.items():
        if not is_fitted_name(name):
            raise ValueError(f"{name!r} is not a fitted attribute")
        setattr(estimator, name, build(value, name))
    if record.fitted:
        _restore_attributes(estimator, schema, key)
    return estimator


def _restore_attributes(estimator: BaseEstimator, schema: Schema, key: str) -> None:
    attributes = vars(estimator)
    lengths = {name: int(value) for name, value in attributes.items() if isinstance(value, Integral)}
    for name, declaration in schema.attributes.items():
        if name in attributes:
            attributes[name] = restore_value(attributes[name], declaration, f"{key}.{name}", lengths)
        elif not isinstance(declaration, Nullable):
            raise ValueError(f"{key}.{name} is missing")
    if schema.check:
        schema.check(estimator)


def _get_package(estimator_class: type) -> str:
    return estimator_class.__module__.split(".")[1]
