"""Training copies of mel powers: with synthetic noise, another channel, vocal tract, tempo or bandwidth.

Working on mel powers, and not on samples, makes a copy about ten times cheaper than its STFT.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .spectral import HOP_SECONDS, Frames
from .streaming import FrameExtractor, FrameSpec

_WHITE_NOISE_SECONDS = 20
_ACTIVE_RANGE_DB = 25.0  # frames within this of the maximum define a sound's level, and so the SNR
# The distribution of noises. It is broad on purpose, and is fitted to no recording.
_TILT_DB_PER_OCTAVE = (-9.0, 2.0)  # from steeper than brown to brighter than white
_MAX_RIPPLE_DB = 6.0
_RIPPLE_COUNT = 8
_HUM_PROBABILITY = 0.3
_HUM_DB = (3.0, 15.0)
_MODULATION_PROBABILITY = 0.7
_MAX_MODULATION_DB = 4.0
_MODULATION_SECONDS = (0.06, 2.0)
_MAX_MODULATION_KNOTS = 8  # along the frequency axis
_IMPULSE_PROBABILITY = 0.4
_IMPULSES_PER_SECOND = (0.2, 5.0)
_IMPULSE_DB = (0.0, 18.0)  # above the steady noise
_IMPULSE_DECAY_FRAMES = (0.5, 4.0)
_IMPULSE_FRAMES = 16
_CLICK_FRAMES = (2, 7)
_CLICK_DB = (-15.0, 40.0)  # relative to the level of the sounds
# soxr's filter passes 91% of the Nyquist frequency, and a Hamming window leaks about this much past it.
_PASSBAND_FRACTION = 0.95
_STOPBAND_LEAKAGE = 1e-5
_TELEPHONE_RATE = 8000
_TELEPHONE_PROBABILITY = 0.7  # among band-limited copies
_BANDWIDTH_FRACTIONS = (0.35, 0.9)  # of the other band-limited copies


class BabbleConfig(NamedTuple):
    """How often a noise includes babble, and of how many sounds at a time."""

    probability: float
    talker_range: tuple[int, int]


_DEFAULT_BABBLE = BabbleConfig(probability=0.25, talker_range=(6, 16))


class NoiseGenerator:
    """Generate random noise as mel powers: coloured, and at random modulated, impulsive, tonal or babble.

    `babble_sources` are mel powers of sounds, of which many at a time are summed to make babble.
    """

    def __init__(
        self,
        spec: FrameSpec,
        rng: np.random.Generator,
        babble_sources: Sequence[Frames] = (),
        babble_config: BabbleConfig = _DEFAULT_BABBLE,
    ) -> None:
        self.spec, self._rng, self._babble_config = spec, rng, babble_config
        self._fluctuations, self._white_spectrum = _analyze_white_noise(spec)
        # Converts a frame to the power of its samples, undoing filter normalization and pre-emphasis.
        self._band_weights = (np.gradient(spec.frequencies) / self._white_spectrum).astype(np.float32)
        sources = [powers / self.measure_level(powers) for powers in babble_sources]
        self._babble = np.concatenate(sources) if sources else None

    def measure_level(self, powers: Frames) -> float:
        """Return the mean power of the active frames, or 1 for silence."""
        totals = powers @ self._band_weights
        return float(totals[totals >= totals.max() * 10 ** (-_ACTIVE_RANGE_DB / 10)].mean()) or 1.0

    def add_noise(self, powers: Frames, snr_db: float, level: float | None = None) -> Frames:
        """Return `powers` plus a new noise `snr_db` below `level`, by default `measure_level(powers)`."""
        level = self.measure_level(powers) if level is None else level
        envelope = self._generate_envelope(len(powers)) * np.float32(level * 10 ** (-snr_db / 10))
        noise = envelope * self._sample_rows(self._fluctuations, len(powers))
        # |s + n|^2 has a cross term of zero mean, whose variance is 2 |s|^2 |n|^2 over the band's bin count.
        cross_term = (
            np.sqrt(2 * powers) * np.sqrt(envelope) * (self._sample_rows(self._fluctuations, len(powers)) - 1)
        )
        return np.maximum(powers + noise + cross_term, np.square(np.sqrt(powers) - np.sqrt(noise)))

    def add_click(self, powers: Frames, level: float) -> None:
        """Add an impulse of up to 30 ms to `powers` at a random frame, in place."""
        rng = self._rng
        frames = powers[rng.integers(len(powers)) :][: rng.integers(*_CLICK_FRAMES)]
        envelope = level * 10 ** (rng.uniform(*_CLICK_DB) / 10) * np.hanning(len(frames) + 2)[1:-1] ** 2
        spectrum = self._generate_spectrum() if rng.random() < 0.5 else self._white_spectrum
        spectra = (
            self._sample_rows(self._fluctuations, len(frames)) * spectrum / (spectrum @ self._band_weights)
        )
        frames += envelope[:, np.newaxis] * spectra

    def _generate_envelope(self, frame_count: int) -> Frames:
        """Return the expected noise powers, of shape (frame_count, n_bands), with a mean total of 1."""
        rng = self._rng
        envelope = np.tile(self._generate_spectrum(), (frame_count, 1))
        if rng.random() < _MODULATION_PROBABILITY:
            envelope *= self._generate_modulation(frame_count)
        if self._babble is not None and rng.random() < self._babble_config.probability:
            talker_count = rng.integers(*self._babble_config.talker_range)
            envelope *= np.float32(rng.uniform(0.1, 1))
            for _ in range(talker_count):
                envelope += self._sample_rows(self._babble, frame_count) / np.float32(talker_count)
        if rng.random() < _IMPULSE_PROBABILITY:
            envelope += self._generate_impulses(frame_count)
        envelope /= envelope.mean(axis=0) @ self._band_weights
        return envelope

    def _generate_spectrum(self) -> Frames:
        rng, frequencies = self._rng, self.spec.frequencies
        decibels = rng.uniform(*_TILT_DB_PER_OCTAVE) * np.log2(frequencies)
        decibels += generate_ripple(len(frequencies), rng.uniform(0, _MAX_RIPPLE_DB), rng)
        if rng.random() < _HUM_PROBABILITY:
            decibels[rng.integers(len(frequencies), size=2)] += rng.uniform(*_HUM_DB, 2)
        spectrum = self._white_spectrum * 10 ** (decibels / 10)
        return (spectrum / (spectrum @ self._band_weights)).astype(np.float32)

    def _generate_modulation(self, frame_count: int) -> Frames:
        """Return gains that vary smoothly in time and frequency."""
        rng = self._rng
        knot_count = 2 + int(frame_count * HOP_SECONDS / sample_log_uniform(*_MODULATION_SECONDS, rng))
        knots = rng.standard_normal((rng.integers(1, _MAX_MODULATION_KNOTS + 1), knot_count), np.float32)
        decibels = resize_frames(resize_frames(knots, self.spec.n_bands).T, frame_count)
        return np.exp(decibels * np.float32(rng.uniform(0, _MAX_MODULATION_DB) * np.log(10) / 10))

    def _generate_impulses(self, frame_count: int) -> Frames:
        rng = self._rng
        count = rng.poisson(frame_count * HOP_SECONDS * sample_log_uniform(*_IMPULSES_PER_SECOND, rng))
        peaks = np.zeros(frame_count)
        peaks[rng.integers(frame_count, size=count)] = 10 ** (rng.uniform(*_IMPULSE_DB, count) / 10)
        decay = np.exp(-np.arange(_IMPULSE_FRAMES) / rng.uniform(*_IMPULSE_DECAY_FRAMES))
        return np.outer(np.convolve(peaks, decay)[:frame_count].astype(np.float32), self._generate_spectrum())

    def _sample_rows(self, rows: Frames, count: int) -> Frames:
        return rows.take((np.arange(count) + self._rng.integers(len(rows))) % len(rows), axis=0)


@dataclass(frozen=True)
class Augmentation:
    """The ranges of the random changes that make a training copy."""

    snr_range_db: tuple[float, float]
    max_warp: float  # of the logarithm of frequency
    max_stretch: float  # of the logarithm of duration
    channel_db: float  # `apply_random_channel`'s `deviation_db`

    def perturb_voice(
        self, powers: Frames, spec: FrameSpec, rng: np.random.Generator
    ) -> tuple[Frames, NDArray[np.intp]]:
        """Return `powers` with another tempo, vocal tract and channel, and each row's index in `powers`."""
        stretch, warp = np.exp(rng.uniform(-1, 1, 2) * (self.max_stretch, self.max_warp))
        # Interpolation would smooth the frames, and so distinguish copies from recordings.
        indices = (
            np.linspace(0, len(powers) - 1, max(1, round(stretch * len(powers)))).round().astype(np.intp)
        )
        return apply_random_channel(
            warp_frequencies(powers[indices], spec, warp), self.channel_db, rng
        ), indices

    def degrade(
        self,
        powers: Frames,
        noise_generator: NoiseGenerator,
        rng: np.random.Generator,
        *,
        is_band_limited: bool,
        level: float | None = None,
    ) -> Frames:
        """Return `powers` in noise, and if `is_band_limited` as from a lower sample rate."""
        powers = noise_generator.add_noise(powers, rng.uniform(*self.snr_range_db), level)
        if not is_band_limited:
            return powers
        spec = noise_generator.spec
        if spec.sample_rate > _TELEPHONE_RATE and rng.random() < _TELEPHONE_PROBABILITY:
            return limit_bandwidth(powers, spec, _TELEPHONE_RATE)
        return limit_bandwidth(powers, spec, spec.sample_rate * rng.uniform(*_BANDWIDTH_FRACTIONS))


