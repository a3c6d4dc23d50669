"""Read clips as the mel powers from which the word features are computed."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..._audio.clips import Clip, Signal, format_clip_name, read_clip, resample_signal
from ..._audio.spectral import Frames, compute_spectrogram, get_mel_filters, remove_gain_and_offset
from ..._audio.streaming import extract_mel_powers
from .recipes import FeatureRecipe

_MIN_WORD_MILLISECONDS = 50


def read_word_clip(clip: Clip, index: int) -> tuple[Signal, int]:
    """Return a clip's signal and sample rate, or raise `ValueError` if it is too short or silent."""
    signal, sample_rate = read_clip(clip, index=index)
    milliseconds = 1000 * len(signal) / sample_rate
    if milliseconds < _MIN_WORD_MILLISECONDS:
        raise ValueError(
            f"{format_clip_name(clip, index)} lasts {milliseconds:.3g} ms, "
            f"and a word needs at least {_MIN_WORD_MILLISECONDS} ms"
        )
    if signal.min() == signal.max():
        raise ValueError(f"{format_clip_name(clip, index)} is silent, so it holds no word")
    return signal, sample_rate


def compute_mel_powers(signal: Signal, source_rate: int, recipe: FeatureRecipe, sample_rate: int) -> Frames:
    """Return the mel powers, of shape (n_frames, n_bands), of `signal` resampled to `sample_rate`."""
    spec = recipe.make_frame_spec(sample_rate)
    if recipe.is_streamable:
        return extract_mel_powers(signal, source_rate, spec)
    signal = resample_signal(remove_gain_and_offset(signal), source_rate, sample_rate)
    magnitudes = compute_spectrogram(
        signal, sample_rate, frame_seconds=spec.frame_seconds, preemphasis=spec.preemphasis
    )
    n_fft = 2 * (magnitudes.shape[1] - 1)
    filters = get_mel_filters(
        sample_rate, n_fft, spec.n_bands, spec.min_frequency, spec.max_frequency, htk=True
    )
    return np.square(magnitudes, out=magnitudes) @ filters


def read_mel_powers(clips: Sequence[Clip], recipe: FeatureRecipe, sample_rate: int) -> Iterator[Frames]:
    """Yield the mel powers of each clip."""
    for index, clip in enumerate(clips):
        yield compute_mel_powers(*read_clip(clip, index=index), recipe, sample_rate)
