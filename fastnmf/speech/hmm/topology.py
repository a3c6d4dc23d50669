"""The transitions of left-to-right word HMMs: for one word, for a transcript, and for a word loop."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .mixtures import Array
from .viterbi import BACKGROUND, DecodingGraph


class Chain(NamedTuple):
    """States in a row, as the compiled core reads them. All but `columns` are log probabilities."""

    columns: NDArray[np.intp]  # (n_states,): each state's emission column
    initial: Array  # (n_states,)
    transitions: Array  # (3, n_states): [k, j] enters state j from state j - k
    final: Array  # (n_states,)


@dataclass(frozen=True)
class Topology:
    """The transition probabilities of all words.

    A state has a self-loop, and otherwise advances by one state, or by two with `skip_probability`.
    Up to `cut_state_count` states may be missing at either end of a sequence, at `cut_state_cost` each.
    """

    self_loops: Array  # (n_words, n_states)
    silence_self_loop: float | None  # None without a silence state
    skip_probability: float
    cut_state_count: int
    cut_state_cost: float

    def make_chain(self, words: Sequence[int]) -> Chain:
        """Return the chain of a transcript, with optional silence before, between and after its words."""
        state_count, has_silence = self.self_loops.shape[1], self.silence_self_loop is not None
        period = state_count + has_silence
        # Each state's index in its word, or -1 for silence.
        positions = np.arange(len(words) * period + has_silence) % period - has_silence
        is_word = positions >= 0
        columns = np.full(len(positions), self.self_loops.size)
        columns[is_word] = np.repeat(words, state_count).astype(np.intp) * state_count + positions[is_word]
        self_loops = np.append(self.self_loops, self.silence_self_loop or 0)[columns]
        self_loops[-1] = 1
        skips = np.where(is_word & (positions < state_count - 2), self.skip_probability, 0.0)
        if has_silence:
            skips[state_count:-2:period] = 0.5  # from a word's last state to the next word's first
        transitions = np.zeros((3, len(columns)))
        transitions[0] = self_loops
        transitions[1, 1:] = ((1 - self_loops) * (1 - skips))[:-1]
        transitions[2, 2:] = ((1 - self_loops) * skips)[:-2]
        edge = np.concatenate([np.zeros(int(has_silence)), self._compute_cut_log_probabilities()])
        initial = np.full(len(columns), -np.inf)
        initial[: len(edge)] = edge[: len(columns)]
        with np.errstate(divide="ignore"):
            return Chain(columns, initial - np.logaddexp.reduce(initial), np.log(transitions), initial[::-1])

    def make_parallel_chains(self) -> Chain:
        """Return the chains of all single words end to end, with no transitions between them."""
        chains = [self.make_chain([word]) for word in range(len(self.self_loops))]
        columns, initial, transitions, final = (np.hstack(arrays) for arrays in zip(*chains, strict=True))
        return Chain(columns, initial, transitions, final)

    def make_word_loop(self, insertion_cost: float) -> DecodingGraph:
        """Return the graph of any sequence of words and silence. Each word costs `insertion_cost`."""
        assert self.silence_self_loop is not None
        word_count, state_count = self.self_loops.shape
        states = np.arange(self.self_loops.size + 1)
        # The chains' word states, and then one silence state.
        inner = self.make_parallel_chains().transitions.reshape(3, word_count, -1)[:, :, 1:-1]
        inner[1, :, 0] = -np.inf
        transitions = np.column_stack(
            [inner.reshape(3, -1), [np.log(self.silence_self_loop), -np.inf, -np.inf]]
        )
        steps, targets = np.nonzero(np.isfinite(transitions))
        entry, exit_, edge = np.full((3, word_count, state_count), -np.inf)
        entry[:, 0] = -insertion_cost
        exit_[:, -1] = np.log(1 - self.self_loops[:, -1])
        edge[:, : self.cut_state_count + 1] = self._compute_cut_log_probabilities()
        return DecodingGraph(
            state_labels=np.append(states[:-1] // state_count, BACKGROUND),
            state_columns=states,
            arc_sources=targets - steps,
            arc_targets=targets,
            arc_log_probabilities=transitions[steps, targets],
            entry_log_probabilities=np.append(entry, 0),
            exit_log_probabilities=np.append(exit_, np.log(1 - self.silence_self_loop)),
            initial_log_probabilities=np.append(edge - insertion_cost, 0),
            final_log_probabilities=np.append(edge[:, ::-1], 0),
        )

    def _compute_cut_log_probabilities(self) -> Array:
        return -self.cut_state_cost * np.arange(self.cut_state_count + 1.0)
