from dataclasses import replace

import numpy as np
import pytest
from hmmlearn.base import BaseHMM
from hypothesis import given
from hypothesis import strategies as st

from fastnmf.speech.hmm.viterbi import BACKGROUND, DecodingGraph, ViterbiDecoder

COLUMN_COUNT = 5


def make_random_graph(rng, chain_lengths=(3, 1, 4, 2)):
    """Return left-to-right chains with skips and tied columns; the last chain is the background."""
    chains = np.repeat(np.arange(len(chain_lengths)), chain_lengths)
    states = np.arange(len(chains))
    steps = states - states[:, np.newaxis]
    sources, targets = np.nonzero((chains[:, np.newaxis] == chains) & (steps >= 0) & (steps <= 2))
    is_first, is_last = np.diff(chains, prepend=-1) > 0, np.diff(chains, append=len(chains)) > 0
    return DecodingGraph(
        state_labels=np.where(chains == chains[-1], BACKGROUND, chains),
        state_columns=rng.permutation(states) % COLUMN_COUNT,
        arc_sources=sources,
        arc_targets=targets,
        arc_log_probabilities=-rng.random(len(sources)),
        entry_log_probabilities=np.where(is_first, -3 * rng.random(len(states)), -np.inf),
        exit_log_probabilities=np.where(is_last, -rng.random(len(states)), -np.inf),
        initial_log_probabilities=-rng.random(len(states)),
        final_log_probabilities=-rng.random(len(states)),
    )


def make_arc_matrix(graph):
    arcs = np.full((len(graph.state_labels),) * 2, -np.inf)
    arcs[graph.arc_sources, graph.arc_targets] = graph.arc_log_probabilities
    return arcs


def decode_with_numpy(graph, log_likelihoods, frame_scores, delay):
    """Keep each state's whole path, as its closed segments and the frame scores of its open one."""

    def close_segment(state, stop):
        segments, scores = paths[state]
        label = graph.state_labels[state]
        return segments if label < 0 else [*segments, (stop - len(scores), stop, label, np.mean(scores))]

    arcs, states = make_arc_matrix(graph), range(len(graph.state_labels))
    values = graph.initial_log_probabilities + log_likelihoods[0, graph.state_columns]
    paths = [([], [score]) for score in frame_scores[0, graph.state_columns]]
    for frame in range(1, len(log_likelihoods)):
        exits = values + graph.exit_log_probabilities
        sources = [(close_segment(exits.argmax(), frame), []), *paths]
        candidates = np.vstack([exits.max() + graph.entry_log_probabilities, values[:, np.newaxis] + arcs])
        values = candidates.max(axis=0) + log_likelihoods[frame, graph.state_columns]
        paths = [
            (sources[source][0], [*sources[source][1], frame_scores[frame, graph.state_columns[state]]])
            for state, source in zip(states, candidates.argmax(axis=0), strict=True)
        ]
        has_stop = np.array([any(segment[1] == frame + 1 - delay for segment in path) for path, _ in paths])
        values[has_stop != has_stop[values.argmax()]] = -np.inf
    return close_segment((values + graph.final_log_probabilities).argmax(), len(log_likelihoods))


def decode_all(graph, log_likelihoods, delay):
    decoder = ViterbiDecoder(graph, delay)
    return decoder.decode(log_likelihoods) + decoder.finish()


@given(seed=st.integers(0, 10_000), frame_count=st.integers(1, 80), delay=st.integers(1, 20))
def test_segments_match_numpy_for_any_split(seed, frame_count, delay):
    rng = np.random.default_rng(seed)
    graph = make_random_graph(rng)
    log_likelihoods, scores = rng.normal(0, 2, (2, frame_count, COLUMN_COUNT)).astype(np.float32)
    expected = decode_with_numpy(graph, log_likelihoods, scores.astype(np.float64), delay)

    decoder, actual = ViterbiDecoder(graph, delay), []
    for frames in np.split(np.arange(frame_count), np.sort(rng.integers(frame_count, size=6))):
        actual += decoder.decode(log_likelihoods[frames], scores[frames])
    actual += decoder.finish()

    assert [segment[:3] for segment in actual] == [segment[:3] for segment in expected]
    assert [segment.score for segment in actual] == pytest.approx([segment[3] for segment in expected])


@pytest.mark.parametrize("seed", range(5))
def test_unlimited_delay_gives_hmmlearns_best_path(seed):
    class PrecomputedHMM(BaseHMM):
        def _compute_log_likelihood(self, X):
            return X

    rng = np.random.default_rng(seed)
    graph = replace(make_random_graph(rng), final_log_probabilities=None)
    log_likelihoods = rng.normal(0, 2, (200, COLUMN_COUNT)).astype(np.float32)
    loops = graph.exit_log_probabilities[:, np.newaxis] + graph.entry_log_probabilities
    transitions = np.exp(np.maximum(make_arc_matrix(graph), loops))
    totals = transitions.sum(axis=1)
    model = PrecomputedHMM(len(totals))
    model.startprob_ = np.exp(graph.initial_log_probabilities) / np.exp(graph.initial_log_probabilities).sum()
    model.transmat_ = transitions / totals[:, np.newaxis]
    emissions = log_likelihoods[:, graph.state_columns].astype(np.float64)
    emissions[:-1] += np.log(totals)  # restores the weight that normalizing each row removed
    expected = graph.state_labels[model.predict(emissions)]

    actual = np.full(200, BACKGROUND)
    for segment in decode_all(graph, log_likelihoods, 200):
        actual[segment.start : segment.stop] = segment.label

    np.testing.assert_array_equal(actual, expected)


def test_each_segment_is_returned_at_its_delay():
    rng = np.random.default_rng(0)
    decoder = ViterbiDecoder(make_random_graph(rng), 7)
    delays = [
        frame_count - segment.stop
        for frame_count in range(1, 500)
        for segment in decoder.decode(rng.normal(0, 2, (1, COLUMN_COUNT)))
    ]
    assert len(delays) > 20
    assert set(delays) == {7}


def test_segment_longer_than_delay_is_returned_whole():
    graph = DecodingGraph([0, BACKGROUND], [0, 1], [0, 1], [0, 1], [0, 0], [-5, 0], [0, 0])
    log_likelihoods = np.repeat([[-1, 0], [0, -1], [-1, 0]], [30, 5000, 30], axis=0)
    assert decode_all(graph, log_likelihoods, 10) == [(30, 5030, 0, 0)]


def test_stream_without_a_complete_path_has_no_segments():
    never = -np.inf
    graph = DecodingGraph([0, 0], [0, 0], [0], [1], [0], [0, never], [never, 0], None, [never, 0])
    assert decode_all(graph, np.zeros((0, 1)), 5) == decode_all(graph, np.zeros((1, 1)), 5) == []


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"arc_sources": [10]}, "arc_sources must be state indices from 0 to 9"),
        ({"arc_targets": [-1]}, "arc_targets must be state indices"),
        ({"state_columns": [-1] * 10}, "state_columns"),
        ({"exit_log_probabilities": [0]}, "shape"),
    ],
)
def test_invalid_graph_is_rejected(changes, message):
    with pytest.raises(ValueError, match=message):
        ViterbiDecoder(replace(make_random_graph(np.random.default_rng(0)), **changes), 5)


def test_wrong_column_count_is_rejected():
    with pytest.raises(ValueError, match=r"shape \(3, 5\), not float32 \(3, 4\)"):
        decode_all(make_random_graph(np.random.default_rng(0)), np.zeros((3, 4)), 5)
