"""The vocalization classifier's acceptance score, and its calibration by cross-validation."""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist
from sklearn.base import clone

from ..calibration import Calibration, fit_calibration, split_held_out
from .svm import ScaledSVM

# Where no clip can be held out: a margin of 1 over the only other class gives a probability of 0.88.
_DEFAULT_TEMPERATURE = 1.0
_MIN_DISTANCE = 1e-6  # a training clip's distance to itself is rounding error, of either sign


def compute_acceptance(
    svm: ScaledSVM,
    features: NDArray[np.float64],
    noise_features: NDArray[np.float64] | None,
    novelty_weight: float,
) -> NDArray[np.float64]:
    """Return log(d_noise / d_class) - `novelty_weight` * log(d_class) for each row of `features`.

    d_class is the squared distance to the nearest support vector of the predicted class, and d_noise that
    to the nearest row of `noise_features`, if there are any. d_class alone would accept noise, which lies
    among the noisy training copies.
    """
    scores = -(1 + novelty_weight) * np.log(np.maximum(svm.compute_scores(features).distances, _MIN_DISTANCE))
    if noise_features is not None:
        distances = svm.gamma_ * cdist(features * svm.scale_, noise_features * svm.scale_, "sqeuclidean")
        scores += np.log(np.maximum(distances.min(axis=1), _MIN_DISTANCE))
    return scores


def calibrate_svm(
    svm: ScaledSVM,
    features: NDArray[np.float64],
    codes: NDArray[np.intp],
    clip_indices: NDArray[np.intp],
    is_copy: NDArray[np.bool_],
    noise_features: NDArray[np.float64] | None,
    novelty_weight: float,
) -> Calibration:
    """Cross-validate the unfitted `svm`, holding out each clip together with its copies."""
    margins, held_out_codes, acceptance_scores = [], [], []
    for is_held_out in split_held_out(codes, clip_indices):
        fold_svm = clone(svm).fit(features[~is_held_out], codes[~is_held_out])
        margins.append(fold_svm.compute_scores(features[is_held_out]).margins)
        held_out_codes.append(codes[is_held_out])
        clip_features = features[is_held_out & ~is_copy]
        acceptance_scores.append(compute_acceptance(fold_svm, clip_features, noise_features, novelty_weight))
    if not margins:
        return Calibration(_DEFAULT_TEMPERATURE, ())
    return fit_calibration(
        np.vstack(margins), np.concatenate(held_out_codes), np.concatenate(acceptance_scores)
    )
