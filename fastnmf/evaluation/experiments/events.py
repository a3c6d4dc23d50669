"""Segment and event F1 of the event detector."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import product

import numpy as np
from numpy.typing import NDArray

from ..._audio.clips import format_clip_name
from ..._progress import ProgressCallback, report_progress
from ...speech import EventDetector, Segment
from ..annotations import AnnotatedRecording, collect_recordings, group_spans, is_span, make_event_examples
from ..corpus import Corpus
from ..results import Misclassification, Results, Table
from ..sequence_metrics import DetectionCounts, count_event_matches, count_segment_matches, match_events
from .protocol import FEATURE_SYSTEMS, FOLD_COUNT, make_test_folds
from .scenes import GAP_SECONDS, SNR_DB, generate_scenes
from .speakers import make_speaker_table

_METRICS = {"Segment F1": count_segment_matches, "Event F1": count_event_matches}


def evaluate_events(
    corpus: Corpus,
    *,
    model: EventDetector | None = None,
    random_state: int | None = 0,
    progress: ProgressCallback | None = None,
) -> Results:
    """Measure the segment F1 and event F1 of `EventDetector`, with MFCCs, NMF activations and both.

    Parameters
    ----------
    corpus : Corpus
        Clips with a `start` or `end` annotate their recordings, which are tested. Whole clips are mixed into
        scenes for the test. If the corpus has splits, the test split is scored. Otherwise it is
        cross-validated, with each known speaker in one fold.
    model : EventDetector, optional
        Score this fitted model, and train nothing.
    random_state : int, optional
        Seeds the folds, the models and the scenes.
    progress : callable, optional
        Called as `progress(done, total)`.
    """
    groups = corpus.speakers or _group_by_recording(corpus)
    folds, description = make_test_folds(corpus, groups, random_state, is_fitted=model is not None)
    systems = FEATURE_SYSTEMS if model is None else {"Model": model.features}
    scores = {name: _DetectionScores() for name in systems}
    scene_seed = np.random.SeedSequence(random_state)  # every system is tested on the same scenes
    for (_, test), name in report_progress(list(product(folds, systems)), progress):
        is_test = np.isin(np.arange(len(corpus)), test)
        detector = model or EventDetector(features=systems[name], random_state=random_state).fit(
            *make_event_examples(corpus, (~is_test).tolist())
        )
        rng = np.random.default_rng(scene_seed)
        for recording in _generate_test_recordings(corpus, is_test, detector.sample_rate_, rng):
            scores[name].add_recording(recording, detector.detect(recording.clip))

    test_indices = np.sort(np.concatenate([test for _, test in folds])).tolist()
    notes = [description, f"{len(test_indices)} events were tested."]
    if clip_count := sum(not is_span(corpus.clips[index]) for index in test_indices):
        notes.append(
            f"{clip_count} whole clips were trimmed and mixed into scenes, "
            f"{GAP_SECONDS[0]:g} to {GAP_SECONDS[1]:g} s apart, in pink noise at an SNR of {SNR_DB} dB."
        )
    return Results(
        title="Event detection",
        notes=notes,
        tables=_make_tables(scores),
        comparisons=[],
        confusions={},
        mistakes={
            name: [
                Misclassification(format_clip_name(corpus.clips[index], index), corpus.labels[index], text)
                for index, text in sorted(score.misses.items())
            ]
            for name, score in scores.items()
        },
        spectra=[],
        settings=model.get_params() if model else {"random_state": random_state},
        speaker_scores=make_speaker_table(
            corpus.subset(test_indices).speakers,
            {name: [index in score.hits for index in test_indices] for name, score in scores.items()},
            title="Percent of each speaker's events that were detected",
            unit="Events",
        ),
    )


class _DetectionScores:
    """One system's counts for each metric and label, and the corpus rows that it detected or missed."""

    def __init__(self) -> None:
        self.counts: dict[tuple[str, str], NDArray[np.int_]] = defaultdict(lambda: np.zeros(3, int))
        self.hits: set[int] = set()
        self.misses: dict[int, str] = {}  # with what was detected in their time span

    def add_recording(self, recording: AnnotatedRecording, segments: list[Segment]) -> None:
        detected = [(segment.start, segment.end, str(segment.label)) for segment in segments]
        for label in {event[2] for event in recording.events + detected}:
            pair = [
                [event for event in events if event[2] == label] for events in (recording.events, detected)
            ]
            for metric, count_matches in _METRICS.items():
                self.counts[metric, label] += count_matches(*pair)
        matches = match_events(recording.events, detected)
        starts, ends = np.array([event[:2] for event in detected]).reshape(-1, 2).T
        for event_index, (row, (start, end, _)) in enumerate(
            zip(recording.indices, recording.events, strict=True)
        ):
            if event_index in matches:
                self.hits.add(row)
                continue
            overlapping = [detected[index] for index in np.flatnonzero((starts < end) & (ends > start))]
            texts = [f"{label} at {onset - start:+.2f} s" for onset, _, label in overlapping]
            self.misses[row] = ", ".join(texts) or "nothing"

    def compute_f1(self, metric: str, labels: list[str]) -> float | None:
        """Return the F1 in percent of the summed counts of `labels`."""
        f1 = DetectionCounts(*np.sum([self.counts[metric, label] for label in labels], axis=0).tolist()).f1
        return None if f1 is None else 100 * f1


def _make_tables(scores: dict[str, _DetectionScores]) -> list[Table]:
    labels = sorted({label for score in scores.values() for _, label in score.counts})
    rows = {name: [score.compute_f1(metric, labels) for metric in _METRICS] for name, score in scores.items()}
    note = "A segment lasts 1 s. An event matches if it has the same label and an onset within 200 ms."
    return [Table("F1 in percent", list(_METRICS), rows, note)] + [
        Table(
            f"{metric} of each label",
            list(scores),
            {label: [score.compute_f1(metric, [label]) for score in scores.values()] for label in labels},
        )
        for metric in _METRICS
    ]


def _group_by_recording(corpus: Corpus) -> list[int]:
    """Return a group for each row: its recording, or a consecutive part of it if there are too few."""
    groups, recordings = list(range(len(corpus))), group_spans(corpus)
    for indices in recordings:
        for part in np.array_split(indices, FOLD_COUNT if len(recordings) < FOLD_COUNT else 1):
            for index in part:
                groups[index] = part[0]
    return groups


def _generate_test_recordings(
    corpus: Corpus, is_test: NDArray[np.bool_], sample_rate: int, rng: np.random.Generator
) -> Iterator[AnnotatedRecording]:
    yield from (item for item in collect_recordings(corpus, is_test.tolist()) if is_test[item.indices[0]])
    clip_indices = [index for index in np.flatnonzero(is_test).tolist() if not is_span(corpus.clips[index])]
    yield from generate_scenes(corpus, clip_indices, sample_rate, rng)
