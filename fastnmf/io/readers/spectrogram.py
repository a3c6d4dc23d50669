"""Recordings, as magnitude spectrograms."""

from pathlib import Path

import numpy as np

from ..._audio.clips import AudioFile, read_clip
from ..._audio.spectral import HOP_SECONDS, compute_spectrogram
from ..matrix import Matrix, ReadOptions

_FRAME_SECONDS = 0.025


def read_file(path: Path, options: ReadOptions) -> Matrix:
    signal, sample_rate = read_clip(AudioFile(path, raw_rate=options.raw_rate))
    values = compute_spectrogram(signal, sample_rate, frame_seconds=_FRAME_SECONDS)
    frame_count, bin_count = values.shape
    start_times = np.arange(frame_count) * round(HOP_SECONDS * sample_rate) / sample_rate
    return Matrix(
        values,
        row_names=[f"{start:.3f}" for start in start_times],
        column_names=[f"{frequency:g} Hz" for frequency in np.linspace(0, sample_rate / 2, bin_count)],
        row_heading="seconds",
    )
