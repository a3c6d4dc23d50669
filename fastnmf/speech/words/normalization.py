"""Remove noise, channel and level from the mel powers of speech, and find the frames with speech."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from ..._audio.normalization import (
    BLOCK_FRAMES,
    CLICK_FILTER_FRAMES,
    Denoiser,
    average_blocks,
    estimate_clip_noise,
    estimate_level,
    estimate_noise,
    expand_blocks,
    suppress_clicks,
)
from ..._audio.spectral import HOP_SECONDS, Frames, get_windows

ACTIVE_RANGE_DB = 25.0
_TINY = np.float32(1e-30)  # avoids 0/0 in digital silence
# Endpoint detection. Alignment widens a narrow estimate, but a state that starts on noise stays there.
_CORE_RANGE_DB = 15.0
_ENDPOINT_NOISE_QUANTILE = 0.1
_MAX_PAUSE_FRAMES = 20  # a shorter gap is a stop consonant's closure


@dataclass(frozen=True)
class ClipNormalizer:
    """Remove `channel_fraction` of a whole clip's mean log spectrum, and scale its loudest frame to 1.

    The mean is over the frames within `range_db` of the loudest. `floor` is added to the result.
    """

    channel_fraction: float
    range_db: float
    floor: float

    def normalize(self, powers: Frames) -> Frames:
        """Return the normalized powers, of the shape (n_frames, n_bands) of `powers`."""
        powers, floor = _scale_to_loudest_frame(powers), np.float32(self.floor)
        channel = np.log(powers[detect_active_frames(powers, self.range_db)] + floor / 10).mean(axis=0)
        return _scale_to_loudest_frame(powers * np.exp(-self.channel_fraction * channel)) + floor


@dataclass(frozen=True)
class LocalNormalizer:
    """Suppress noise, and divide by the channel and level, all estimated in a sliding window of blocks.

    The channel is the mean log spectrum of the window's loud blocks. Only `channel_fraction` of it is
    removed, because the rest is the word's own. The level is the loudest block after that, and at least
    `min_level_db` above the noise, so that a pause is not amplified to the level of speech.
    """

    past_blocks: int
    future_blocks: int
    noise_quantile: float
    denoiser: Denoiser
    max_click_ratio: float  # a frame counts in the estimates as at most this times the running median
    min_speech_fraction: float  # of a block's power, after the noise is subtracted
    decay_db: float  # a past block counts this much less for each second of its age
    channel_range_db: float  # a block this far below the loudest has half of the weight in the channel
    channel_fraction: float
    min_level_db: float
    min_excess: float  # a window is muted unless some band of a block exceeds its noise by this fraction
    leakage_fraction: float  # of the loudest band's noise, which is added to every band's for that test
    max_frame_power: float  # of the result, as a multiple of the level
    floor: float  # added to the result

    @property
    def past_frames(self) -> int:
        """`ContextStream`'s `past_frames`: the window, the noise window before it, and the click filter."""
        return (2 * self.past_blocks + self.future_blocks + 1) * BLOCK_FRAMES

    @property
    def future_frames(self) -> int:
        """`ContextStream`'s `future_frames`; its `alignment` is `BLOCK_FRAMES`."""
        return self.future_blocks * BLOCK_FRAMES + CLICK_FILTER_FRAMES // 2

    def normalize(self, powers: Frames) -> Frames:
        """Return the normalized powers, of the shape (n_frames, n_bands) of `powers`."""
        noise = estimate_noise(powers, self.past_blocks, self.future_blocks, self.noise_quantile)
        totals = np.einsum("ij->i", powers) + _TINY
        click_gains = np.minimum(np.float32(self.max_click_ratio) * suppress_clicks(totals), totals) / totals
        blocks = average_blocks(powers * click_gains[:, np.newaxis])
        # A block's own noise estimate would double the lookahead of the windows that contain the block.
        causal_noise = noise.take(np.arange(len(noise)) - self.future_blocks, axis=0, mode="clip")
        blocks = np.maximum(blocks - causal_noise, np.float32(self.min_speech_fraction) * blocks) + _TINY

        gains, levels = self._estimate_channel_and_level(blocks)
        # The median band stands for the noise, because rumble masks little speech despite its power.
        band_count = powers.shape[1]
        noise_levels = np.sort(noise * gains, axis=1)[:, band_count // 2] * np.float32(band_count)
        levels = np.maximum(levels, np.float32(10 ** (self.min_level_db / 10)) * noise_levels)
        denoised = self.denoiser.suppress_noise(powers, expand_blocks(noise, len(powers)))
        denoised *= expand_blocks(
            gains * self._detect_change(blocks, causal_noise)[:, np.newaxis], len(powers)
        )
        # The level ignores a click, which would otherwise be unbounded in digital silence.
        limits = np.einsum("ij->i", denoised) / np.float32(self.max_frame_power)
        divisors = np.maximum(expand_blocks(levels, len(powers)), limits)
        return denoised / divisors[:, np.newaxis] + np.float32(self.floor)

    def _detect_change(self, blocks: Frames, noise: Frames) -> NDArray[np.bool_]:
        """Mark the windows that are not perfectly steady. A tone resembles no training noise, so is muted."""
        references = noise + np.float32(self.leakage_fraction) * noise.max(axis=1, keepdims=True) + _TINY
        ratios = np.minimum(blocks, references) / references
        peaks = estimate_level(
            ratios.max(axis=1).astype(np.float32).repeat(BLOCK_FRAMES),
            self.past_blocks,
            self.future_blocks,
            0,
        )
        return peaks >= self.min_excess

    def _estimate_channel_and_level(self, blocks: Frames) -> tuple[Frames, Frames]:
        """Return each block's channel gains (n_blocks, n_bands), and the level after them (n_blocks,)."""
        band_count, totals = blocks.shape[1], np.einsum("ij->i", blocks)[:, np.newaxis]
        padded = np.zeros(
            (self.past_blocks + len(blocks) + self.future_blocks, 2 * band_count + 1), np.float32
        )
        log_shapes = np.log(blocks / totals + np.float32(self.floor / 10))
        np.concatenate([blocks, log_shapes, totals], axis=1, out=padded[self.past_blocks :][: len(blocks)])
        windows = get_windows(padded, len(self._decay))
        loudness = windows[..., -1] * self._decay
        half_weight = loudness.max(axis=1, keepdims=True) * np.float32(10 ** (-self.channel_range_db / 10))
        weights = loudness / (loudness + half_weight)
        channel = np.vecmat(weights, windows[..., band_count:-1]) / np.einsum("ij->i", weights)[:, np.newaxis]
        gains = np.exp(np.float32(self.channel_fraction) * (channel.min(axis=1, keepdims=True) - channel))
        return gains, (np.matvec(windows[..., :band_count], gains) * self._decay).max(axis=1)

    @property
    def _decay(self) -> Frames:
        return _compute_decay(self.past_blocks, self.future_blocks, self.decay_db)


@lru_cache
def _compute_decay(past_blocks: int, future_blocks: int, decay_db: float) -> Frames:
    """Return the weight of each block of a window."""
    ages = np.arange(past_blocks, -future_blocks - 1, -1).clip(0) * HOP_SECONDS * BLOCK_FRAMES
    return (10 ** (-decay_db / 10 * ages)).astype(np.float32)


def detect_active_frames(powers: Frames, range_db: float = ACTIVE_RANGE_DB) -> NDArray[np.bool_]:
    """Return the mask of the frames within `range_db` of the loudest."""
    totals = powers.sum(axis=1)
    return totals >= totals.max() * 10 ** (-range_db / 10)


def detect_endpoints(powers: Frames, word_count: int) -> NDArray[np.intp]:
    """Return (start, stop) frames, of shape (n_spans, 2), between which there is almost surely speech.

    Of more spans than `word_count`, those with the most energy are returned.
    """
    noise_level = estimate_clip_noise(powers, _ENDPOINT_NOISE_QUANTILE).sum()
    totals = suppress_clicks(powers.sum(axis=1))
    excess = totals - noise_level
    # In heavy noise the threshold rises toward half of the peak, above the noise's own fluctuation.
    threshold = np.clip(noise_level, excess.max() * 10 ** (-_CORE_RANGE_DB / 10), excess.max() / 2)
    frames = np.flatnonzero(excess >= min(threshold, excess.max()))
    runs = np.split(frames, np.flatnonzero(np.diff(frames) > _MAX_PAUSE_FRAMES) + 1)
    loudest = np.argsort([-totals[run].sum() for run in runs], kind="stable")[: max(word_count, 1)]
    return np.array([(runs[index][0], runs[index][-1] + 1) for index in np.sort(loudest)])


def _scale_to_loudest_frame(powers: Frames) -> Frames:
    return powers / (powers.sum(axis=1).max() or 1)
