"""Gaussian mixtures with diagonal covariances: the emission densities of HMM states."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..._runtime import get_core

type Array = NDArray[np.float64]

_PANEL_SIZE = 16  # mixtures in each panel of the kernel's parameters
_LOG_ZERO = -1e30  # the constant of a Gaussian that only pads a panel


class Mixtures(NamedTuple):
    """Any number of mixtures, along the leading axes."""

    weights: Array  # (..., n_gaussians)
    means: Array  # (..., n_gaussians, n_features)
    variances: Array  # (..., n_gaussians, n_features)

    @classmethod
    def from_moments(cls, moments: Array) -> Self:
        """Estimate from each Gaussian's sum of [1, x, x²] rows. The variances are not floored."""
        counts = moments[..., :1]
        means, squares = np.split(moments[..., 1:] / counts, 2, axis=-1)
        return cls((counts / counts.sum(axis=-2, keepdims=True))[..., 0], means, squares - means**2)

    @classmethod
    def concatenate(cls, mixtures: Sequence[Self]) -> Self:
        """Return the mixtures that contain the Gaussians of all `mixtures`, with unchanged weights."""
        weights, means, variances = zip(*mixtures, strict=True)
        return cls(
            np.concatenate(weights, axis=-1),
            np.concatenate(means, axis=-2),
            np.concatenate(variances, axis=-2),
        )

    def compute_coefficients(self) -> Array:
        """Return the vectors whose product with [1, x, x²] is each Gaussian's weighted log density."""
        weights, means, variances = self
        constants = np.log(weights) - 0.5 * (np.log(2 * np.pi * variances) + means**2 / variances).sum(
            axis=-1
        )
        return np.concatenate([constants[..., np.newaxis], means / variances, -0.5 / variances], axis=-1)


class Emissions(NamedTuple):
    """The mixtures of every state of every word, and the mixture of the silence state if there is one."""

    words: Mixtures  # leading axes (n_words, n_states)
    silence: Mixtures | None


class EmissionScorer:
    """Compute log densities in the compiled core. A frame's result is independent of the other frames.

    Column `word * n_states + state` belongs to a word's state, and the last column to silence, if any.
    Each feature's density is raised to the power of its entry of `feature_weights`.
    """

    def __init__(self, emissions: Emissions, feature_weights: ArrayLike | None, dtype: np.dtype[Any]) -> None:
        rows = _make_parameter_rows(emissions.words, feature_weights)
        gaussian_count, parameter_count = rows.shape[-2:]
        rows = rows.reshape(-1, parameter_count)
        self._word_column_count = len(rows) // gaussian_count
        # Silence is divided into mixtures of the words' size, which then share the words' vectors.
        if emissions.silence is not None:
            rows = np.vstack([rows, _make_parameter_rows(emissions.silence, feature_weights)])
        self._mixture_count = -(-len(rows) // gaussian_count)
        padded = np.zeros((len(rows) + -len(rows) % (_PANEL_SIZE * gaussian_count), parameter_count), dtype)
        padded[: len(rows)], padded[len(rows) :, 0] = rows, _LOG_ZERO
        panels = padded.reshape(-1, _PANEL_SIZE, gaussian_count, parameter_count)
        self._panels = np.ascontiguousarray(panels.transpose(0, 2, 3, 1))

    def compute_log_densities(self, frames: NDArray[Any]) -> NDArray[Any]:
        """Return an array of shape (n_frames, n_columns) for `frames` of shape (n_frames, n_features)."""
        dtype, silence_column = self._panels.dtype, self._word_column_count
        frames = np.ascontiguousarray(frames, dtype)
        densities = get_core(dtype).compute_mixture_log_densities(frames, self._panels)
        for column in range(silence_column + 1, self._mixture_count):
            np.logaddexp(densities[:, silence_column], densities[:, column], out=densities[:, silence_column])
        return np.ascontiguousarray(densities[:, : min(silence_column + 1, self._mixture_count)])


def _make_parameter_rows(mixtures: Mixtures, feature_weights: ArrayLike | None) -> Array:
    """Return each Gaussian's constant, and then each feature's scale and offset, as the kernel reads them."""
    weights, means, variances = mixtures
    exponents = np.ones(means.shape[-1]) if feature_weights is None else np.asarray(feature_weights)
    rows = np.empty((*weights.shape, 1 + 2 * means.shape[-1]))
    rows[..., 0] = np.log(weights) - 0.5 * np.log(2 * np.pi * variances) @ exponents
    rows[..., 1::2] = np.sqrt(0.5 * exponents / variances)
    rows[..., 2::2] = -means * rows[..., 1::2]
    return rows
