import librosa
import numpy as np
import pytest
import scipy.fft
from numpy.testing import assert_allclose

from fastnmf.speech import FrameFeatures
from fastnmf.speech.words.features import FeatureStream

from .corpus import CLIPS, RATE, TRAIN_CLIPS, join_words


def compute_librosa_mel_powers(signal):
    signal = librosa.util.normalize(signal - signal.mean())
    signal = librosa.effects.preemphasis(signal, coef=0.97, zi=0)
    # librosa centres the 320-sample window in the 512 points.
    stft = librosa.stft(
        np.pad(signal, 96), n_fft=512, hop_length=160, win_length=320, window="hamming", center=False
    )
    return librosa.feature.melspectrogram(S=np.abs(stft) ** 2, sr=RATE, n_mels=20, htk=True)


@pytest.mark.parametrize(
    ("features", "recipe", "column_count"),
    [("nmf", "paper", 20), ("mfcc", "paper", 20), ("nmf", "tuned", 33), ("nmf+mfcc", "tuned", 63)],
)
def test_each_feature_has_a_unique_name(features, recipe, column_count):
    transformer = FrameFeatures(features, recipe, random_state=0).fit(CLIPS[:5])
    [frames] = transformer.transform([(np.resize(CLIPS[0][0], RATE + 80), RATE)])
    assert (frames.shape, frames.dtype) == ((99, column_count), np.float32)
    assert len(set(transformer.get_feature_names_out())) == column_count


def test_paper_mfccs_match_librosa():
    decibels = librosa.power_to_db(compute_librosa_mel_powers(CLIPS[0][0]), amin=1e-20)
    cepstra = scipy.fft.dct(decibels, axis=0, norm="ortho")[:10]
    expected = np.vstack([cepstra, librosa.feature.delta(cepstra, width=5, mode="nearest")]).T
    [actual] = FrameFeatures("mfcc", "paper").fit_transform(CLIPS[:1])
    assert_allclose(actual, expected, atol=1e-2)


@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("solver", ["auto", "mu"])
def test_paper_activations_reconstruct_mel_magnitudes(solver):
    transformer = FrameFeatures("nmf", "paper", solver=solver, random_state=0).fit(TRAIN_CLIPS)
    activations = transformer.transform(CLIPS[:1])[0][:, :10]
    magnitudes = np.sqrt(compute_librosa_mel_powers(CLIPS[0][0])).T
    assert activations.min() >= 0
    errors = activations @ transformer.components_ - magnitudes
    assert np.linalg.norm(errors) < 0.2 * np.linalg.norm(magnitudes)


def test_stream_matches_transform_for_any_split(model):
    signal, _ = join_words(CLIPS[:14], 0.2)
    signal /= np.abs(signal).max()
    [expected] = model.transform([(signal, RATE)])
    for seed in range(3):
        stream = FeatureStream(model.frame_features_, RATE)
        blocks = np.split(signal, np.sort(np.random.default_rng(seed).integers(len(signal), size=10**seed)))
        outputs = [*map(stream.process, blocks), stream.flush()]
        assert_allclose(np.vstack([frames for frames in outputs if len(frames)]), expected, atol=1e-5)
