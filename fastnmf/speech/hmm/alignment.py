"""Assign training frames to states: uniformly at first, and then by Viterbi forced alignment."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from hmmlearn.base import BaseHMM
from numpy.typing import ArrayLike, NDArray

from ..._runtime import get_core
from .estimation import Alignment, EmissionSpec
from .mixtures import Array, Emissions, EmissionScorer, Mixtures
from .topology import Chain, Topology

type Transcript = tuple[int, ...]
"""The index of each word of a sequence."""

_LOG_ZERO = -1e100  # hmmlearn rejects infinities


def make_flat_start_alignment(
    frame_count: int, spans: ArrayLike, transcript: Transcript, spec: EmissionSpec
) -> Alignment:
    """Divide the frames of `spans`, (start, stop) pairs, evenly among the states; the rest is silence.

    Spans with fewer frames than there are states are replaced by one that has enough.
    """
    columns = (
        np.array(transcript, np.intp)[:, np.newaxis] * spec.state_count + np.arange(spec.state_count)
    ).ravel()
    bounds = np.reshape(spans, (-1, 2)).clip(0, frame_count)
    frames = np.concatenate([np.arange(start, stop) for start, stop in bounds])
    if len(frames) < len(columns):
        frames = min(bounds[0, 0], frame_count - len(columns)) + np.arange(len(columns))
    alignment = np.full(frame_count, spec.silence_column)
    if transcript:
        alignment[frames] = columns[np.arange(len(frames)) * len(columns) // len(frames)]
    return alignment


def align_sequences(
    sequences: Sequence[NDArray[Any]],
    transcripts: Sequence[Transcript],
    emissions: Emissions,
    topology: Topology,
    make_scorer: Callable[[Emissions], EmissionScorer],
) -> list[Alignment]:
    """Return the most likely alignment of each sequence with its transcript.

    hmmlearn aligns single words. Its time grows with the square of the state count, so the compiled core
    aligns longer transcripts.
    """
    groups: dict[Transcript, list[int]] = defaultdict(list)
    for index, transcript in enumerate(transcripts):
        groups[transcript].append(index)
    alignments: dict[int, Alignment] = {}
    for transcript, indices in groups.items():
        # Only the transcript's words are scored, in the order of the chain's sorted columns.
        words = np.unique(np.array(transcript, np.intp))
        chain = topology.make_chain(transcript)
        local_columns = np.unique(chain.columns, return_inverse=True)[1]
        scorer = make_scorer(emissions._replace(words=Mixtures(*(array[words] for array in emissions.words))))
        densities = [scorer.compute_log_densities(sequences[index]) for index in indices]
        if len(transcript) == 1:
            paths = _align_with_hmmlearn([rows[:, local_columns] for rows in densities], chain)
        else:
            paths = [get_core(rows.dtype).align_chain(rows, local_columns, *chain[1:]) for rows in densities]
        alignments |= {index: chain.columns[path] for index, path in zip(indices, paths, strict=True)}
    return [alignments[index] for index in range(len(sequences))]


class _PrecomputedHMM(BaseHMM):
    """An HMM that receives each frame's log densities in place of the frame."""

    def _compute_log_likelihood(self, X: Array) -> Array:  # the hook that hmmlearn documents for subclasses
        return X


def _align_with_hmmlearn(densities: Sequence[NDArray[Any]], chain: Chain) -> list[NDArray[np.intp]]:
    lengths = np.array([len(rows) for rows in densities])
    stacked, stops = np.concatenate(densities, dtype=np.float64), lengths.cumsum()
    stacked[stops - 1] += np.maximum(chain.final, _LOG_ZERO)  # hmmlearn has no final probabilities
    model = _PrecomputedHMM(len(chain.columns))
    model.startprob_ = np.exp(chain.initial)
    model.transmat_ = np.zeros((len(chain.columns),) * 2)
    for step, transitions in enumerate(np.exp(chain.transitions)):
        targets = np.arange(step, len(transitions))
        model.transmat_[targets - step, targets] = transitions[targets]
    return np.split(model.predict(stacked, lengths), stops[:-1])
