import tracemalloc
from itertools import pairwise

import numpy as np
import pytest
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

from .scenes import SAMPLE_RATE, TEST_CLIPS, TEST_LABELS, make_scene

SIGNAL, EVENTS = make_scene()


@settings(max_examples=8)
@given(st.sampled_from([SAMPLE_RATE, 22_050]), st.lists(st.floats(0, 1), max_size=25))
def test_any_split_gives_segments_of_whole_recording(detector, sample_rate, fractions):
    signal = soxr.resample(SIGNAL, SAMPLE_RATE, sample_rate)
    edges = [int(fraction * len(signal)) for fraction in [0, *sorted(fractions), 1]]
    stream = detector.open_stream(sample_rate)
    actual = [segment for start, stop in pairwise(edges) for segment in stream.feed(signal[start:stop])]
    assert actual + stream.finish() == detector.detect((signal, sample_rate))


@pytest.mark.parametrize("sample_rate", [8000, SAMPLE_RATE, 44_100])
def test_segment_is_returned_within_one_second_of_its_end(detector, sample_rate):
    signal, stream = soxr.resample(SIGNAL, SAMPLE_RATE, sample_rate), detector.open_stream(sample_rate)
    block_length, segments, latencies = sample_rate // 200, [], []
    for start in range(0, len(signal), block_length):
        finished = stream.feed(signal[start : start + block_length])
        segments += finished
        latencies += [(start + block_length) / sample_rate - segment.end for segment in finished]
    assert len(latencies) == len(EVENTS)
    assert max(latencies) <= 1
    assert segments == detector.detect((signal, sample_rate))


def test_event_longer_than_history_is_independent_of_split(detector):
    signal, _ = make_scene([TEST_CLIPS[2]] * 20, [TEST_LABELS[2]] * 20, gap_seconds=0)
    stream = detector.open_stream(SAMPLE_RATE)
    actual = [
        segment for block in np.array_split(signal, 70) for segment in stream.feed(block)
    ] + stream.finish()
    assert actual == detector.detect((signal, SAMPLE_RATE))
    assert max(segment.end - segment.start for segment in actual) > 9


def test_stream_memory_is_constant(detector):
    stream, sizes = detector.open_stream(SAMPLE_RATE), []
    signal = SIGNAL[: 12 * SAMPLE_RATE]
    tracemalloc.start()
    for _ in range(12):
        stream.feed(signal)
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[-1] < 1.05 * sizes[2]


def test_stream_without_samples_has_no_segments(detector):
    assert detector.open_stream(SAMPLE_RATE).finish() == []
