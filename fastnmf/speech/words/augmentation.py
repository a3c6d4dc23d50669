"""Training copies of spoken words: as from other speakers, between pauses, in noise, over a telephone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import batched
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._audio.augmentation import (
    NoiseGenerator,
    limit_bandwidth,
    sample_log_uniform,
    warp_frequencies,
)
from ..._audio.spectral import Frames
from ..._audio.streaming import FrameSpec
from ..hmm.alignment import Transcript

_MAX_BABBLE_SOURCES = 100
_MAX_PAUSE_FRAMES = 15  # before and after each copy; they train silence even if all clips are trimmed
_COPIES_PER_NOISE = 3  # generating a noise takes longer than the rest of a copy
# The harmonics of a high voice are further apart than the lowest mel bands, and none lies below the pitch.
_HIGH_PITCH_RANGE = (170, 260)  # Hz
_PITCH_DEVIATION = 0.1  # of the logarithm of the pitch at either end of a copy
_MAX_PITCH = 500
_HARMONIC_WIDTH = 25.0  # Hz: the standard deviation of a Gaussian that fits a 25 ms window's main lobe
_APERIODIC_GAIN = 0.03
_TELEPHONE_LOW_EDGE_RANGE = (200, 350)  # Hz
_TELEPHONE_HIGH_EDGE_RANGE = (3300, 3800)


@dataclass(frozen=True)
class Condition:
    """A distribution of training copies."""

    copies_per_word: int
    snr_range_db: tuple[float, float]
    warp_range: tuple[float, float]  # of the factor on all frequencies
    high_pitch_probability: float = 0.0  # among the copies whose factor exceeds 1
    max_speedup: float = 1.1  # words in fluent speech are faster than isolated ones
    telephone_probability: float = 0.0


class Copy(NamedTuple):
    powers: Frames
    source: int  # the index of the recording
    source_frames: NDArray[np.intp]  # each frame's index in the recording, or -1 in a pause

    def convert_frames(self, frames: NDArray[np.intp]) -> NDArray[np.intp]:
        """Return the copy's indices of the recording's `frames`."""
        speech_frames = np.flatnonzero(self.source_frames >= 0)
        return speech_frames[0] + np.searchsorted(self.source_frames[speech_frames], frames)


class CopyGenerator:
    """Generate copies of `recordings`, which are mel powers with the given `transcripts`."""

    def __init__(
        self,
        recordings: Sequence[Frames],
        transcripts: Sequence[Transcript],
        spec: FrameSpec,
        rng: np.random.Generator,
    ) -> None:
        self._recordings, self._transcripts, self._spec, self._rng = recordings, transcripts, spec, rng
        self._noise_generator = NoiseGenerator(
            spec, rng, recordings[:: 1 + len(recordings) // _MAX_BABBLE_SOURCES]
        )

    def generate_copies(self, condition: Condition, spans: Sequence[tuple[int, int]]) -> Iterator[Copy]:
        """Yield copies of the recordings' (start, stop) `spans` until every word has enough."""
        for sources in batched(
            self._draw_sources(condition.copies_per_word), _COPIES_PER_NOISE, strict=False
        ):
            copies = [self._make_clean_copy(source, *spans[source], condition) for source in sources]
            powers = self._degrade(np.concatenate([copy.powers for copy in copies]), condition)
            stops = np.cumsum([len(copy.powers) for copy in copies])
            for copy, stop in zip(copies, stops, strict=True):
                yield copy._replace(powers=powers[stop - len(copy.powers) : stop])

    def generate_pause(self, condition: Condition, frame_count: int) -> Frames:
        """Return noise alone."""
        silence = np.zeros((frame_count, self._spec.n_bands), np.float32)
        return self._degrade(silence, condition)

    def _draw_sources(self, copies_per_word: int) -> Iterator[int]:
        counts = dict.fromkeys((word for transcript in self._transcripts for word in transcript), 0)
        while min(counts.values()) < copies_per_word:
            for source in self._rng.permutation(len(self._recordings)).tolist():
                if any(counts[word] < copies_per_word for word in self._transcripts[source]):
                    for word in self._transcripts[source]:
                        counts[word] += 1
                    yield source

    def _make_clean_copy(self, source: int, start: int, stop: int, condition: Condition) -> Copy:
        rng = self._rng
        frames = np.arange(start, stop, sample_log_uniform(1, condition.max_speedup, rng)).astype(np.intp)
        warp = sample_log_uniform(*condition.warp_range, rng)
        speech = warp_frequencies(self._recordings[source][frames], self._spec, warp)
        if warp > 1 and rng.random() < condition.high_pitch_probability:
            first, last = rng.normal(0, _PITCH_DEVIATION, 2)
            contour = np.exp(np.linspace(first, last, len(speech)))
            pitches = (rng.uniform(*_HIGH_PITCH_RANGE) * contour).astype(np.intp)
            speech *= _compute_harmonic_gains(self._spec).take(pitches, axis=0, mode="clip")
        speech /= np.float32(self._noise_generator.measure_level(speech))
        before, after = rng.integers(_MAX_PAUSE_FRAMES + 1, size=2)
        powers = np.zeros((before + len(speech) + after, self._spec.n_bands), np.float32)
        source_frames = np.full(len(powers), -1)
        powers[before : before + len(speech)], source_frames[before : before + len(speech)] = speech, frames
        return Copy(powers, source, source_frames)

    def _degrade(self, powers: Frames, condition: Condition) -> Frames:
        rng, frequencies = self._rng, self._spec.frequencies
        powers = self._noise_generator.add_noise(powers, rng.uniform(*condition.snr_range_db), level=1.0)
        if rng.random() >= condition.telephone_probability:
            return powers
        high_pass = 1 / (
            1 + (rng.uniform(*_TELEPHONE_LOW_EDGE_RANGE) / frequencies) ** 8
        )  # Butterworth, order 4
        return limit_bandwidth(
            powers * high_pass.astype(np.float32), self._spec, 2 * rng.uniform(*_TELEPHONE_HIGH_EDGE_RANGE)
        )


@lru_cache
def _compute_harmonic_gains(spec: FrameSpec) -> Frames:
    """Return the gains, of shape (_MAX_PITCH, n_bands), that impose each pitch in Hz on a smooth spectrum."""
    frequencies = np.fft.rfftfreq(spec.n_fft, 1 / spec.sample_rate)
    pitches = np.arange(_MAX_PITCH).clip(1)[:, np.newaxis]
    distances = frequencies - np.maximum(np.round(frequencies / pitches), 1) * pitches
    comb = (
        pitches * np.exp(-0.5 * (distances / _HARMONIC_WIDTH) ** 2) / (_HARMONIC_WIDTH * np.sqrt(2 * np.pi))
    )
    return ((comb + _APERIODIC_GAIN) @ spec.filters / spec.filters.sum(axis=0)).astype(np.float32)
