import numpy as np
import pytest
import soxr
from numpy.testing import assert_allclose

from fastnmf._audio.augmentation import NoiseGenerator, limit_bandwidth, resize_frames, warp_frequencies
from fastnmf._audio.streaming import FrameExtractor, FrameSpec

SPEC = FrameSpec(16_000, 0.025, 32, min_frequency=50)
WHITE_NOISE = np.random.default_rng(1).standard_normal(80_000).astype(np.float32)


def compute_powers(signal, spec=SPEC, source_rate=16_000):
    return FrameExtractor(spec, source_rate).process(signal.astype(np.float32))


def make_tone(frequency):
    return np.sin(2 * np.pi * frequency / 16_000 * np.arange(16_000))


@pytest.mark.parametrize("preemphasis", [0, 0.97])
def test_level_is_independent_of_frequency(preemphasis):
    spec = FrameSpec(16_000, 0.025, 32, min_frequency=50, preemphasis=preemphasis)
    generator = NoiseGenerator(spec, np.random.default_rng(0))
    levels = [generator.measure_level(compute_powers(make_tone(hertz), spec)) for hertz in (400, 5000)]
    assert levels[0] == pytest.approx(levels[1], rel=0.15)


@pytest.mark.parametrize("seed", range(10))
def test_added_noise_has_requested_snr(seed):
    powers = compute_powers(WHITE_NOISE)
    generator = NoiseGenerator(SPEC, np.random.default_rng(seed), babble_sources=[powers])
    noisy = generator.add_noise(powers, snr_db=-3)
    assert noisy.dtype == np.float32
    assert noisy.min() >= 0
    assert generator.measure_level(noisy) / generator.measure_level(powers) == pytest.approx(3, rel=0.1)


def test_warp_moves_spectral_peak():
    warped = warp_frequencies(compute_powers(make_tone(2000)), SPEC, 1.2)
    assert warped.mean(axis=0).argmax() == compute_powers(make_tone(2400)).mean(axis=0).argmax()


def test_resize_interpolates_linearly():
    assert_allclose(resize_frames(np.array([[0], [2], [6]], np.float32), 5).ravel(), [0, 1, 2, 4, 6])


def test_limited_bandwidth_matches_resampled_signal():
    expected = compute_powers(soxr.resample(WHITE_NOISE, 16_000, 8000), source_rate=8000).mean(axis=0)
    actual = limit_bandwidth(compute_powers(WHITE_NOISE), SPEC, 8000).mean(axis=0)
    assert_allclose(actual, expected, atol=0.06 * expected.max())
    assert_allclose(np.log10(actual[-4:]), np.log10(expected[-4:]), atol=1)
