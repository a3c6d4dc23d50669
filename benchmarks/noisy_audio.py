"""Real noise for the speech accuracy benchmarks. No model is trained on it."""

from pathlib import Path

import numpy as np

from fastnmf.speech import read_clip

SAMPLE_RATE = 16_000
_FRAME_LENGTH = 160
_ACTIVE_RANGE_DB = 25


def read_signals(clips):
    return [read_clip(clip, sample_rate=SAMPLE_RATE)[0] for clip in clips]


def read_noises(directory):
    return read_signals(sorted(Path(directory).glob("*.flac")))


def find_active_part(signal):
    """Return the RMS of the frames within 25 dB of the maximum, and the slice from the first to the last."""
    powers = signal[: len(signal) - len(signal) % _FRAME_LENGTH].reshape(-1, _FRAME_LENGTH).var(axis=1)
    indices = np.flatnonzero(powers > powers.max() * 10 ** (-_ACTIVE_RANGE_DB / 10))
    return np.sqrt(powers[indices].mean()), slice(
        indices[0] * _FRAME_LENGTH, (indices[-1] + 1) * _FRAME_LENGTH
    )


def sample_noise(noise, sample_count, rng):
    """Return an excerpt of `noise` with an RMS of about 1. Its loop is mirrored, to avoid a click."""
    padded = np.pad(noise - noise.mean(), (0, sample_count), mode="symmetric")
    return padded[rng.integers(len(noise)) :][:sample_count] / noise.std()
