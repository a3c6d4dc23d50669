"""Separate a known voice from unknown noise. Voice and noise are synthetic."""

import numpy as np
from scipy.signal import ShortTimeFFT, chirp

from fastnmf import NMF
from fastnmf.speech import synthetic_words

clips = synthetic_words(n_speakers=1, n_takes=4).clips
signals, rate = [signal for signal, _ in clips], clips[0][1]
training_signal, voice = np.concatenate(signals[::2]), np.concatenate(signals[1::2])
time = np.arange(len(voice)) / rate
noise = sum(chirp(time, pitch, time[-1], pitch + 20) for pitch in (700, 1900, 3100)) * (2 + np.sin(7 * time))
mixture = voice + noise * voice.std() / noise.std()

fourier = ShortTimeFFT.from_window("hann", rate, 512, 384)
voice_components = (
    NMF(20, beta_loss="kullback-leibler", random_state=0)
    .fit(np.abs(fourier.stft(training_signal)).T)
    .components_
)

# The voice's components are fixed, so the other two have to learn the noise.
spectra = fourier.stft(mixture)
model = NMF(22, beta_loss="kullback-leibler", fixed_components=voice_components, random_state=0)
W = model.fit_transform(np.abs(spectra).T)
mask = (W[:, :20] @ voice_components) / np.maximum(W @ model.components_, 1e-12)
separated = fourier.istft(spectra * mask.T, k1=len(voice))

for name, estimate in (("mixture", mixture), ("separated", separated)):
    print(
        f"{name}: the voice is {20 * np.log10(voice.std() / (estimate - voice).std()):.1f} dB above the error"
    )
