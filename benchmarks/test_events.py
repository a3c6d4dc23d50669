"""The event detector's speed on one core, for a whole file and for live blocks."""

import numpy as np
import pytest
import soundfile
import soxr
from threadpoolctl import threadpool_limits

from fastnmf.evaluation import count_event_matches
from fastnmf.speech import EventDetector, synthetic_vocalizations

SAMPLE_RATE = 16_000
CLIP_SECONDS = 2.5
MIN_EVENT_F1 = 0.9


@pytest.fixture(autouse=True)
def use_one_thread():
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="module")
def detector():
    return EventDetector(random_state=0).fit(*synthetic_vocalizations()[:2])


@pytest.fixture(scope="module")
def recording():
    """Five minutes with an event every 2.5 s, and the events."""
    clips, labels, *_ = synthetic_vocalizations(n_speakers=10, random_state=1)
    signal = 0.003 * np.random.default_rng(0).standard_normal((len(clips), int(CLIP_SECONDS * SAMPLE_RATE)))
    events = []
    for index, ((samples, _), label) in enumerate(zip(clips, labels, strict=True)):
        signal[index, SAMPLE_RATE : SAMPLE_RATE + len(samples)] += samples
        first, *_, last = np.flatnonzero(np.abs(samples) > 0.05 * np.abs(samples).max())
        offset = index * CLIP_SECONDS + 1
        events.append((offset + first / SAMPLE_RATE, offset + last / SAMPLE_RATE, label))
    return signal.ravel().astype(np.float32), events


def check_segments(benchmark, segments, recording):
    signal, events = recording
    assert count_event_matches(events, segments).f1 >= MIN_EVENT_F1
    if benchmark.stats:
        benchmark.extra_info["times real time"] = round(len(signal) / SAMPLE_RATE / benchmark.stats["min"])


@pytest.mark.parametrize("sample_rate", [SAMPLE_RATE, 44_100])
def test_detect_in_file(benchmark, detector, recording, tmp_path, sample_rate):
    benchmark.group = "events: five minutes"
    soundfile.write(
        tmp_path / "recording.wav", soxr.resample(recording[0], SAMPLE_RATE, sample_rate), sample_rate
    )
    check_segments(
        benchmark, benchmark.pedantic(detector.detect, [tmp_path / "recording.wav"], rounds=3), recording
    )


@pytest.mark.parametrize("block_seconds", [0.1, 1])
def test_stream_blocks(benchmark, detector, recording, block_seconds):
    benchmark.group = "events: five minutes"
    blocks = recording[0].reshape(-1, int(block_seconds * SAMPLE_RATE))

    def feed_blocks():
        stream = detector.open_stream(SAMPLE_RATE)
        return [segment for block in blocks for segment in stream.feed(block)] + stream.finish()

    check_segments(benchmark, benchmark.pedantic(feed_blocks), recording)