def sample_log_uniform(low: float, high: float, rng: np.random.Generator) -> float:
    """Return a number between `low` and `high` whose logarithm is uniform."""
    return low * (high / low) ** rng.random()


def generate_ripple(band_count: int, deviation_db: float, rng: np.random.Generator) -> NDArray[np.float64]:
    """Return a smooth random frequency response in dB: the k-th cosine has deviation `deviation_db` / k."""
    orders = np.arange(1, _RIPPLE_COUNT + 1)[:, np.newaxis]
    cosines = np.cos(np.pi * orders * np.linspace(0, 1, band_count)) / orders
    return rng.normal(0, deviation_db, _RIPPLE_COUNT) @ cosines


def apply_random_channel(powers: Frames, deviation_db: float, rng: np.random.Generator) -> Frames:
    """Return `powers` through a frequency response from `generate_ripple`."""
    return powers * (10 ** (generate_ripple(powers.shape[1], deviation_db, rng) / 10)).astype(np.float32)


def warp_frequencies(powers: Frames, spec: FrameSpec, factor: float) -> Frames:
    """Return `powers` with frequencies multiplied by `factor`: vocal tract length perturbation."""
    positions = np.interp(spec.frequencies / factor, spec.frequencies, np.arange(spec.n_bands))
    return powers @ np.maximum(1 - np.abs(np.arange(spec.n_bands)[:, np.newaxis] - positions), 0).astype(
        np.float32
    )


