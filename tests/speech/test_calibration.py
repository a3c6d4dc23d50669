import numpy as np
import pytest
from scipy.special import softmax

from fastnmf.speech.calibration import Calibration, fit_calibration, split_held_out


def test_fit_recovers_temperature():
    rng = np.random.default_rng(0)
    scores = rng.normal(0, 100, (5000, 4))
    codes = rng.multinomial(1, softmax(scores / 60, axis=1)).argmax(axis=1)
    assert fit_calibration(scores, codes, np.zeros(5000)).temperature == pytest.approx(60, rel=0.05)


def test_confidence_without_errors_follows_clip_count():
    scores = np.tile([[1.0, -1.0]], (8, 1))
    calibration = fit_calibration(scores, np.zeros(8, int), np.zeros(8))
    assert calibration.compute_probabilities(scores)[0, 0] == pytest.approx(0.9, abs=1e-3)


@pytest.mark.parametrize(
    ("labels", "unknown_label", "expected"),
    [(["a", "b"], "unknown", ["unknown", "b"]), ([1, 2], "unknown", ["unknown", 2]), ([1, 2], -1, [-1, 2])],
)
def test_scores_below_quantile_are_rejected(labels, unknown_label, expected):
    calibration = Calibration(1.0, (0.0, 10.0))
    actual = calibration.reject_labels(np.array(labels), np.array([1.9, 2.1]), 0.2, unknown_label)
    assert actual.tolist() == expected


def test_split_keeps_groups_whole_and_single_group_classes_in_training():
    groups = np.tile(np.arange(6), 2)
    codes = np.array([0, 0, 0, 1, 1, 2])[groups]
    actual = [sorted(groups[is_held_out].tolist()) for is_held_out in split_held_out(codes, groups)]
    assert actual == [[0, 0, 3, 3], [1, 1, 4, 4], [2, 2]]
