"""Metrics of transcripts and of detected events."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

# The values of the DCASE 2016 sound event detection tasks.
SEGMENT_SECONDS = 1.0
ONSET_TOLERANCE_SECONDS = 0.2
_TIME_EPSILON = 1e-9  # so that rounding does not decide a difference of exactly the tolerance

type Event = Sequence[Any]
"""`(start, end, label, ...)` with times in seconds, such as a `Segment`."""


class WordErrors(NamedTuple):
    """The edits of a minimal alignment, and the number of reference words."""

    substitutions: int
    deletions: int
    insertions: int
    word_count: int

    @property
    def error_count(self) -> int:
        return self.substitutions + self.deletions + self.insertions


class DetectionCounts(NamedTuple):
    """The numbers of matched, reference and detected items."""

    true_positives: int
    reference_count: int
    detection_count: int

    @property
    def f1(self) -> float | None:
        """The F1 score from 0 to 1, or None if there are no items."""
        total = self.reference_count + self.detection_count
        return 2 * self.true_positives / total if total else None


def count_word_errors(reference: Sequence[Hashable], hypothesis: Sequence[Hashable]) -> WordErrors:
    """Align two sequences of words. Of the minimal alignments, the one with the most matches counts.

    Examples
    --------
    >>> count_word_errors("1 2 3 4".split(), "1 3 5".split())
    WordErrors(substitutions=1, deletions=1, insertions=0, word_count=4)
    """
    # A path costs edit_cost * edits + substitutions, so one Levenshtein recursion gives both counts.
    edit_cost = len(reference) + 1
    codes = {word: code for code, word in enumerate(hypothesis)}
    hypothesis_codes = np.array([codes[word] for word in hypothesis], int)
    costs = insertion_costs = edit_cost * np.arange(len(hypothesis) + 1)
    for word in reference:
        diagonal = costs[:-1] + (edit_cost + 1) * (hypothesis_codes != codes.get(word, -1))
        costs = costs + edit_cost
        costs[1:] = np.minimum(costs[1:], diagonal)
        costs = np.minimum.accumulate(costs - insertion_costs) + insertion_costs
    edit_count, substitutions = divmod(int(costs[-1]), edit_cost)
    deletions = (edit_count - substitutions + len(reference) - len(hypothesis)) // 2
    return WordErrors(substitutions, deletions, edit_count - substitutions - deletions, len(reference))


def count_segment_matches(reference: Iterable[Event], detected: Iterable[Event]) -> DetectionCounts:
    """Compare the labels that are active in each 1 s segment of one recording.

    Examples
    --------
    >>> count_segment_matches([(0.5, 2.5, "cough")], [(1.2, 1.8, "cough")]).f1
    0.5
    """
    expected, actual = (
        {
            (index, event[2])
            for event in events
            for index in range(int(event[0] / SEGMENT_SECONDS), math.ceil(event[1] / SEGMENT_SECONDS))
        }
        for events in (reference, detected)
    )
    return DetectionCounts(len(expected & actual), len(expected), len(actual))


def count_event_matches(reference: Sequence[Event], detected: Sequence[Event]) -> DetectionCounts:
    """Match the events of one recording one to one, by label and by onset within 200 ms.

    Examples
    --------
    >>> count_event_matches([(1.0, 2.0, "cough")], [(0.9, 1.1, "cough"), (1.1, 2.0, "cough")])
    DetectionCounts(true_positives=1, reference_count=1, detection_count=2)
    """
    return DetectionCounts(len(match_events(reference, detected)), len(reference), len(detected))


def match_events(reference: Sequence[Event], detected: Sequence[Event]) -> dict[int, int]:
    """Return the index in `detected` for each matched index in `reference`. On a line, greedy is optimal."""
    unmatched = defaultdict(list)  # indices for each label, the earliest onset last
    for index in sorted(range(len(detected)), key=lambda index: -detected[index][0]):
        unmatched[detected[index][2]].append(index)
    matches, tolerance = {}, ONSET_TOLERANCE_SECONDS + _TIME_EPSILON
    for index in sorted(range(len(reference)), key=lambda index: reference[index][0]):
        onset, candidates = reference[index][0], unmatched[reference[index][2]]
        while candidates and detected[candidates[-1]][0] < onset - tolerance:
            candidates.pop()
        if candidates and detected[candidates[-1]][0] <= onset + tolerance:
            matches[index] = candidates.pop()
    return matches
