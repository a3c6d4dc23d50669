"""Convert a corpus with one row for each event to recordings with their lists of events."""

import math
import os
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from typing import NamedTuple

from .._audio.clips import AudioFile, Clip, read_clip_info
from .corpus import Corpus


class AnnotatedRecording(NamedTuple):
    """A recording in which everything but `events` is background.

    Each event is (start, end, label), in seconds from the start of `clip`. `indices` has its corpus row.
    """

    clip: Clip
    events: list[tuple[float, float, str]]
    indices: list[int]


def is_span(clip: Clip) -> bool:
    """Return whether `clip` has a start or an end in a longer recording."""
    return isinstance(clip, AudioFile) and (clip.start, clip.end) != (None, None)


def group_spans(corpus: Corpus) -> list[list[int]]:
    """Return the indices of each file's spans, in order of their start."""
    groups = defaultdict(list)
    for index, clip in enumerate(corpus.clips):
        if isinstance(clip, AudioFile) and is_span(clip):
            groups[os.path.realpath(clip.path)].append((clip.start or 0, index))
    return [[index for _, index in sorted(group)] for group in groups.values()]


def collect_recordings(corpus: Corpus, partitions: Sequence[Hashable]) -> list[AnnotatedRecording]:
    """Return the recordings of the corpus's spans.

    `partitions` has a value for each row, such as its split. A file is cut halfway between consecutive events
    whose values differ, so that an event of one partition is never background in another.
    """
    recordings = []
    for indices in group_spans(corpus):
        files = {index: clip for index in indices if isinstance(clip := corpus.clips[index], AudioFile)}
        whole_file = replace(files[indices[0]], start=None, end=None)
        duration = read_clip_info(whole_file, max_seconds=None).duration
        starts = {index: file.start or 0.0 for index, file in files.items()}
        ends = {index: min(file.end or math.inf, duration) for index, file in files.items()}
        runs = [list(run) for _, run in groupby(indices, partitions.__getitem__)]
        cuts = [
            min((max(ends[index] for index in run) + starts[following[0]]) / 2, starts[following[0]])
            for run, following in pairwise(runs)
        ]
        for run, (start, end) in zip(runs, pairwise([0.0, *cuts, duration]), strict=True):
            if run := [index for index in run if starts[index] < end]:  # simultaneous events leave no audio
                clip = replace(whole_file, start=start, end=end) if cuts else whole_file
                events = [(starts[i] - start, min(ends[i], end) - start, corpus.labels[i]) for i in run]
                recordings.append(AnnotatedRecording(clip, events, run))
    return recordings


def make_event_examples(corpus: Corpus, is_selected: Sequence[bool]) -> tuple[list[Clip], list[object]]:
    """Return X and y for `EventDetector.fit`: recordings with their events, and whole clips with labels."""
    recordings = [item for item in collect_recordings(corpus, is_selected) if is_selected[item.indices[0]]]
    clip_indices = [i for i, clip in enumerate(corpus.clips) if is_selected[i] and not is_span(clip)]
    return (
        [recording.clip for recording in recordings] + [corpus.clips[index] for index in clip_indices],
        [*(recording.events for recording in recordings), *(corpus.labels[index] for index in clip_indices)],
    )
