"""Synthetic recordings with known events."""

import numpy as np

from fastnmf.speech import synthetic_vocalizations

SAMPLE_RATE = 16_000
TRAIN_CLIPS, TRAIN_LABELS, *_ = synthetic_vocalizations(n_speakers=5, n_takes=1)
TEST_CLIPS, TEST_LABELS, *_ = synthetic_vocalizations(n_speakers=2, n_takes=1, random_state=1)


def make_scene(clips=TEST_CLIPS, labels=TEST_LABELS, *, gap_seconds=1.0, noise_level=0.01):
    """Return the clips, trimmed and at an RMS of 0.1, in white noise; and their (start, end, label)."""
    pieces, events = [np.zeros(SAMPLE_RATE)], []
    for (signal, _), label in zip(clips, labels, strict=True):
        first, *_, last = np.flatnonzero(np.abs(signal) > 0.05 * np.abs(signal).max())
        start = sum(map(len, pieces)) / SAMPLE_RATE
        events.append((start, start + (last - first) / SAMPLE_RATE, label))
        pieces += [
            0.1 * signal[first:last] / signal[first:last].std(),
            np.zeros(int(gap_seconds * SAMPLE_RATE)),
        ]
    signal = np.concatenate([*pieces, np.zeros(SAMPLE_RATE)])
    return (signal + noise_level * np.random.default_rng(0).standard_normal(len(signal))).astype(
        np.float32
    ), events


def assert_events_match(actual, expected, tolerance_seconds=0.2):
    assert [segment.label for segment in actual] == [label for *_, label in expected]
    np.testing.assert_allclose(
        [s[:2] for s in actual], [e[:2] for e in expected], atol=tolerance_seconds, rtol=0
    )
