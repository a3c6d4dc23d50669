from functools import cache

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

from fastnmf.evaluation import count_event_matches, count_segment_matches, count_word_errors

WORDS = st.text("abc", max_size=8)
EVENTS = st.lists(st.tuples(st.integers(0, 12), st.sampled_from("ab")), max_size=8)


@cache
def enumerate_alignments(reference, hypothesis):
    """Return (substitutions, deletions, insertions) of every alignment."""
    if not (reference and hypothesis):
        return {(0, len(reference), len(hypothesis))}
    mismatch = reference[0] != hypothesis[0]
    return (
        {(s + mismatch, d, i) for s, d, i in enumerate_alignments(reference[1:], hypothesis[1:])}
        | {(s, d + 1, i) for s, d, i in enumerate_alignments(reference[1:], hypothesis)}
        | {(s, d, i + 1) for s, d, i in enumerate_alignments(reference, hypothesis[1:])}
    )


@given(WORDS, WORDS)
def test_word_errors_match_exhaustive_search(reference, hypothesis):
    expected = min(enumerate_alignments(reference, hypothesis), key=lambda edits: (sum(edits), edits[0]))

    assert count_word_errors(reference, hypothesis) == (*expected, len(reference))


@given(EVENTS, EVENTS)
def test_event_matching_is_maximum_bipartite_matching(reference, detected):
    is_match = np.array([[a == b and abs(s - t) <= 2 for t, b in detected] for s, a in reference])
    is_match = is_match.reshape(len(reference), len(detected))
    expected = is_match[linear_sum_assignment(is_match, maximize=True)].sum()

    events = ([(t / 10, t / 10 + 1, label) for t, label in items] for items in (reference, detected))

    assert count_event_matches(*events) == (expected, len(reference), len(detected))


def test_segment_counts_each_label_once():
    reference = [(0.1, 0.2, "a"), (0.5, 2.0, "a"), (1.5, 1.6, "b")]

    assert count_segment_matches(reference, [(1.0, 3.0, "a")]) == (1, 3, 2)
    assert count_segment_matches([], []).f1 is None
