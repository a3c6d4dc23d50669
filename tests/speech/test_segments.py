import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastnmf.speech import Segment, SegmentStream

RATE = 1000


class RecordingDecoder:
    """Keeps the signals that it is given, and returns one segment for each call."""

    def __init__(self):
        self.signals = []

    def process(self, signal):
        self.signals.append(signal)
        return [Segment(0, len(signal) / RATE, "block", 1)]

    def flush(self):
        return [Segment(0, 0, "end", 1)]


@pytest.fixture
def decoder():
    return RecordingDecoder()


def test_long_block_is_split_without_loss(decoder):
    signal = np.random.default_rng(0).normal(size=140 * RATE).astype(np.float32)
    assert [segment.end for segment in SegmentStream(decoder, RATE).feed(signal)] == [64, 64, 12]
    assert_array_equal(np.concatenate(decoder.signals), signal)


def test_integer_stereo_becomes_mono_floats(decoder):
    SegmentStream(decoder, RATE).feed(np.array([[16384, 0], [-32768, -32768]], np.int16))
    assert_array_equal(decoder.signals, np.array([[0.25, -1]], np.float32), strict=True)


def test_polarity_of_opposite_channels_persists_across_blocks(decoder):
    signal, stream = np.sin(np.arange(203)), SegmentStream(decoder, RATE)
    for block in np.split(np.column_stack([signal, -signal]), [200]):
        stream.feed(block)
    assert_allclose(np.concatenate(decoder.signals), signal, atol=1e-6)


@pytest.mark.parametrize(
    ("block", "message"),
    [
        (np.array([0, np.nan]), "NaN"),
        (np.zeros((2, 500)), r"at most 64 channels, not float64 \(2, 500\)"),
        (np.zeros((5, 2)), "2 channels, but the stream has 1"),
        (b"\0\0", "real numbers"),
        (0.5, "shape"),
    ],
)
def test_invalid_block_is_rejected_and_stream_continues(decoder, block, message):
    stream = SegmentStream(decoder, RATE)
    stream.feed([0.5])
    with pytest.raises(ValueError, match=message):
        stream.feed(block)
    assert stream.feed([]) == []
    stream.feed([0.25])
    assert np.concatenate(decoder.signals).tolist() == [0.5, 0.25]


def test_finished_stream_rejects_further_calls(decoder):
    stream = SegmentStream(decoder, RATE)
    assert [segment.label for segment in stream.finish()] == ["end"]
    for call in (stream.finish, lambda: stream.feed([0.0])):
        with pytest.raises(ValueError, match="finished"):
            call()
