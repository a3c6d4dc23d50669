import librosa
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from fastnmf._audio import spectral

NOISE = np.random.default_rng(0).standard_normal(50_000).astype(np.float32)


@pytest.mark.parametrize(
    ("rate", "frame_seconds", "n_fft", "preemphasis"),
    [(16_000, 0.025, 400, 0), (16_000, 0.020, 512, 0.97), (8000, 0.020, 256, 0.97)],
)
def test_spectrogram_matches_librosa(rate, frame_seconds, n_fft, preemphasis):
    length = round(frame_seconds * rate)
    # librosa centres the window in the FFT's frame.
    signal = np.pad(librosa.effects.preemphasis(NOISE, coef=preemphasis, zi=0), (n_fft - length) // 2)
    expected = librosa.stft(
        signal, n_fft=n_fft, win_length=length, hop_length=rate // 100, window="hamming", center=False
    )
    actual = spectral.compute_spectrogram(
        NOISE, rate, frame_seconds=frame_seconds, n_fft=n_fft, preemphasis=preemphasis
    )
    assert actual.dtype == np.float32
    assert_allclose(actual, np.abs(expected).T, atol=1e-4)


@given(st.integers(0, 1000))
def test_any_length_gives_at_least_one_frame(n_samples):
    spectra = spectral.compute_spectrogram(NOISE[:n_samples], 16_000, frame_seconds=0.025)
    assert spectra.shape == (1 + max(0, n_samples - 400) // 160, 257)


def test_mfcc_matches_librosa_down_to_its_floor():
    fading = NOISE * np.geomspace(10, 1e-6, len(NOISE), dtype=np.float32)
    powers = spectral.compute_spectrogram(fading, 16_000, frame_seconds=0.025) ** 2
    mel = librosa.feature.melspectrogram(S=powers.T, sr=16_000, n_mels=26)
    expected = librosa.feature.mfcc(S=librosa.power_to_db(mel), n_mfcc=13).T
    assert_allclose(
        spectral.compute_mfcc(spectral.compute_mel_bands(powers, 16_000, 26), 13), expected, atol=1e-3
    )


def test_mel_filters_peak_at_their_centres():
    peaks = spectral.get_mel_filters(16_000, 4000, 20).argmax(axis=0) * 4
    assert_allclose(peaks, spectral.compute_mel_frequencies(16_000, 20), atol=4)


@given(st.integers(1, 30), st.integers(1, 5))
def test_deltas_match_librosa_for_any_number_of_frames(n_frames, half_width):
    features = NOISE[: 3 * n_frames].reshape(n_frames, 3)
    expected = librosa.feature.delta(features, width=2 * half_width + 1, axis=0, mode="nearest")
    assert_allclose(spectral.compute_deltas(features, half_width=half_width), expected, atol=1e-5)
