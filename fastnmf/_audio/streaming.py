"""Stateful frame processing. Any split of the input into blocks gives bit-identical frames.

That requires `np.vecmat` for products: the last bit of a row of `@` depends on the row's index.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.fft
import soxr
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from .clips import Signal
from .spectral import (
    HOP_SECONDS,
    Frames,
    compute_mel_frequencies,
    get_hamming_window,
    get_mel_filters,
    scale_to_peak,
)

MAX_SAMPLE = 1e14  # keeps the powers finite in float32
_MIN_FFT_LENGTH = 256  # gives every mel band a bin at the lowest sample rates
_MAX_RESAMPLER_DELAY = 1000  # soxr buffers fewer samples than this, at the lower of the two rates
_BATCH_FRAMES = 192  # keeps the windowed frames and their transforms in cache


@dataclass(frozen=True)
class FrameSpec:
    """The parameters of a mel power spectrogram with a Hamming window every 10 ms."""

    sample_rate: int
    frame_seconds: float
    n_bands: int
    min_frequency: float = 0.0
    max_frequency: float | None = None  # by default the Nyquist frequency
    preemphasis: float = 0.0
    htk: bool = False  # HTK's mel scale in place of Slaney's

    @property
    def frame_length(self) -> int:
        return round(self.frame_seconds * self.sample_rate)

    @property
    def hop_length(self) -> int:
        return round(HOP_SECONDS * self.sample_rate)

    @property
    def hop_seconds(self) -> float:
        """The exact frame period, which differs from 10 ms unless `sample_rate` is a multiple of 100."""
        return self.hop_length / self.sample_rate

    def convert_to_seconds(self, frame_index: int) -> float:
        """Return the time halfway between the centres of the frame `frame_index` and its predecessor."""
        return (frame_index * self.hop_length + (self.frame_length - self.hop_length) / 2) / self.sample_rate

    def convert_to_frames(self, seconds: float) -> float:
        """Invert `convert_to_seconds`."""
        return (seconds - self.convert_to_seconds(0)) / self.hop_seconds

    @property
    def n_fft(self) -> int:
        return max(1 << (self.frame_length - 1).bit_length(), _MIN_FFT_LENGTH)

    @cached_property
    def frequencies(self) -> NDArray[np.float64]:
        """The centre of each band in Hz."""
        return compute_mel_frequencies(
            self.sample_rate, self.n_bands, self.min_frequency, self.max_frequency, htk=self.htk
        )

    @property
    def filters(self) -> NDArray[np.float32]:
        """The filter bank, of shape (n_fft // 2 + 1, n_bands)."""
        return get_mel_filters(
            self.sample_rate, self.n_fft, self.n_bands, self.min_frequency, self.max_frequency, htk=self.htk
        )


class FrameExtractor:
    """Convert consecutive blocks of samples at `source_rate` to mel powers of shape (n_frames, n_bands).

    Frame t starts at sample `t * spec.hop_length` of the resampled signal. Each frame's mean is
    subtracted, so a DC offset has no effect. A signal shorter than one frame is padded with zeros.
    """

    def __init__(self, spec: FrameSpec, source_rate: int) -> None:
        self._spec = spec
        self._resampler = None
        self.max_delay_seconds = 0.0  # by which the resampler's output trails its input
        if source_rate != spec.sample_rate:
            self.max_delay_seconds = _MAX_RESAMPLER_DELAY / min(source_rate, spec.sample_rate)
            self._resampler = soxr.ResampleStream(source_rate, spec.sample_rate, 1, dtype="float32")
        self._first_sample: np.float32 | None = None
        self._previous_sample = np.zeros(1, np.float32)
        self._pending = np.empty(0, np.float32)
        self._has_frames = False

    def process(self, signal: Signal) -> Frames:
        """Return the frames that `signal` completes."""
        if len(signal):
            if max(signal.max(), -signal.min()) > MAX_SAMPLE:
                raise ValueError(f"The audio has samples beyond +/-{MAX_SAMPLE:g}")
            if self._first_sample is None:
                self._first_sample = signal[0]
            # The resampler's history is zero, so a DC offset would reach it as a step.
            signal = signal - self._first_sample
            self._append(self._resampler.resample_chunk(signal) if self._resampler else signal)
        return self._take_frames()

    def flush(self) -> Frames:
        """End the signal, and return the remaining frames."""
        if self._resampler:
            self._append(self._resampler.resample_chunk(np.empty(0, np.float32), last=True))
        if not self._has_frames and len(self._pending) < self._spec.frame_length:
            self._pending = np.pad(self._pending, (0, self._spec.frame_length - len(self._pending)))
        return self._take_frames()

    def _append(self, signal: Signal) -> None:
        if self._spec.preemphasis:
            extended = np.concatenate([self._previous_sample, signal])
            self._previous_sample = extended[-1:].copy()
            signal = extended[1:] - np.float32(self._spec.preemphasis) * extended[:-1]
        self._pending = np.concatenate([self._pending, signal])

    def _take_frames(self) -> Frames:
        spec, length = self._spec, self._spec.frame_length
        if len(self._pending) < length:
            return np.empty((0, spec.n_bands), np.float32)
        frames = sliding_window_view(self._pending, length)[:: spec.hop_length]
        powers = np.empty((len(frames), spec.n_bands), np.float32)
        padded = np.zeros((min(len(frames), _BATCH_FRAMES), spec.n_fft), np.float32)
        for start in range(0, len(frames), _BATCH_FRAMES):
            batch = frames[start : start + _BATCH_FRAMES]
            centred = batch - np.einsum("ij->i", batch)[:, np.newaxis] / np.float32(length)
            np.multiply(centred, get_hamming_window(length), out=padded[: len(batch), :length])
            magnitudes = np.abs(scipy.fft.rfft(padded[: len(batch)]))
            powers[start : start + len(batch)] = np.vecmat(np.square(magnitudes), spec.filters)
        self._pending = self._pending[len(frames) * spec.hop_length :].copy()
        self._has_frames = True
        return powers


def extract_mel_powers(signal: Signal, source_rate: int, spec: FrameSpec) -> Frames:
    """Return the mel powers of a whole clip scaled to a peak of 1, so that any finite gain is accepted."""
    extractor = FrameExtractor(spec, source_rate)
    return np.concatenate([extractor.process(scale_to_peak(signal)), extractor.flush()])


class ContextStream:
    """Apply a function of a whole frame sequence to a stream, in bounded memory.

    Parameters
    ----------
    function : callable
        Maps n frames to ceil(n / `decimation`) rows. It must accept any n >= 1.
    past_frames, future_frames : int
        The output for a group of `alignment` frames depends on at most this many frames before and after it.
    alignment : int
        `function` always gets a sequence that starts at a multiple of this, so it may work on a grid.
    decimation : int
        Input frames for each output row; a divisor of `alignment`.

    `process` and `flush` return an array of shape (0, 0) until `function` has run once.
    """

    def __init__(
        self,
        function: Callable[[Frames], Frames],
        past_frames: int,
        future_frames: int,
        *,
        alignment: int = 1,
        decimation: int = 1,
    ) -> None:
        self._function = function
        self._past_frames = past_frames + -past_frames % alignment
        self._future_frames = future_frames
        self._alignment = alignment
        self._decimation = decimation
        self._buffer: Frames = np.empty((0, 0), np.float32)
        self._start = 0  # the index in `_buffer` of the first frame without an output
        self._empty_output: Frames = np.empty((0, 0), np.float32)

    def process(self, frames: Frames) -> Frames:
        """Append `frames`, and return the outputs whose context is complete."""
        self._append(frames)
        return self._emit((len(self._buffer) - self._future_frames) // self._alignment * self._alignment)

    def flush(self, frames: Frames | None = None) -> Frames:
        """End the sequence with `frames`, such as the previous stage's `flush`, and return the rest."""
        if frames is not None:
            self._append(frames)
        return self._emit(len(self._buffer))

    def _append(self, frames: Frames) -> None:
        if len(frames):
            self._buffer = np.concatenate([self._buffer, frames]) if len(self._buffer) else frames

    def _emit(self, stop: int) -> Frames:
        if stop <= self._start:
            return self._empty_output
        output = self._function(self._buffer)[self._start // self._decimation : -(-stop // self._decimation)]
        first_retained = max(stop - self._past_frames, 0)
        self._buffer, self._start = self._buffer[first_retained:].copy(), stop - first_retained
        self._empty_output = output[:0].copy()
        return output
