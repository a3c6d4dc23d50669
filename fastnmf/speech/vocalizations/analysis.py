"""The interface from a clip to its description, and the analysis of Schuller and Weninger (2010)."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._audio.clips import Clip, Signal, format_clip_name, read_clip, resample_signal
from ..._audio.spectral import Frames, compute_deltas, compute_mel_bands, compute_mfcc, compute_spectrogram
from ..._audio.streaming import MAX_SAMPLE

_DELTA_NAMES = ("delta", "slow_delta")


class ClipDescription(NamedTuple):
    """Everything that the classifier takes from one clip."""

    frames: Frames  # the non-negative rows that the dictionaries model
    functionals: NDArray[np.float32]  # statistics of the MFCCs and their deltas
    durations: tuple[float, ...] = ()  # named by `Analysis.DURATION_NAMES`


@dataclass(frozen=True, kw_only=True)
class Analysis(ABC):
    """The steps from samples to a `ClipDescription`. The fields are all the values that they depend on."""

    MAX_SAMPLE: ClassVar[float] = math.inf
    FUNCTIONAL_NAMES: ClassVar[tuple[str, ...]]
    DURATION_NAMES: ClassVar[tuple[str, ...]] = ()

    frame_seconds: float
    n_bands: int
    n_cepstra: int
    delta_half_widths: tuple[int, ...]  # in frames; each gives first and second deltas

    def compute_spectrogram(self, signal: Signal, source_rate: int, sample_rate: int) -> Frames:
        """Return the input of `describe`: by default STFT magnitudes at `sample_rate`."""
        signal = resample_signal(signal, source_rate, sample_rate)
        n_fft = self._compute_fft_length(sample_rate)
        return compute_spectrogram(signal, sample_rate, frame_seconds=self.frame_seconds, n_fft=n_fft)

    @abstractmethod
    def describe(self, spectrogram: Frames, sample_rate: int) -> ClipDescription:
        """Return the description of a result of `compute_spectrogram`."""

    @abstractmethod
    def compute_frequencies(self, sample_rate: int) -> NDArray[np.float64]:
        """Return the frequency in Hz of each band. A row of `frames` is one or more spectra of these."""

    def get_functional_names(self) -> list[str]:
        """Return the name of each entry of `functionals`."""
        delta_names = _DELTA_NAMES[: len(self.delta_half_widths)]
        prefixes = ["", *(f"{name}{order}_" for name in delta_names for order in ("", "2"))]
        return [
            f"{prefix}mfcc{index}_{name}"
            for name in self.FUNCTIONAL_NAMES
            for prefix in prefixes
            for index in range(self.n_cepstra)
        ]

    def _append_deltas(self, cepstra: Frames) -> Frames:
        tracks = [cepstra]
        for half_width in self.delta_half_widths:
            deltas = compute_deltas(cepstra, half_width=half_width)
            tracks += [deltas, compute_deltas(deltas, half_width=half_width)]
        return np.hstack(tracks)

    def _compute_fft_length(self, sample_rate: int) -> int:
        """Return the frame length, made even: more padding would only add columns to factorize."""
        return 2 * math.ceil(self.frame_seconds * sample_rate / 2)


@dataclass(frozen=True, kw_only=True)
class PaperAnalysis(Analysis):
    """Magnitude spectra, and each MFCC track's mean, deviation and values at five equidistant frames."""

    MAX_SAMPLE = MAX_SAMPLE  # the gain is not normalized
    FUNCTIONAL_NAMES = ("mean", "std", "at0", "at25", "at50", "at75", "at100")

    range_db: float  # of the mel powers, below their maximum

    def describe(self, spectrogram: Frames, sample_rate: int) -> ClipDescription:
        powers = compute_mel_bands(spectrogram**2, sample_rate, self.n_bands)
        tracks = self._append_deltas(compute_mfcc(powers, self.n_cepstra, range_db=self.range_db))
        indices = np.linspace(0, len(tracks) - 1, 5).round().astype(int)
        functionals = np.vstack([tracks.mean(axis=0), tracks.std(axis=0), tracks[indices]])
        return ClipDescription(spectrogram, functionals.ravel())

    def compute_frequencies(self, sample_rate: int) -> NDArray[np.float64]:
        return np.fft.rfftfreq(self._compute_fft_length(sample_rate), 1 / sample_rate)


def read_spectrograms(
    clips: Sequence[Clip], analysis: Analysis, sample_rate: int, indices: Iterable[int] | None = None
) -> Iterator[Frames]:
    """Yield the spectrogram of each clip, or of those at `indices`, holding one clip at a time."""
    for index in range(len(clips)) if indices is None else indices:
        signal, source_rate = read_clip(clips[index], index=index)
        if max(signal.max(), -signal.min()) > analysis.MAX_SAMPLE:
            name = format_clip_name(clips[index], index)
            raise ValueError(f"{name} has samples beyond +/-{analysis.MAX_SAMPLE:g}")
        yield analysis.compute_spectrogram(signal, source_rate, sample_rate)


def analyze_clips(
    clips: Sequence[Clip], analysis: Analysis, sample_rate: int, indices: Iterable[int] | None = None
) -> Iterator[ClipDescription]:
    """Yield the description of each clip, or of those at `indices`."""
    for spectrogram in read_spectrograms(clips, analysis, sample_rate, indices):
        yield analysis.describe(spectrogram, sample_rate)
