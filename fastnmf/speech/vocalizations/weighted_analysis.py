"""Analyses that weight frames by loudness, and give the dictionaries patches of the mel spectrogram."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..._audio.clips import Signal
from ..._audio.normalization import Denoiser, estimate_clip_noise, suppress_clicks
from ..._audio.spectral import (
    Frames,
    apply_power_floor,
    compute_mel_bands,
    compute_mel_frequencies,
    compute_mfcc,
    get_dct_basis,
    get_pooling_matrix,
    remove_gain_and_offset,
)
from ..._audio.streaming import FrameSpec, extract_mel_powers
from .analysis import Analysis, ClipDescription


@dataclass(frozen=True, kw_only=True)
class WeightedAnalysis(Analysis):
    """Patches, and each MFCC track's weighted mean and log deviation.

    A frame's weight is power ** `exponent` - background ** `exponent`, or 0 if that is negative. The
    background is twice the `background_quantile` of the frames' powers, clipped to `background_range`.
    Powers are relative to the clip's level.
    """

    FUNCTIONAL_NAMES = ("mean", "log_std")

    n_patch_bands: int
    patch_lags: tuple[int, ...]  # in frames
    patch_stride: int
    exponent: float  # of the powers, in patches and weights
    background_quantile: float
    background_range: tuple[float, float]
    deviation_offset: float  # added before the logarithm

    def _compute_weights(self, totals: NDArray[np.float32]) -> NDArray[np.float32]:
        """Return weights that sum to 1, for the frames' total powers relative to the clip's level."""
        rank = int(self.background_quantile * len(totals))
        lowest, highest = self.background_range
        background = min(max(2 * float(np.partition(totals, rank)[rank]), lowest), highest)
        weights = np.maximum(totals**self.exponent - np.float32(background**self.exponent), 0)
        return weights / weights.sum() if weights.any() else np.full_like(totals, 1 / len(totals))

    def _summarize(
        self, cepstra: Frames, patch_powers: Frames, weights: NDArray[np.float32]
    ) -> ClipDescription:
        tracks = self._append_deltas(cepstra)
        means = weights @ tracks
        deviations = np.sqrt(weights @ (tracks - means) ** 2)
        # The MFCC means already hold the mean spectrum, which is also where microphones and rooms differ.
        # Dividing by it leaves the dictionaries to model the modulation.
        bands = patch_powers**self.exponent
        bands /= weights @ bands
        centres = np.flatnonzero(weights)[:: self.patch_stride]
        patches = bands.take(centres[:, np.newaxis] + self.patch_lags, axis=0, mode="clip")
        # The norm over time squares the activations, so they end up weighted as the functionals are.
        scales = np.sqrt(weights[centres] / weights.max())
        return ClipDescription(
            patches.reshape(len(centres), -1) * scales[:, np.newaxis],
            np.concatenate([means, np.log(deviations + self.deviation_offset)]),
        )


@dataclass(frozen=True, kw_only=True)
class RobustAnalysis(WeightedAnalysis):
    """The tuned recipe's analysis, of mel powers after noise suppression and click removal."""

    DURATION_NAMES = ("log_duration", "log_time_spread")

    min_frequency: float
    max_frequency_fraction: float  # of the Nyquist frequency
    noise_quantile: float
    denoiser: Denoiser
    max_click_ratio: float  # of a frame's power to the running median
    min_level_fraction: float  # of the loudest frame, so that a clip with only a click keeps it
    power_floor: float
    cepstral_exponent: float  # a root in place of the logarithm, which would amplify the noise

    def create_frame_spec(self, sample_rate: int) -> FrameSpec:
        """Return the framing and the filter bank at `sample_rate`."""
        max_frequency = self.max_frequency_fraction * sample_rate / 2
        return FrameSpec(sample_rate, self.frame_seconds, self.n_bands, self.min_frequency, max_frequency)

    def compute_spectrogram(self, signal: Signal, source_rate: int, sample_rate: int) -> Frames:
        return extract_mel_powers(signal, source_rate, self.create_frame_spec(sample_rate))

    def describe(self, spectrogram: Frames, sample_rate: int) -> ClipDescription:
        noise = estimate_clip_noise(spectrogram, self.noise_quantile)
        return self.describe_denoised(self.denoiser.suppress_noise(spectrogram, noise))

    def describe_denoised(self, powers: Frames) -> ClipDescription:
        """Return the description of mel powers whose noise is already suppressed."""
        totals = powers.sum(axis=1)
        peak = totals.max() or 1
        totals = totals / peak
        limits = np.float32(self.max_click_ratio) * (medians := suppress_clicks(totals))
        limits += np.float32(self.min_level_fraction)
        level = max(medians.max(), np.float32(self.min_level_fraction))
        gains = limits / np.maximum(totals, limits) / level
        powers = powers / peak * gains[:, np.newaxis] + np.float32(self.power_floor)
        weights = self._compute_weights(totals * gains)
        cepstra = powers**self.cepstral_exponent @ get_dct_basis(self.n_bands, self.n_cepstra)
        patch_powers = powers @ get_pooling_matrix(self.n_bands, self.n_patch_bands)
        times = np.arange(len(weights))
        time_spread = np.sqrt(weights @ (times - weights @ times) ** 2)
        durations = -float(np.log(weights @ weights)), float(np.log1p(time_spread))
        return self._summarize(cepstra, patch_powers, weights)._replace(durations=durations)

    def compute_frequencies(self, sample_rate: int) -> NDArray[np.float64]:
        frequencies = self.create_frame_spec(sample_rate).frequencies
        return frequencies @ get_pooling_matrix(self.n_bands, self.n_patch_bands)


@dataclass(frozen=True, kw_only=True)
class PeakAnalysis(WeightedAnalysis):
    """The tuned analysis of models of format version 1, whose level is that of the loudest frame."""

    range_db: float  # of the mel powers, below their maximum

    def compute_spectrogram(self, signal: Signal, source_rate: int, sample_rate: int) -> Frames:
        return super().compute_spectrogram(remove_gain_and_offset(signal), source_rate, sample_rate)

    def describe(self, spectrogram: Frames, sample_rate: int) -> ClipDescription:
        powers = spectrogram**2
        totals = powers.sum(axis=1)
        mel_powers = compute_mel_bands(powers, sample_rate, self.n_bands)
        return self._summarize(
            compute_mfcc(mel_powers, self.n_cepstra, range_db=self.range_db),
            apply_power_floor(
                compute_mel_bands(powers, sample_rate, self.n_patch_bands), range_db=self.range_db
            ),
            self._compute_weights(totals / (totals.max() or 1)),
        )

    def compute_frequencies(self, sample_rate: int) -> NDArray[np.float64]:
        return compute_mel_frequencies(sample_rate, self.n_patch_bands)
