"""Inspection and comparison of fitted components."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from .._problem.matrix import Array
from .._problem.parameters import POSITIVE_INTEGER


class ComponentMatch(NamedTuple):
    """Pair i is component `first_indices[i]` of one model and `second_indices[i]` of the other."""

    first_indices: Array
    second_indices: Array
    cosines: Array


def find_top_features(
    model: Any, n: int = 10, feature_names: Sequence[Any] | None = None
) -> list[dict[Any, float]]:
    """Return, for each component, its `n` largest positive entries as ``{name: value}``, the largest first.

    `model` is a fitted estimator or a matrix of components. The names default to those of the columns that it
    was fitted on, or else to the column indices. A repeated name appears once, with its largest value.
    """
    POSITIVE_INTEGER.check_value("n", n)
    H, model_names = _get_components(model)
    names = model_names or range(H.shape[1])
    if feature_names is not None:
        names = np.asarray(feature_names, dtype=object).tolist()
    if len(names) != H.shape[1]:
        raise ValueError(f"feature_names has {len(names)} names, but the model has {H.shape[1]} features.")
    top_features: list[dict[Any, float]] = [{} for _ in H]
    for component, features in zip(H, top_features, strict=True):
        for index in np.argsort(-component, kind="stable"):
            if len(features) == n or component[index] <= 0:
                break
            features.setdefault(names[index], float(component[index]))
    return top_features


def match_components(first: Any, second: Any) -> ComponentMatch:
    """Pair the components of two models one to one, maximizing the sum of their cosines.

    Each is a fitted estimator, or a matrix or data frame of components. If both have feature names, the
    features are aligned by name. The surplus components of the higher rank stay unpaired.
    """
    from scipy.optimize import linear_sum_assignment
    from sklearn.metrics.pairwise import cosine_similarity

    (first_H, first_names), (second_H, second_names) = _get_components(first), _get_components(second)
    if first_names and second_names and first_names != second_names:
        indices = {name: index for index, name in enumerate(second_names)}
        if sorted(first_names) != sorted(indices):
            raise ValueError("The two models must have the same feature names, each occurring once.")
        second_H = second_H[:, [indices[name] for name in first_names]]
    if first_H.shape[1] != second_H.shape[1]:
        raise ValueError(f"The two models have {first_H.shape[1]} and {second_H.shape[1]} features.")
    cosines = cosine_similarity(first_H, second_H)
    first_indices, second_indices = linear_sum_assignment(cosines, maximize=True)
    return ComponentMatch(first_indices, second_indices, cosines[first_indices, second_indices])


def _get_components(model: Any) -> tuple[Array, Sequence[Any]]:
    """Return H, and its feature names, which may be empty."""
    if isinstance(model, BaseEstimator):
        check_is_fitted(model)
        return model.components_.astype(np.float64), list(getattr(model, "feature_names_in_", ()))
    return check_array(model, dtype=np.float64), list(getattr(model, "columns", ()))
