"""The forward algorithm for all words of a vocabulary."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..._runtime import get_core
from .mixtures import Array, EmissionScorer
from .topology import Topology


class WordScores(NamedTuple):
    """The scores of sequences that each hold one word."""

    log_likelihoods: Array  # (n_sequences, n_words)
    # (n_sequences,): the log ratio of the best word's likelihood to that of each frame's best state, divided
    # by the geometric mean of the number of non-silent frames and their total log ratio over silence.
    acceptance_scores: Array

    @classmethod
    def concatenate(cls, batches: Iterable[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*batches, strict=True)))


class WordScorer:
    """Score frames under the HMM of each word."""

    def __init__(self, emission_scorer: EmissionScorer, topology: Topology) -> None:
        self.emission_scorer = emission_scorer
        self._word_count, self._state_count = topology.self_loops.shape
        self._has_silence = topology.silence_self_loop is not None
        self._chain = topology.make_parallel_chains()

    def score_sequences(self, sequences: Sequence[NDArray[Any]]) -> WordScores:
        """Score sequences of shape (n_frames, n_features). Short ones are stretched to the state count."""
        return WordScores.concatenate(
            self.score_spans(self.emission_scorer.compute_log_densities(frames), [(0, len(frames))])
            for frames in (stretch_frames(frames, self._state_count) for frames in sequences)
        )

    def score_spans(self, densities: NDArray[Any], spans: ArrayLike) -> WordScores:
        """Score the (start, stop) `spans` of `densities`, which `emission_scorer` computed."""
        columns, initial, transitions, final = self._chain
        variables = get_core(densities.dtype).compute_forward_variables(
            densities, spans, columns, initial, transitions
        )
        log_likelihoods = np.logaddexp.reduce(
            (variables + final).reshape(len(variables), self._word_count, -1), -1
        )
        acceptance_scores = log_likelihoods.max(axis=1)
        for index, (start, stop) in enumerate(np.asarray(spans)):
            best = densities[start:stop].max(axis=1).astype(np.float64)
            divisor = float(len(best))
            if self._has_silence:
                evidence = best - densities[start:stop, -1]
                divisor = np.sqrt((np.count_nonzero(evidence) + 1) * (evidence.sum() + 1))
            acceptance_scores[index] = (acceptance_scores[index] - best.sum()) / divisor
        return WordScores(log_likelihoods, acceptance_scores)


def stretch_frames(frames: NDArray[Any], min_frame_count: int) -> NDArray[Any]:
    """Return `frames`, with rows repeated evenly if there are fewer than `min_frame_count`."""
    if len(frames) >= min_frame_count:
        return frames
    return frames[np.arange(min_frame_count) * len(frames) // min_frame_count]
