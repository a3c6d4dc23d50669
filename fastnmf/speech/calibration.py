"""Calibrated probabilities and the rejection of unknown sounds, from a classifier's held-out scores."""

from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from sklearn.utils import check_scalar

_FOLD_COUNT = 3
_QUANTILE_COUNT = 101
_LOG_TEMPERATURE_BOUNDS = (-7.0, 9.0)


@dataclass(frozen=True)
class Calibration:
    """A softmax temperature, and the distribution of held-out training clips' acceptance scores.

    An acceptance score is higher the more a clip resembles the training clips.
    """

    temperature: float
    acceptance_quantiles: tuple[float, ...]  # equally spaced from the minimum to the maximum; may be empty

    def compute_probabilities(self, class_scores: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return the probabilities for `class_scores` of shape (n_clips, n_classes)."""
        return softmax(class_scores / self.temperature, axis=1)

    def reject_labels(
        self,
        labels: NDArray[Any],
        acceptance_scores: NDArray[np.float64],
        false_rejection_rate: float,
        unknown_label: object,
    ) -> NDArray[Any]:
        """Return `labels` with `unknown_label` where the score is below that quantile of the known clips'."""
        if not self.acceptance_quantiles:
            raise ValueError("false_rejection_rate requires a class with at least two training clips")
        levels = np.linspace(0, 1, len(self.acceptance_quantiles))
        threshold = np.interp(false_rejection_rate, levels, self.acceptance_quantiles)
        replacement = np.array(unknown_label)
        if replacement.dtype.kind != labels.dtype.kind:
            labels, replacement = labels.astype(object), replacement.astype(object)
        return np.where(acceptance_scores < threshold, replacement, labels)


def check_false_rejection_rate(false_rejection_rate: float) -> None:
    """Raise unless `false_rejection_rate` is in [0, 1)."""
    check_scalar(
        false_rejection_rate, "false_rejection_rate", Real, min_val=0, max_val=1, include_boundaries="left"
    )


def split_held_out(codes: NDArray[np.intp], groups: NDArray[np.intp]) -> Iterator[NDArray[np.bool_]]:
    """Yield masks of held-out rows. A group, such as a clip with its copies, is held out whole.

    Each fold is a contiguous third of each class's groups, which keeps a corpus's speakers mostly apart.
    A class with one group is never held out, so every training set has every class.
    """
    folds = np.full(len(codes), -1)
    for code in np.unique(codes):
        class_groups, ranks = np.unique(groups[codes == code], return_inverse=True)
        if len(class_groups) > 1:
            folds[codes == code] = ranks * _FOLD_COUNT // len(class_groups)
    for fold in np.unique(folds[folds >= 0]):
        yield folds == fold


def fit_calibration(
    class_scores: NDArray[np.float64], codes: NDArray[np.intp], acceptance_scores: NDArray[np.float64]
) -> Calibration:
    """Fit to held-out `class_scores` of shape (n_rows, n_classes), whose true columns are `codes`.

    `acceptance_scores` has one value for each held-out clip; `class_scores` may also have rows for copies.
    As in Platt scaling, the targets are smoothed by the number of clips, so that a held-out set without
    errors gives no certainty.
    """
    error_rate = 1 / (len(acceptance_scores) + 2)
    targets = np.full(class_scores.shape, error_rate / (class_scores.shape[1] - 1))
    targets[np.arange(len(codes)), codes] = 1 - error_rate

    def compute_cross_entropy(log_temperature: float) -> float:
        return -float((targets * log_softmax(class_scores / np.exp(log_temperature), axis=1)).sum())

    result = minimize_scalar(compute_cross_entropy, bounds=_LOG_TEMPERATURE_BOUNDS, method="bounded")
    quantiles = np.quantile(acceptance_scores, np.linspace(0, 1, _QUANTILE_COUNT), method="weibull")
    return Calibration(float(np.exp(result.x)), tuple(quantiles.tolist()))
