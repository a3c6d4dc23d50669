"""Local estimates of noise and level from mel powers of shape (n_frames, n_bands).

Each estimate has one row for each block of `BLOCK_FRAMES` frames, and depends on a finite window of
blocks, so that `ContextStream` can apply it to a stream. All are equivariant to gain.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from .spectral import HOP_SECONDS, Frames, get_windows

BLOCK_FRAMES = 8
# A running median of this length removes impulses of up to 30 ms, which touch five frames of 25 ms.
CLICK_FILTER_FRAMES = 11
_MIN_POWER = np.finfo(np.float32).tiny


def average_blocks(frames: Frames, block_frames: int = BLOCK_FRAMES) -> Frames:
    """Return the mean of each `block_frames` consecutive rows; the last row pads an incomplete block."""
    if remainder := -len(frames) % block_frames:
        frames = np.concatenate([frames, frames[-1:].repeat(remainder, axis=0)])
    totals = frames[::block_frames].copy()
    for offset in range(1, block_frames):
        totals += frames[offset::block_frames]
    return totals / np.float32(block_frames)


def expand_blocks(blocks: Frames, frame_count: int) -> Frames:
    """Return one row for each frame, repeating the row of its block."""
    return blocks.repeat(BLOCK_FRAMES, axis=0)[:frame_count]


def sum_windows(frames: Frames, first_lag: int, last_lag: int) -> Frames:
    """Return for each row t the sum of rows t + `first_lag` to t + `last_lag`, with edge padding.

    The order of addition is fixed, so a sum does not depend on where the sequence was split.
    """
    frame_count = len(frames)
    padded = frames.take(np.arange(first_lag, frame_count + last_lag), axis=0, mode="clip")
    sums = padded[:frame_count].copy()
    for offset in range(1, last_lag - first_lag + 1):
        sums += padded[offset : offset + frame_count]
    return sums


def suppress_clicks(totals: Frames) -> Frames:
    """Return the running median of the frames' total powers, of shape (n_frames,)."""
    half_width = CLICK_FILTER_FRAMES // 2
    padding = np.zeros(half_width, totals.dtype)
    return np.sort(get_windows(np.concatenate([padding, totals, padding]), CLICK_FILTER_FRAMES))[
        :, half_width
    ]


def estimate_noise(powers: Frames, past_blocks: int, future_blocks: int, quantile: float) -> Frames:
    """Return each band's `quantile` of the block means in the window, of shape (n_blocks, n_bands)."""
    blocks = average_blocks(powers)
    indices = np.arange(len(blocks))
    counts = np.minimum(indices, past_blocks) + 1 + np.minimum(indices[::-1], future_blocks)
    windows = get_padded_windows(blocks.T, past_blocks, future_blocks, np.inf).copy()
    windows.sort()  # vectorized, and faster than a partition at this length
    return windows[:, indices, (quantile * counts).astype(np.intp)].T


def estimate_clip_noise(powers: Frames, quantile: float) -> Frames:
    """Return each band's `quantile` of all block means, of shape (n_bands,). Digital silence is skipped."""
    frames = powers[powers.any(axis=1)]
    if not len(frames):
        return powers[0]
    blocks = np.sort(average_blocks(frames), axis=0)
    return blocks[int(quantile * len(blocks))]


def estimate_level(totals: Frames, past_blocks: int, future_blocks: int, decay_db: float) -> Frames:
    """Return the maximum of `totals` in the window, of shape (n_blocks,).

    A past block counts `decay_db` less for each second of its age, so the level follows a change of gain.
    """
    peaks = np.maximum.reduceat(totals, np.arange(0, len(totals), BLOCK_FRAMES))
    windows = get_padded_windows(peaks, past_blocks, future_blocks, 0)
    ages = np.maximum(min(past_blocks, len(peaks) - 1) - np.arange(windows.shape[1]), 0)
    gains = 10 ** (-decay_db / 10 * HOP_SECONDS * BLOCK_FRAMES * ages)
    return (windows * gains.astype(np.float32)).max(axis=1)


@dataclass(frozen=True)
class Denoiser:
    """A Wiener filter, of amplitude gain max(1 - `oversubtraction` * noise / mean power, `min_gain`)."""

    oversubtraction: float  # above 1, because a low quantile underestimates the mean noise
    min_gain: float
    smoothing_frames: int  # odd

    def suppress_noise(self, powers: Frames, noise: Frames) -> Frames:
        """Return the filtered `powers`. `noise` has their shape, or is one row."""
        half_width = self.smoothing_frames // 2
        sums = sum_windows(powers, -half_width, half_width)
        scaled_noise = noise * np.float32(self.oversubtraction * self.smoothing_frames) + _MIN_POWER
        gains = np.maximum(1 - scaled_noise / np.maximum(sums, scaled_noise), np.float32(self.min_gain))
        return powers * gains * gains


def get_padded_windows(values: Frames, past: int, future: int, fill_value: float) -> NDArray[np.float32]:
    """Return a view of the window around each index of the last axis, padded with `fill_value`."""
    length = values.shape[-1]
    past, future = min(past, length - 1), min(future, length - 1)
    padded = np.full((*values.shape[:-1], past + length + future), fill_value, np.float32)
    padded[..., past : past + length] = values
    return sliding_window_view(padded, past + 1 + future, axis=-1)
