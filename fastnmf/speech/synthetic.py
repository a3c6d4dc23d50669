"""Small synthetic corpora, for tests and demonstrations that have no recordings.

Each sound is a pulse train or noise through three formant resonators. Speakers differ in pitch and
vocal tract length.
"""

from collections.abc import Callable, Iterable
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.signal import lfilter

from .._audio.clips import Signal

_SAMPLE_RATE = 16_000
_FORMANTS = {  # Hz
    "a": (750, 1200, 2600),
    "e": (480, 1900, 2600),
    "i": (290, 2300, 3100),
    "o": (480, 850, 2500),
    "u": (310, 750, 2300),
    "h": (1100, 1900, 3200),
    "s": (4200, 5200, 6300),
}
_WORDS = ("asi", "isa", "sue", "eos", "oia")


class SyntheticCorpus(NamedTuple):
    """`(signal, rate)` clips with a label, speaker and sex each: the first arguments of `Corpus`."""

    clips: list[tuple[Signal, int]]
    labels: list[str]
    speakers: list[str]
    sexes: list[str]


class _Voice(NamedTuple):
    pitch: float
    formant_scale: float
    rng: np.random.Generator

    def synthesize_phone(
        self, phone: str, seconds: float, *, noise_fraction: float = 0.05, pitch: float = 1.0
    ) -> NDArray:
        """Return one steady sound of unit power; `noise_fraction` weights the noise in its excitation."""
        sample_count = round(seconds * self.rng.uniform(0.8, 1.25) * _SAMPLE_RATE)
        start_pitch, end_pitch = self.pitch * pitch * self.rng.uniform(0.9, 1.1, 2)
        contour = np.linspace(start_pitch, end_pitch, sample_count)
        pulses = np.diff(np.floor(np.cumsum(contour / _SAMPLE_RATE)), prepend=0)
        signal = (1 - noise_fraction) * pulses / pulses.std() + noise_fraction * self.rng.standard_normal(
            sample_count
        )
        for formant in _FORMANTS[phone]:
            angle = 2 * np.pi * formant * self.formant_scale * self.rng.uniform(0.96, 1.04) / _SAMPLE_RATE
            signal = lfilter([1, -0.7], [1, -2 * 0.96 * np.cos(angle), 0.96**2], signal)
        return signal / signal.std() * np.hanning(sample_count) ** 0.25


def synthetic_vocalizations(
    *, n_speakers: int = 6, n_takes: int = 3, random_state: int = 0
) -> SyntheticCorpus:
    """Synthesize breaths, coughs, laughter and speech: `n_takes` of each from every speaker, at 16 kHz.

    Examples
    --------
    >>> clips, labels, speakers, sexes = synthetic_vocalizations(n_speakers=2, n_takes=1)
    >>> labels[:4]
    ['breath', 'cough', 'laughter', 'speech']
    """
    return _make_corpus(
        ("breath", "cough", "laughter", "speech"), _synthesize_vocalization, n_speakers, n_takes, random_state
    )


def synthetic_words(*, n_speakers: int = 6, n_takes: int = 3, random_state: int = 0) -> SyntheticCorpus:
    """Synthesize five words of three sounds each: `n_takes` of each from every speaker, at 16 kHz.

    Examples
    --------
    >>> synthetic_words(n_speakers=1, n_takes=1).labels
    ['asi', 'isa', 'sue', 'eos', 'oia']
    """
    return _make_corpus(_WORDS, _synthesize_word, n_speakers, n_takes, random_state)


def _synthesize_word(word: str, voice: _Voice) -> list[NDArray]:
    return [
        0.4 * voice.synthesize_phone("s", 0.12, noise_fraction=1)
        if phone == "s"
        else voice.synthesize_phone(phone, 0.15)
        for phone in word
    ]


def _synthesize_vocalization(label: str, voice: _Voice) -> list[NDArray]:
    if label == "speech":
        return _synthesize_word("".join(voice.rng.choice(list("aeious"), 5)), voice)
    if label == "breath":
        breath = voice.synthesize_phone("h", 0.7, noise_fraction=1)
        return [breath * np.hanning(len(breath))]
    if label == "cough":
        bursts = [
            voice.synthesize_phone(phone, 0.3, noise_fraction=0.7)
            for phone in voice.rng.choice(list("aoh"), 2)
        ]
        return [burst * np.geomspace(1, 0.02, len(burst)) for burst in bursts]
    return [
        part
        for _ in range(4)
        for part in (
            0.2 * voice.synthesize_phone("h", 0.08, noise_fraction=1),
            voice.synthesize_phone("a", 0.09, noise_fraction=0.3, pitch=1.8),
        )
    ]


def _make_corpus(
    labels: Iterable[str],
    synthesize: Callable[[str, _Voice], list[NDArray]],
    n_speakers: int,
    n_takes: int,
    random_state: int,
) -> SyntheticCorpus:
    rng = np.random.default_rng(random_state)
    corpus = SyntheticCorpus([], [], [], [])
    for speaker in range(n_speakers):
        sex, pitch, formant_scale = ("female", 210, 1.06) if speaker % 2 else ("male", 120, 0.96)
        voice = _Voice(pitch * rng.uniform(0.85, 1.15), formant_scale * rng.uniform(0.96, 1.04), rng)
        for _, label in product(range(n_takes), labels):
            signal = np.pad(
                np.concatenate(synthesize(label, voice)),
                rng.integers(_SAMPLE_RATE // 20, _SAMPLE_RATE // 6, 2),
            )
            signal = signal / np.abs(signal).max() + 0.002 * rng.standard_normal(len(signal))
            corpus.clips.append(((rng.uniform(0.2, 0.8) * signal).astype(np.float32), _SAMPLE_RATE))
            corpus.labels.append(label)
            corpus.speakers.append(f"s{speaker + 1:02}")
            corpus.sexes.append(sex)
    return corpus