def resize_frames(frames: Frames, frame_count: int) -> Frames:
    """Return `frames` linearly interpolated to `frame_count` rows."""
    positions = np.linspace(0, len(frames) - 1, frame_count)
    lower = positions.astype(np.intp)
    fractions = (positions - lower).astype(np.float32)[:, np.newaxis]
    rows = frames[lower]
    rows += (frames[np.minimum(lower + 1, len(frames) - 1)] - rows) * fractions
    return rows


def limit_bandwidth(powers: Frames, spec: FrameSpec, source_rate: float) -> Frames:
    """Return `powers` as if the signal had been sampled at `source_rate`."""
    is_passed = np.fft.rfftfreq(spec.n_fft, 1 / spec.sample_rate) < _PASSBAND_FRACTION * source_rate / 2
    gains = spec.filters[is_passed].sum(axis=0) / spec.filters.sum(axis=0)
    passed = powers * gains
    passed += np.float32(_STOPBAND_LEAKAGE) * passed.mean(axis=1, keepdims=True)
    return passed


@lru_cache
def _analyze_white_noise(spec: FrameSpec) -> tuple[Frames, Frames]:
    """Return the mel powers of white noise divided by their mean over time, and that mean."""
    signal = np.random.default_rng(0).standard_normal(_WHITE_NOISE_SECONDS * spec.sample_rate, np.float32)
    powers = FrameExtractor(spec, spec.sample_rate).process(signal)
    spectrum = powers.mean(axis=0)
    return powers / spectrum, spectrum
