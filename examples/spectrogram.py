"""Find the notes of a synthetic tune in its spectrogram, and when each one sounds."""

import numpy as np
from scipy.signal import stft

from fastnmf import NMF

RATE = 8000
time = np.arange(RATE // 2) / RATE
notes = [sum(np.sin(2 * np.pi * pitch * k * time) / k for k in (1, 2, 3)) for pitch in (250, 312.5, 375)]
chords = [[0], [1], [2], [0, 2], [1], [0, 1, 2]]
tune = np.concatenate([sum(notes[note] for note in chord) * np.exp(-4 * time) for chord in chords])

frequencies, _, spectra = stft(tune, RATE, nperseg=512)
model = NMF(3, beta_loss="kullback-leibler", random_state=0)
activations = model.fit_transform(np.abs(spectra).T)

for spectrum, activation in zip(model.components_, activations.T, strict=True):
    roll = "".join("#" if level > 0.3 * activation.max() else "." for level in activation[::2])
    print(f"{frequencies[spectrum.argmax()]:6.1f} Hz  {roll}")
