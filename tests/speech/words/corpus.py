"""Synthetic words from four training speakers and two test speakers, and recordings made of them."""

import numpy as np

from fastnmf.speech import synthetic_words

RATE = 16_000
CLIPS, LABELS, SPEAKERS, _ = synthetic_words(n_speakers=6, n_takes=1)
TRAIN_CLIPS, TEST_CLIPS = CLIPS[:20], CLIPS[20:]
TRAIN_LABELS, TEST_LABELS = LABELS[:20], LABELS[20:]


def trim_signal(signal):
    """Return the samples from the first to the last that reach 5% of the peak."""
    first, last = np.flatnonzero(np.abs(signal) > 0.05 * np.abs(signal).max())[[0, -1]]
    return signal[first : last + 1]


def add_white_noise(signal, snr_db, seed=0):
    deviation = trim_signal(signal).std() * 10 ** (-snr_db / 20)
    return signal + np.random.default_rng(seed).normal(0, deviation, len(signal)).astype(np.float32)


def join_words(clips, pause_seconds):
    """Return a signal with a pause before, between and after the words, and each word's (start, end)."""
    pause = np.zeros(round(pause_seconds * RATE), np.float32)
    words = [trim_signal(signal) / np.abs(signal).max() for signal, _ in clips]
    durations = np.array([len(word) for word in words]) / RATE
    ends = np.cumsum(durations + pause_seconds)
    signal = np.concatenate([part for word in words for part in (pause, word)] + [pause])
    return add_white_noise(signal, 40), np.column_stack([ends - durations, ends])
