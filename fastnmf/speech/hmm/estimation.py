"""Maximum-likelihood estimates of HMM parameters from aligned frames.

An alignment holds each frame's column: `word * n_states + state`, or `n_words * n_states` for silence.
hmmlearn's own estimates can neither floor variances nor share a state between models.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray
from scipy.special import softmax

from .mixtures import Array, Emissions, Mixtures

type Alignment = NDArray[np.intp]

_VARIANCE_FLOOR = 0.01  # as a fraction of each feature's variance over all frames
_MIN_VARIANCE = 1e-10  # replaces that variance where a feature is constant
_PRIOR_FRAME_COUNT = 1e-3  # the weight of the global Gaussian in each estimate, so that none is 0/0
_SELF_LOOP_RANGE = (0.1, 0.95)  # a few examples cannot exclude any duration


@dataclass(frozen=True)
class EmissionSpec:
    """The sizes of the mixtures, and the weight of the pooled within-state variance in their variances."""

    word_count: int
    state_count: int
    gaussian_count: int
    silence_gaussian_count: int
    pooling: float
    silence_pooling: float

    @property
    def silence_column(self) -> int:
        """The alignment value of silence, which is also the number of word states."""
        return self.word_count * self.state_count


class EmissionEstimator:
    """Estimate emissions from fixed `sequences` of frames, under any alignment."""

    def __init__(self, sequences: Sequence[NDArray[Any]], spec: EmissionSpec) -> None:
        self._spec = spec
        feature_count = sequences[0].shape[1]
        # Log densities are linear in the rows [1, x, x²], and sums of these are the sufficient statistics.
        self._terms = np.ones((sum(map(len, sequences)), 1 + 2 * feature_count))
        self._frames = np.concatenate(sequences, out=self._terms[:, 1 : 1 + feature_count])
        np.square(self._frames, out=self._terms[:, 1 + feature_count :])
        mean_terms = self._terms.mean(axis=0, keepdims=True)
        self._prior = _PRIOR_FRAME_COUNT * mean_terms
        self._variance = np.maximum(Mixtures.from_moments(mean_terms).variances[0], _MIN_VARIANCE)

    def estimate(self, alignment: Alignment, previous: Emissions | None = None) -> Emissions:
        """Return the emissions after one EM step from `previous`, or else initial ones.

        `alignment` covers the concatenated sequences. Frames with a negative entry are ignored.
        """
        spec = self._spec
        moments = self._accumulate_words(alignment, previous and previous.words) + self._prior
        words, counts = Mixtures.from_moments(moments), moments[..., 0]
        pooled = np.tensordot(counts, words.variances, axes=3) / counts.sum()

        def smooth_variances(mixtures: Mixtures, pooling: float) -> Mixtures:
            variances = (1 - pooling) * mixtures.variances + pooling * pooled
            return mixtures._replace(variances=np.maximum(variances, _VARIANCE_FLOOR * self._variance))

        silence = None
        if spec.silence_gaussian_count:
            coefficients = previous.silence.compute_coefficients() if previous and previous.silence else None
            rows = np.flatnonzero(alignment == spec.silence_column)
            moments = self._accumulate_mixture(rows, spec.silence_gaussian_count, coefficients) + self._prior
            silence = smooth_variances(Mixtures.from_moments(moments), spec.silence_pooling)
        return Emissions(smooth_variances(words, spec.pooling), silence)

    def _accumulate_words(self, alignment: Alignment, previous: Mixtures | None) -> Array:
        """Return the moments of shape (n_words, n_states, n_gaussians, n_terms)."""
        spec = self._spec
        column_count = spec.silence_column
        rows = np.flatnonzero((alignment >= 0) & (alignment < column_count))
        members = scipy.sparse.csr_array(
            (np.ones(len(rows)), (alignment[rows], rows)), shape=(column_count, len(alignment))
        )
        if spec.gaussian_count == 1:
            moments = members @ self._terms
        else:
            coefficients = None if previous is None else np.concatenate(previous.compute_coefficients())
            moments = np.array(
                [
                    self._accumulate_mixture(
                        state_rows,
                        spec.gaussian_count,
                        None if coefficients is None else coefficients[column],
                    )
                    for column, state_rows in enumerate(np.split(members.indices, members.indptr[1:-1]))
                ]
            )
        return moments.reshape(spec.word_count, spec.state_count, spec.gaussian_count, -1)

    def _accumulate_mixture(
        self, rows: NDArray[np.intp], gaussian_count: int, coefficients: Array | None
    ) -> Array:
        """Return each Gaussian's moments, dividing the frames `rows` by their posterior probabilities.

        Without `coefficients` the frames are divided into equal parts along their principal axis. Unlike
        k-means, that needs no seed and no minimum number of frames.
        """
        terms = self._terms[rows]
        if coefficients is not None:
            return softmax(coefficients @ terms.T, axis=0) @ terms
        ranks = np.arange(len(rows))
        if gaussian_count > 1 and len(rows) > 1:
            frames = self._frames[rows] / np.sqrt(self._variance)
            frames -= frames.mean(axis=0)
            axis = np.linalg.eigh(frames.T @ frames)[1][:, -1]
            ranks = np.argsort(np.argsort(frames @ axis))
        parts = ranks * gaussian_count // max(len(rows), 1)
        return (parts == np.arange(gaussian_count)[:, np.newaxis]) @ terms


def estimate_self_loops(alignments: Sequence[Alignment], spec: EmissionSpec) -> Array:
    """Return the self-loop probabilities, 1 - visits / frames, of shape (n_words, n_states)."""
    column_count = spec.silence_column
    visits = np.concatenate([alignment[np.diff(alignment, prepend=-1) != 0] for alignment in alignments])
    visit_counts, frame_counts = (
        np.bincount(columns, minlength=column_count)[:column_count].reshape(spec.word_count, -1)
        for columns in (visits, np.concatenate(alignments))
    )
    return (1 - np.maximum(visit_counts, 1) / np.maximum(frame_counts, 1)).clip(*_SELF_LOOP_RANGE)
