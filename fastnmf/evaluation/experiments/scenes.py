"""Test recordings with known events, mixed from isolated clips."""

from collections.abc import Iterator, Sequence
from itertools import batched

import numpy as np

from ..._audio.augmentation import sample_log_uniform
from ..._audio.clips import Signal, read_clip
from ..annotations import AnnotatedRecording
from ..corpus import Corpus

SNR_DB = 20
GAP_SECONDS = (0.3, 3.0)
_LEAD_SECONDS = 2
_CLIPS_PER_SCENE = 20
_FRAME_SECONDS = 0.01
_ACTIVE_RANGE_DB = 25  # an event extends from its first to its last frame this near its maximum power
_MIN_NOISE_FREQUENCY = 50  # below it, pink noise would have most of its power
_EVENT_LEVEL = 0.05


def generate_scenes(
    corpus: Corpus, indices: Sequence[int], sample_rate: int, rng: np.random.Generator
) -> Iterator[AnnotatedRecording]:
    """Yield recordings of the clips at `indices`: trimmed, shuffled, at one level, and in pink noise."""
    for batch in batched(rng.permutation(np.array(indices, int)).tolist(), _CLIPS_PER_SCENE, strict=False):
        pieces, events, start = [np.zeros(_LEAD_SECONDS * sample_rate)], [], float(_LEAD_SECONDS)
        for index in batch:
            event = _trim_and_normalize(*read_clip(corpus.clips[index], sample_rate=sample_rate, index=index))
            gap = np.zeros(round(sample_log_uniform(*GAP_SECONDS, rng) * sample_rate))
            pieces += [event, gap]
            events.append((start, start + len(event) / sample_rate, corpus.labels[index]))
            start += (len(event) + len(gap)) / sample_rate
        signal = np.concatenate(pieces)
        signal += 10 ** (-SNR_DB / 20) * _generate_pink_noise(len(signal), sample_rate, rng)
        yield AnnotatedRecording((_EVENT_LEVEL * signal, sample_rate), events, list(batch))


def _trim_and_normalize(signal: Signal, sample_rate: int) -> np.ndarray:
    """Return the active part of `signal`, with an RMS of 1 over its active frames."""
    frame_length = round(_FRAME_SECONDS * sample_rate)
    centred = signal - signal.mean(dtype=np.float64)
    frames = np.pad(centred, (0, -len(signal) % frame_length)).reshape(-1, frame_length)
    powers = frames.var(axis=1)
    active = np.flatnonzero(powers >= powers.max() * 10 ** (-_ACTIVE_RANGE_DB / 10))
    return frames[active[0] : active[-1] + 1].ravel() / (np.sqrt(powers[active].mean()) or 1)


def _generate_pink_noise(sample_count: int, sample_rate: int, rng: np.random.Generator) -> np.ndarray:
    fft_length = 1 << sample_count.bit_length()
    frequencies = np.fft.rfftfreq(fft_length, 1 / sample_rate)
    spectrum = np.fft.rfft(rng.standard_normal(fft_length)) / np.sqrt(frequencies.clip(_MIN_NOISE_FREQUENCY))
    noise = np.fft.irfft(spectrum)[:sample_count]
    return noise / noise.std()
