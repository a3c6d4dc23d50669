from itertools import pairwise

import numpy as np
import pytest
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastnmf._audio.normalization import (
    BLOCK_FRAMES,
    average_blocks,
    estimate_level,
    estimate_noise,
    expand_blocks,
)
from fastnmf._audio.spectral import compute_deltas, compute_spectrogram
from fastnmf._audio.streaming import ContextStream, FrameExtractor, FrameSpec, extract_mel_powers

SPEC = FrameSpec(16_000, 0.025, 24, min_frequency=100, preemphasis=0.97)
SIGNAL = np.random.default_rng(0).standard_normal(40_000).astype(np.float32)
POWERS = np.random.default_rng(0).lognormal(0, 3, (403, 6)).astype(np.float32)


def process_in_blocks(stream, values, boundaries):
    edges = [0, *sorted(boundaries), len(values)]
    outputs = [*(stream.process(values[start:stop]) for start, stop in pairwise(edges)), stream.flush()]
    return np.concatenate([output for output in outputs if len(output)])


@settings(max_examples=30)
@given(st.sampled_from([8000, 16_000, 44_100]), st.lists(st.integers(0, len(SIGNAL)), max_size=12))
def test_extractor_is_independent_of_block_boundaries(source_rate, boundaries):
    expected = process_in_blocks(FrameExtractor(SPEC, source_rate), SIGNAL, [])
    actual = process_in_blocks(FrameExtractor(SPEC, source_rate), SIGNAL, boundaries)
    assert_array_equal(actual, expected)


@pytest.mark.parametrize("source_rate", [16_000, 22_050])
def test_extractor_matches_whole_clip_spectrogram(source_rate):
    signal = soxr.resample(SIGNAL, source_rate, 16_000)
    expected = compute_spectrogram(signal, 16_000, frame_seconds=0.025, preemphasis=0.97) ** 2 @ SPEC.filters
    actual = process_in_blocks(FrameExtractor(SPEC, source_rate), SIGNAL, [])
    assert_allclose(actual, expected, atol=1e-3 * expected.mean(), rtol=0.02)


@pytest.mark.parametrize("source_rate", [16_000, 22_050])
def test_dc_offset_does_not_change_frames(source_rate):
    expected = process_in_blocks(FrameExtractor(SPEC, source_rate), SIGNAL, [])
    assert_allclose(
        process_in_blocks(FrameExtractor(SPEC, source_rate), SIGNAL + 50, []), expected, rtol=1e-3
    )


@pytest.mark.parametrize("gain", [1e-25, 1e25])
def test_clip_gain_does_not_change_frames(gain):
    expected = extract_mel_powers(SIGNAL, 16_000, SPEC)
    assert_allclose(extract_mel_powers(SIGNAL * np.float32(gain), 16_000, SPEC), expected, rtol=1e-3)


@pytest.mark.parametrize(("sample_count", "expected"), [(1, 1), (400, 1), (559, 1), (560, 2)])
def test_short_signal_gives_at_least_one_frame(sample_count, expected):
    assert len(extract_mel_powers(SIGNAL[:sample_count], 16_000, SPEC)) == expected


def test_extractor_rejects_samples_that_would_overflow():
    with pytest.raises(ValueError, match="samples beyond"):
        FrameExtractor(SPEC, 16_000).process(SIGNAL * 1e20)


@settings(max_examples=30)
@given(st.lists(st.integers(0, len(POWERS)), max_size=30))
def test_streamed_noise_and_level_match_whole_sequence(boundaries):
    def normalize(powers):
        estimates = [estimate_noise(powers, 12, 2, 0.15), estimate_level(powers.sum(axis=1), 12, 2, 6)]
        return expand_blocks(np.column_stack(estimates), len(powers))

    stream = ContextStream(normalize, 12 * BLOCK_FRAMES, 2 * BLOCK_FRAMES, alignment=BLOCK_FRAMES)
    assert_array_equal(process_in_blocks(stream, POWERS, boundaries), normalize(POWERS))


@settings(max_examples=30)
@given(st.lists(st.integers(0, len(POWERS)), max_size=30))
def test_decimating_stream_matches_whole_sequence(boundaries):
    def decimate(frames):
        return average_blocks(compute_deltas(frames, half_width=3), 4)

    stream = ContextStream(decimate, 3, 3, alignment=4, decimation=4)
    assert_array_equal(process_in_blocks(stream, POWERS, boundaries), decimate(POWERS))
