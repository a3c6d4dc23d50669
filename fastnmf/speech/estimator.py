"""Base classes and input validation for the estimators that take clips."""

from collections.abc import Collection, Iterable, Mapping, Sequence, Sized
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags, check_random_state, column_or_1d

from .._audio.clips import MAX_DEFAULT_RATE, Clip, as_clip_list, choose_sample_rate, read_clip_info

type RandomSeed = int | np.random.RandomState | None

FEATURE_SETS = ("nmf+mfcc", "nmf", "mfcc")
# This fraction of a class may have a lower sample rate than the model: well below the fraction of
# band-limited training copies, which every class gets.
_MAX_UPSAMPLED_FRACTION = 0.1


class ClipEstimator(BaseEstimator):
    """An estimator whose X is a list of clips, not a matrix."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.one_d_array = tags.input_tags.string = True
        return tags


class ClipTransformer(TransformerMixin, ClipEstimator):
    """A transformer of clips."""

    def fit_transform(self, X: Iterable[Clip], y: ArrayLike | None = None) -> Any:
        """Fit to the clips and return their features."""
        clips = as_clip_list(X)  # an iterator, as from `Path.glob`, can be read only once
        return self.fit(clips, y).transform(clips)


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    """Raise `ValueError` unless the parameter called `name` is one of `choices`."""
    if not (isinstance(value, str) and value in choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def select_recipe[Recipe](name: str, recipes: Mapping[str, Recipe]) -> Recipe:
    """Return the recipe called `name`.

    A recipe is a frozen dataclass of plain values. `fit` stores it as `recipe_`, and prediction reads nothing
    else, so retuning a recipe never changes a saved model.
    """
    check_choice("recipe", name, recipes)
    return recipes[name]


def draw_seed(random_state: RandomSeed) -> int:
    """Return a seed for `np.random.default_rng`, drawn from an estimator's `random_state`."""
    return int(check_random_state(random_state).randint(2**31))


def check_labels(y: ArrayLike, clips: Sized) -> NDArray[Any]:
    """Return `y` as an array with one class label for each clip."""
    if y is None:
        raise ValueError("Fitting needs a label for each clip, but y is None")
    labels = column_or_1d(np.asarray(y, object), warn=True).tolist()  # as objects, so that NaN stays NaN
    if len(labels) != len(clips):
        raise ValueError(f"Got {len(clips)} clips but {len(labels)} labels")
    for index, label in enumerate(labels):
        if not (isinstance(label, str | np.bool_) or (isinstance(label, Real) and float(label).is_integer())):
            raise ValueError(f"The label of clip {index} must be text or a whole number, not {label!r}")
    return np.array(labels)


def check_two_classes(labels: NDArray[Any]) -> None:
    """Raise `ValueError` unless `labels` has at least two distinct values."""
    if len(np.unique(labels)) < 2:
        raise ValueError(f"At least two classes are needed, but every label is {labels[0].item()!r}")


def choose_common_sample_rate(clips: Sequence[Clip], labels: NDArray[Any], sample_rate: int | None) -> int:
    """Return `sample_rate` if given, or else the highest rate that 90% of every class reaches, up to 16 kHz.

    At a higher rate, a classifier would learn the bandwidth of a class's recordings as a feature.
    """
    if sample_rate is not None:
        return choose_sample_rate(clips, sample_rate)
    rates = np.array([read_clip_info(clip, index=index).sample_rate for index, clip in enumerate(clips)])
    class_rates = [
        np.quantile(rates[labels == label], _MAX_UPSAMPLED_FRACTION, method="lower")
        for label in np.unique(labels)
    ]
    return int(min(MAX_DEFAULT_RATE, *class_rates))
