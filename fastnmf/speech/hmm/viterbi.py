"""Streaming Viterbi decoding of a loop over labelled segments: words, or sound events."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..._runtime import FLOAT32, get_core

BACKGROUND = -1
"""The label of states whose segments are not reported."""

# The layouts of ViterbiState and ViterbiArc in the kernel.
_STATE_DTYPE = np.dtype("i8, i8, i8, f8, f8, f8, f8")
_ARC_DTYPE = np.dtype("i8, f8")


class FrameSegment(NamedTuple):
    """The frames `start` to `stop` - 1, their label's index, and their mean frame score."""

    start: int
    stop: int
    label: int
    score: float


@dataclass(frozen=True)
class DecodingGraph:
    """HMM states with arcs inside segments, and one loop node between segments.

    A log probability of minus infinity forbids a transition.

    Attributes
    ----------
    state_labels : array of shape (n_states,)
        The label of a segment that ends in each state, or `BACKGROUND`.
    state_columns : array of shape (n_states,)
        Each state's column of the log likelihoods. Tied states share one.
    arc_sources, arc_targets, arc_log_probabilities : arrays of shape (n_arcs,)
        The transitions inside a segment, self-loops included.
    entry_log_probabilities, exit_log_probabilities : arrays of shape (n_states,)
        The transitions from and to the loop node.
    initial_log_probabilities : array of shape (n_states,), optional
        For the first frame. By default `entry_log_probabilities`.
    final_log_probabilities : array of shape (n_states,), optional
        For the last frame. By default a path may end in any state.
    """

    state_labels: ArrayLike
    state_columns: ArrayLike
    arc_sources: ArrayLike
    arc_targets: ArrayLike
    arc_log_probabilities: ArrayLike
    entry_log_probabilities: ArrayLike
    exit_log_probabilities: ArrayLike
    initial_log_probabilities: ArrayLike | None = None
    final_log_probabilities: ArrayLike | None = None


class ViterbiDecoder:
    """Decode one stream of frames in constant memory.

    A segment is returned `max_delay_frames` after its stop if it then lies on the best path, and the paths
    that disagree are pruned. Decisions are made frame by frame, so they do not depend on how the frames are
    split among calls. The result is the best path through the whole stream unless that path was pruned.
    """

    def __init__(self, graph: DecodingGraph, max_delay_frames: int) -> None:
        if max_delay_frames < 1:
            raise ValueError(f"max_delay_frames must be at least 1, not {max_delay_frames}")
        states, arcs = _pack_graph(graph)
        self._column_count = int(np.asarray(graph.state_columns).max()) + 1
        self._kernel = get_core(FLOAT32).ViterbiKernel(
            states.tobytes(), arcs.tobytes(), self._column_count, max_delay_frames
        )

    def decode(self, log_likelihoods: ArrayLike, frame_scores: ArrayLike | None = None) -> list[FrameSegment]:
        """Consume log likelihoods of shape (n_frames, n_columns), and return the segments now decided.

        A segment's score is the mean of `frame_scores` along its path; by default, of `log_likelihoods`.
        """
        log_likelihoods = np.ascontiguousarray(log_likelihoods, np.float32)
        scores = log_likelihoods if frame_scores is None else np.ascontiguousarray(frame_scores, np.float32)
        return list(map(FrameSegment._make, self._kernel.decode(log_likelihoods, scores, False)))

    def finish(self) -> list[FrameSegment]:
        """End the stream, and return the remaining segments."""
        no_frames = np.empty((0, self._column_count), np.float32)
        return list(map(FrameSegment._make, self._kernel.decode(no_frames, no_frames, True)))


def _pack_graph(graph: DecodingGraph) -> tuple[NDArray[np.void], NDArray[np.void]]:
    """Return the kernel's state and arc records, with the arcs sorted by target."""
    columns = np.asarray(graph.state_columns)
    sources, targets = np.asarray(graph.arc_sources, np.int64), np.asarray(graph.arc_targets, np.int64)
    state_count = len(columns)
    if not state_count or columns.min() < 0:
        raise ValueError("state_columns must hold at least one column index, and none below 0")
    for name, indices in {"arc_sources": sources, "arc_targets": targets}.items():
        if ((indices < 0) | (indices >= state_count)).any():
            raise ValueError(f"{name} must be state indices from 0 to {state_count - 1}")
    initial, final = graph.initial_log_probabilities, graph.final_log_probabilities
    state_fields = [
        graph.state_labels,
        columns,
        np.bincount(targets, minlength=state_count).cumsum(),
        graph.entry_log_probabilities if initial is None else initial,
        graph.entry_log_probabilities,
        graph.exit_log_probabilities,
        np.zeros(state_count) if final is None else final,
    ]
    arcs = np.rec.fromarrays([sources, graph.arc_log_probabilities], dtype=_ARC_DTYPE)
    return np.rec.fromarrays(state_fields, dtype=_STATE_DTYPE), arcs[np.argsort(targets, kind="stable")]
