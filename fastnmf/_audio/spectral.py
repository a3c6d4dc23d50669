"""Spectra, mel bands, cepstra and deltas. Every result is float32 with one row for each frame.

The filter bank is librosa's. Its `stft`, `mfcc` and `delta` spend most of a short clip's time on setup,
so they are implemented here, and the tests compare the two.
"""

from functools import lru_cache

import librosa
import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from .clips import Signal

type Frames = NDArray[np.float32]

HOP_SECONDS = 0.010
_BLOCK_FRAMES = 256  # keeps the windowed frames and their transforms in cache
_SILENT_POWER = 1e-20


def scale_to_peak(signal: Signal) -> Signal:
    """Return the signal with a largest magnitude of 1, or unchanged if it is all zeros."""
    peak = np.abs(signal).max(initial=0)
    return signal / peak if peak > 0 else signal


def remove_gain_and_offset(signal: Signal) -> Signal:
    """Return the signal with a mean of 0 and a peak of 1.

    Apply it before resampling, which would turn the ends of a DC offset into clicks.
    """
    signal = scale_to_peak(signal)
    return scale_to_peak(signal - signal.mean())


def compute_spectrogram(
    signal: Signal, rate: int, *, frame_seconds: float, n_fft: int | None = None, preemphasis: float = 0.0
) -> Frames:
    """Return magnitudes of shape (n_frames, n_fft // 2 + 1), from a Hamming window every 10 ms.

    Frames lie wholly inside the signal, which is padded with zeros if it is shorter than one.
    `n_fft` is even, and by default the smallest power of two that holds a frame.
    """
    length = round(frame_seconds * rate)
    n_fft = n_fft or 1 << (length - 1).bit_length()
    if preemphasis:
        signal = np.concatenate([signal[:1], signal[1:] - np.float32(preemphasis) * signal[:-1]])
    if len(signal) < length:
        signal = np.pad(signal, (0, length - len(signal)))
    frames = sliding_window_view(signal, length)[:: round(HOP_SECONDS * rate)]
    magnitudes = np.empty((len(frames), n_fft // 2 + 1), np.float32)
    padded = np.zeros((min(len(frames), _BLOCK_FRAMES), n_fft), np.float32)
    for first in range(0, len(frames), _BLOCK_FRAMES):
        block = frames[first : first + _BLOCK_FRAMES]
        np.multiply(block, get_hamming_window(length), out=padded[: len(block), :length])
        np.abs(scipy.fft.rfft(padded[: len(block)]), out=magnitudes[first : first + len(block)])
    return magnitudes


def compute_mel_bands(spectra: Frames, rate: int, n_bands: int) -> Frames:
    """Sum magnitudes or powers of shape (n_frames, n_bins) into (n_frames, n_bands) mel bands."""
    return spectra @ get_mel_filters(rate, 2 * (spectra.shape[1] - 1), n_bands)


@lru_cache
def get_mel_filters(
    rate: int, n_fft: int, n_bands: int, fmin: float = 0.0, fmax: float | None = None, *, htk: bool = False
) -> NDArray[np.float32]:
    """Return a shared, read-only filter bank of shape (n_fft // 2 + 1, n_bands)."""
    filters = librosa.filters.mel(
        sr=rate, n_fft=n_fft, n_mels=n_bands, fmin=fmin, fmax=fmax, htk=htk
    ).T.copy()
    filters.flags.writeable = False
    return filters


def compute_mel_frequencies(
    rate: int, n_bands: int, fmin: float = 0.0, fmax: float | None = None, *, htk: bool = False
) -> NDArray[np.float64]:
    """Return the centre of each mel band in Hz."""
    return librosa.mel_frequencies(n_bands + 2, fmin=fmin, fmax=fmax or rate / 2, htk=htk)[1:-1]


def apply_power_floor(powers: Frames, *, range_db: float = 80.0) -> Frames:
    """Return the powers raised to a positive floor, `range_db` below their maximum."""
    return np.maximum(powers, max(float(powers.max()) * 10 ** (-range_db / 10), _SILENT_POWER))


def compute_mfcc(mel_power: Frames, n_coefficients: int, *, range_db: float = 80.0) -> Frames:
    """Return cepstral coefficients 0 to `n_coefficients` - 1 of powers of shape (n_frames, n_bands)."""
    decibels = 10 * np.log10(apply_power_floor(mel_power, range_db=range_db))
    return decibels @ get_dct_basis(mel_power.shape[1], n_coefficients)


@lru_cache
def get_dct_basis(n_bands: int, n_coefficients: int) -> NDArray[np.float32]:
    """Return a shared, read-only orthonormal DCT of shape (n_bands, n_coefficients)."""
    basis = scipy.fft.dct(np.eye(n_bands), norm="ortho")[:, :n_coefficients].astype(np.float32)
    basis.flags.writeable = False
    return basis


@lru_cache
def get_pooling_matrix(n_bands: int, n_groups: int) -> NDArray[np.float32]:
    """Return a shared, read-only matrix of shape (n_bands, n_groups) that averages neighbouring bands."""
    is_member = np.arange(n_bands)[:, np.newaxis] * n_groups // n_bands == np.arange(n_groups)
    matrix = (is_member / is_member.sum(axis=0)).astype(np.float32)
    matrix.flags.writeable = False
    return matrix


def compute_deltas(features: Frames, *, half_width: int = 2) -> Frames:
    """Return each column's regression slope over `half_width` frames on either side, with edge padding."""
    frame_count = len(features)
    padded = features.take(np.arange(-half_width, frame_count + half_width), axis=0, mode="clip")
    lags = np.arange(-half_width, half_width + 1, dtype=features.dtype)
    return np.vecmat(lags / (lags @ lags), get_windows(padded, len(lags)))


def get_windows(rows: Frames, length: int) -> Frames:
    """Return a view of each `length` consecutive `rows`, which must be C-contiguous, along a new axis 1.

    This is `sliding_window_view` without its validation, which takes longer than a short clip's arithmetic.
    """
    shape = len(rows) - length + 1, length, *rows.shape[1:]
    return np.ndarray(shape, rows.dtype, rows, strides=(rows.strides[0], *rows.strides))


@lru_cache
def get_hamming_window(length: int) -> NDArray[np.float32]:
    """Return a shared, periodic Hamming window of `length` samples."""
    return np.hamming(length + 1)[:-1].astype(np.float32)
