import numpy as np
from numpy.testing import assert_allclose
from scipy.ndimage import median_filter

from fastnmf._audio.normalization import (
    BLOCK_FRAMES,
    Denoiser,
    estimate_clip_noise,
    estimate_level,
    estimate_noise,
    suppress_clicks,
)

BAND_COUNT = 8


def make_bursts(seconds=12, noise_power=1e-4):
    """Return noise with a burst of total power 1 in frames 50 to 79 of each second."""
    powers = noise_power * np.random.default_rng(0).gamma(4, 1 / 4, (100 * seconds, BAND_COUNT))
    powers.reshape(seconds, 100, BAND_COUNT)[:, 50:80] += 1 / BAND_COUNT
    return powers.astype(np.float32)


def test_noise_estimate_matches_windowed_quantile():
    powers = make_bursts(seconds=4)
    blocks = powers.reshape(-1, BLOCK_FRAMES, BAND_COUNT).mean(axis=1)
    windows = [np.sort(blocks[max(index - 10, 0) : index + 4], axis=0) for index in range(len(blocks))]
    expected = [window[int(0.2 * len(window))] for window in windows]
    assert_allclose(estimate_noise(powers, 10, 3, 0.2), expected, rtol=1e-5)


def test_click_does_not_change_level_of_following_sound():
    totals = make_bursts().sum(axis=1)
    totals[530:535] = 1000
    assert_allclose(estimate_level(suppress_clicks(totals), 50, 3, 6)[69:72], 1, rtol=0.02)


def test_level_decays_after_gain_change():
    totals = make_bursts().sum(axis=1)
    totals[500:] /= 100
    levels = estimate_level(totals, 50, 0, 10)
    assert_allclose(levels[72], 0.1, rtol=0.15)
    assert_allclose(levels[107:110], 0.01, rtol=0.02)


def test_clip_noise_estimate_ignores_digital_silence():
    powers = make_bursts(seconds=2)
    padded = np.pad(powers, ((800, 800), (0, 0)))
    assert_allclose(estimate_clip_noise(padded, 0.1), estimate_clip_noise(powers, 0.1))


def test_denoiser_attenuates_noise_and_keeps_sound():
    powers = make_bursts(seconds=1)
    gains = Denoiser(2.0, 0.1, 5).suppress_noise(powers, np.full(BAND_COUNT, 1e-4, np.float32)) / powers
    assert_allclose(gains[50:80], 1, atol=0.01)
    assert_allclose(gains[:45], 0.01, rtol=1e-4)


def test_click_filter_matches_scipy():
    totals = make_bursts().sum(axis=1)
    assert_allclose(suppress_clicks(totals), median_filter(totals, 11, mode="constant"))
