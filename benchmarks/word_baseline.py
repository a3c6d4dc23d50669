"""Park et al.'s recipe as one would write it on librosa, scikit-learn and hmmlearn."""

import librosa
import numpy as np
from hmmlearn.hmm import GaussianHMM
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.decomposition import NMF

N_STATES = 8


class BaselineRecognizer(ClassifierMixin, BaseEstimator):
    """Takes paths of 16 kHz clips. `features` is "nmf+mfcc", "nmf" or "mfcc"."""

    def __init__(self, features="nmf+mfcc", random_state=0):
        self.features = features
        self.random_state = random_state

    def fit(self, paths, labels):
        powers = [compute_mel_powers(path) for path in paths]
        if "nmf" in self.features:
            self.nmf_ = NMF(10, solver="mu", beta_loss="kullback-leibler", random_state=self.random_state)
            self.nmf_.fit(np.sqrt(np.hstack(powers).T))
        sequences = [self._compute_features(clip) for clip in powers]
        floor = 0.01 * np.vstack(sequences).var(axis=0)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        self.hmms_ = [
            train_hmm([sequences[i] for i in np.flatnonzero(codes == code)], floor)
            for code in range(len(self.classes_))
        ]
        return self

    def predict(self, paths):
        sequences = (self._compute_features(compute_mel_powers(path)) for path in paths)
        return self.classes_[[np.argmax([hmm.score(frames) for hmm in self.hmms_]) for frames in sequences]]

    def _compute_features(self, powers):
        rows = []
        if "nmf" in self.features:
            rows.append(self.nmf_.transform(np.sqrt(powers.T)).T)
        if "mfcc" in self.features:
            rows.append(librosa.feature.mfcc(S=librosa.power_to_db(powers), n_mfcc=10))
        rows = np.vstack(rows)
        return np.vstack([rows, librosa.feature.delta(rows, width=5, mode="nearest")]).T


def compute_mel_powers(path):
    signal, rate = librosa.load(path, sr=16_000)
    signal = librosa.effects.preemphasis(librosa.util.normalize(signal))
    return librosa.feature.melspectrogram(
        y=signal, sr=rate, n_fft=512, win_length=320, hop_length=160, window="hamming", n_mels=20, htk=True
    )


class FlooredHMM(GaussianHMM):
    """hmmlearn has no variance floor of its own."""

    def _do_mstep(self, stats):
        super()._do_mstep(stats)
        self.covars_ = np.maximum(np.diagonal(self.covars_, axis1=1, axis2=2), self.min_covar)


def train_hmm(sequences, floor):
    """Train a left-to-right HMM from a flat start; hmmlearn's own initialization gives NaN here."""
    frames = np.vstack(sequences)
    states = np.concatenate([np.arange(len(clip)) * N_STATES // len(clip) for clip in sequences])
    hmm = FlooredHMM(N_STATES, min_covar=floor, covars_prior=0, params="tmc", init_params="")
    hmm.startprob_ = np.eye(N_STATES)[0]
    hmm.transmat_ = 0.9 * np.eye(N_STATES) + 0.1 * np.eye(N_STATES, k=1)
    hmm.transmat_[-1, -1] = 1
    hmm.means_ = np.array([frames[states == state].mean(axis=0) for state in range(N_STATES)])
    hmm.covars_ = np.maximum([frames[states == state].var(axis=0) for state in range(N_STATES)], floor)
    return hmm.fit(frames, [len(clip) for clip in sequences])
