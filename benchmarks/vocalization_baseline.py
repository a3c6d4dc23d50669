"""Schuller and Weninger's recipe as one would write it on librosa and scikit-learn, at their defaults."""

import librosa
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.decomposition import NMF, non_negative_factorization
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC

SAMPLE_RATE = 16_000
KL = {"solver": "mu", "beta_loss": "kullback-leibler"}


class BaselineClassifier(ClassifierMixin, BaseEstimator):
    """Takes paths. `features` is "nmf+mfcc", "nmf" or "mfcc"."""

    def __init__(self, features="nmf+mfcc", random_state=0):
        self.features = features
        self.random_state = random_state

    def fit(self, paths, labels):
        labels = np.asarray(labels)
        spectra = [compute_magnitudes(path) for path in paths]
        self.classes_, codes, counts = np.unique(labels, return_inverse=True, return_counts=True)
        if "nmf" in self.features:
            joined = (np.hstack([spectra[i] for i in np.flatnonzero(labels == c)]).T for c in self.classes_)
            nmf = NMF(20, random_state=self.random_state, **KL)
            self.dictionary_ = np.vstack([nmf.fit(frames).components_ for frames in joined])
        upsampled = np.repeat(np.arange(len(labels)), np.round(counts.max() / counts).astype(int)[codes])
        self.svm_ = make_pipeline(MinMaxScaler((-1, 1)), SVC())
        self.svm_.fit(self._compute_features(spectra)[upsampled], labels[upsampled])
        return self

    def predict(self, paths):
        return self.svm_.predict(self._compute_features([compute_magnitudes(path) for path in paths]))

    def _compute_features(self, spectra):
        extractors = {"nmf": self._compute_activations, "mfcc": compute_functionals}
        return np.hstack([[extractors[name](clip) for clip in spectra] for name in self.features.split("+")])

    def _compute_activations(self, spectrum):
        activations, _, _ = non_negative_factorization(spectrum.T, H=self.dictionary_, update_H=False, **KL)
        norms = np.linalg.norm(activations, axis=0)
        return norms / norms.sum()


def compute_magnitudes(path):
    signal, _ = librosa.load(str(path), sr=SAMPLE_RATE)
    return np.abs(librosa.stft(signal, n_fft=400, hop_length=160, window="hamming"))


def compute_functionals(spectrum):
    mel = librosa.feature.melspectrogram(S=spectrum**2, sr=SAMPLE_RATE, n_mels=26)
    cepstra = librosa.feature.mfcc(S=librosa.power_to_db(mel), n_mfcc=13)
    tracks = np.vstack([cepstra, librosa.feature.delta(cepstra), librosa.feature.delta(cepstra, order=2)])
    sampled = np.linspace(0, tracks.shape[1] - 1, 5).round().astype(int)
    return np.concatenate([tracks.mean(axis=1), tracks.std(axis=1), tracks[:, sampled].ravel()])
