"""The features of each 40 ms step, from which the network finds events.

Both stages are functions of a frame sequence with finite context, so `ContextStream` applies them to streams.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..._audio.normalization import (
    BLOCK_FRAMES,
    CLICK_FILTER_FRAMES,
    Denoiser,
    average_blocks,
    estimate_level,
    estimate_noise,
    expand_blocks,
    sum_windows,
    suppress_clicks,
)
from ..._audio.spectral import Frames, get_dct_basis, get_pooling_matrix
from ..features import ActivationSolver, assemble_features

STEP_FRAMES = 4
# No feature sees further past its block. Lookahead is deducted from the longest pause that can be bridged.
LOOKAHEAD_FRAMES = 16
_STEPS_PER_BLOCK = BLOCK_FRAMES // STEP_FRAMES
_MIN_POWER = np.finfo(np.float32).tiny

type Window = tuple[int, int]
"""The first and last lag, in steps."""


@dataclass(frozen=True, kw_only=True)
class NoiseTracker:
    """The first stage: estimates the noise from the past alone, and suppresses it."""

    past_blocks: int
    quantile: float
    denoiser: Denoiser

    @property
    def past_frames(self) -> int:
        return self.past_blocks * BLOCK_FRAMES

    @property
    def future_frames(self) -> int:
        return self.denoiser.smoothing_frames // 2

    def __call__(self, powers: Frames) -> Frames:
        """Return the denoised powers, `powers` and the noise, of shape (n_frames, 3, n_bands)."""
        noise = expand_blocks(estimate_noise(powers, self.past_blocks, 0, self.quantile), len(powers))
        return np.stack([self.denoiser.suppress_noise(powers, noise), powers, noise], axis=1)


@dataclass(frozen=True, kw_only=True)
class StepAnalysis:
    """The second stage, from a result of `NoiseTracker` to one row for each step.

    Every value in a step's context is divided by that step's level, so gain has no effect, and a change
    of the level does not distort the context.
    """

    level_past_blocks: int
    level_decay_db: float  # each second
    min_level_ratio: float  # to the noise, so that steady noise is not amplified to the level of a sound
    min_level_fraction: float  # of the loudest frame, which bounds the features of a click
    power_floor: float
    n_coarse_bands: int  # for the SNR, the noise, the spectral flux and the harmonic ripple
    envelope_windows: tuple[Window, ...]
    n_cepstra: int
    cepstral_exponent: float
    cepstral_windows: tuple[Window, ...]
    novelty_windows: tuple[Window, ...]  # each is compared with `upcoming_window`
    upcoming_window: Window
    repetition_lags: Window
    repetition_level_weight: float
    n_patch_bands: int
    patch_lags: tuple[int, ...]  # in frames
    patch_exponent: float
    activation_windows: tuple[Window, ...]
    activation_solver: ActivationSolver

    @property
    def past_frames(self) -> int:
        """The most frames before a block on which its features depend."""
        windows = (
            *self.envelope_windows,
            *self.cepstral_windows,
            *self.novelty_windows,
            self.repetition_lags,
        )
        window_frames = STEP_FRAMES * -min(first for first, _ in windows) + 1
        level_frames = self.level_past_blocks * BLOCK_FRAMES + CLICK_FILTER_FRAMES // 2
        patch_frames = STEP_FRAMES * -min(first for first, _ in self.activation_windows) - min(
            self.patch_lags
        )
        return max(window_frames, patch_frames + level_frames + BLOCK_FRAMES)

    def compute_features(self, tracked: Frames, features: str, components: Frames | None) -> Frames:
        """Return the features, of shape (n_steps, n_features). `components` is None for "mfcc"."""
        denoised, levels = tracked[:, 0], self._estimate_levels(tracked)
        roots = denoised**self.cepstral_exponent
        step_roots, scales = average_blocks(roots, STEP_FRAMES), levels**-self.cepstral_exponent
        envelope = step_roots.mean(axis=1, keepdims=True)
        cepstra = step_roots @ get_dct_basis(roots.shape[1], self.n_cepstra)

        def compute_activation_columns() -> list[Frames]:
            assert components is not None
            activations = self.activation_solver.solve(self._compute_patches(denoised, levels), components)
            return [np.sqrt(sum_windows(activations, *window)) for window in self.activation_windows]

        def compute_cepstral_columns() -> list[Frames]:
            tracks = np.hstack([cepstra, *self._compute_texture(roots)])
            return [sum_windows(tracks, *window) * scales for window in self.cepstral_windows]

        blocks = assemble_features(features, nmf=compute_activation_columns, mfcc=compute_cepstral_columns)
        return np.hstack(
            [
                *(columns for block in blocks for columns in block),
                *self._compute_noise_columns(tracked, levels),
                np.hstack([sum_windows(envelope, *window) for window in self.envelope_windows]) * scales,
                *self._compute_novelty(cepstra[:, 1:] / (envelope + _MIN_POWER), envelope),
            ]
        )

    def compute_patches(self, tracked: Frames) -> Frames:
        """Return the rows that the dictionary models: a patch of the mel spectrogram around each step."""
        return self._compute_patches(tracked[:, 0], self._estimate_levels(tracked))

    def _compute_patches(self, denoised: Frames, levels: Frames) -> Frames:
        bands = (denoised @ get_pooling_matrix(denoised.shape[1], self.n_patch_bands)) ** self.patch_exponent
        centres = np.arange(len(levels)) * STEP_FRAMES + STEP_FRAMES // 2
        patches = bands.take(centres[:, np.newaxis] + self.patch_lags, axis=0, mode="clip")
        return patches.reshape(len(levels), -1) * levels**-self.patch_exponent

    def _estimate_levels(self, tracked: Frames) -> Frames:
        """Return the level of each step, of shape (n_steps, 1)."""
        totals, noise = tracked[:, 0].sum(axis=1), tracked[::BLOCK_FRAMES, 2]
        past_blocks, future_blocks = self.level_past_blocks, LOOKAHEAD_FRAMES // BLOCK_FRAMES
        peaks = estimate_level(suppress_clicks(totals), past_blocks, future_blocks - 1, self.level_decay_db)
        click_floors = estimate_level(totals, past_blocks, future_blocks, 0) * self.min_level_fraction
        # The median band stands for the noise, because rumble masks little of a sound despite its power.
        noise_floors = np.sort(noise, axis=1)[:, noise.shape[1] // 2] * (
            noise.shape[1] * self.min_level_ratio
        )
        levels = np.maximum(np.maximum(peaks, click_floors), noise_floors) + _MIN_POWER
        return levels.repeat(_STEPS_PER_BLOCK)[: -(-len(tracked) // STEP_FRAMES), np.newaxis]

    def _compute_noise_columns(self, tracked: Frames, levels: Frames) -> list[Frames]:
        """Return the log SNR and the log noise of coarse bands, which show what the noise masks."""
        pooling = get_pooling_matrix(tracked.shape[2], self.n_coarse_bands)
        log_powers, log_noise = (
            np.log(steps @ pooling / levels + self.power_floor)
            for steps in (average_blocks(tracked[:, 1], STEP_FRAMES), tracked[::STEP_FRAMES, 2])
        )
        return [log_powers - log_noise, log_noise]

    def _compute_texture(self, roots: Frames) -> list[Frames]:
        """Return what a step's mean cepstrum omits: the flux between frames, and the ripple of harmonics."""
        band_count = roots.shape[1]
        flux = np.abs(np.diff(roots, axis=0, prepend=roots[:1]))
        ripple = np.abs(roots[:, :-2] + roots[:, 2:] - 2 * roots[:, 1:-1])
        return [
            average_blocks(flux, STEP_FRAMES) @ get_pooling_matrix(band_count, self.n_coarse_bands),
            average_blocks(ripple, STEP_FRAMES) @ get_pooling_matrix(band_count - 2, self.n_coarse_bands),
        ]

    def _compute_novelty(self, shapes: Frames, envelope: Frames) -> list[Frames]:
        """Return how much the upcoming sound differs from the preceding one, which marks a new event.

        `shapes` are cepstra without their level. Their means are weighted by `envelope` ** 4.
        """
        weights = np.square(np.square(envelope))
        weighted = np.hstack([weights, shapes * weights])
        upcoming = sum_windows(weighted, *self.upcoming_window)
        upcoming_weight = upcoming[:, :1] + _MIN_POWER
        columns = []
        for window in self.novelty_windows:
            preceding = sum_windows(weighted, *window)
            preceding_weight = preceding[:, :1] + _MIN_POWER
            differences = upcoming[:, 1:] / upcoming_weight - preceding[:, 1:] / preceding_weight
            pooling = get_pooling_matrix(shapes.shape[1], self.n_coarse_bands)
            columns.append(np.sqrt(np.square(differences) @ pooling))
            columns.append(np.cbrt(preceding_weight / (preceding_weight + upcoming_weight)))

        # A sound that repeats, as a second cough does, has a near neighbour among the preceding steps.
        first_lag, last_lag = self.repetition_lags
        tracks = np.vstack([shapes.T, self.repetition_level_weight * np.log(envelope.T + _MIN_POWER)])
        padded = tracks.take(np.arange(first_lag, len(shapes) + last_lag), axis=1, mode="clip")
        distances = np.zeros((last_lag - first_lag + 1, len(shapes)), np.float32)
        for track, history in zip(tracks, sliding_window_view(padded, len(shapes), axis=1), strict=True):
            distances += np.square(history - track)
        nearest = np.log1p(distances.min(axis=0))
        lags = np.arange(self.upcoming_window[0], self.upcoming_window[1] + 1)
        return [*columns, nearest.take(np.arange(len(shapes))[:, np.newaxis] + lags, mode="clip")]
