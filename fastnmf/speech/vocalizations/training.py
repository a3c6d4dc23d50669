"""The selection of training clips, and their augmentation with noisy copies."""

import warnings
import zlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._audio.augmentation import NoiseGenerator
from ..._audio.clips import Clip, read_clip_info
from ..._audio.spectral import Frames
from ..estimator import RandomSeed, draw_seed
from .analysis import Analysis, ClipDescription, read_spectrograms
from .recipes import VocalizationRecipe
from .weighted_analysis import RobustAnalysis

MIN_CLIP_SECONDS = 0.1
_COPIES_PER_CLIP = 4  # one of them band-limited
_NOISE_REFERENCE_COUNT = 80
_NOISE_FRAMES = (30, 300)
_NOISE_BURST_FRAMES = (10, 100)
_NOISE_BURST_MARGIN_FRAMES = 40
_NOISE_BURST_SNR_DB = (10.0, 50.0)
_MAX_COPY_COUNT = 4000  # bounds the SVM's training time, which is at least quadratic in its rows


class TrainingExample(NamedTuple):
    """The description of a training clip or of a copy, and that clip's index among the labels."""

    description: ClipDescription
    clip_index: int
    is_copy: bool


def select_clips_by_duration(clips: Sequence[Clip], labels: NDArray[Any]) -> NDArray[np.intp]:
    """Return the indices of the clips that last at least 100 ms; every class must have one."""
    durations = np.array([read_clip_info(clip, index=index).duration for index, clip in enumerate(clips)])
    indices = np.flatnonzero(durations >= MIN_CLIP_SECONDS)
    if empty_classes := np.setdiff1d(labels, labels[indices]).tolist():
        raise ValueError(f"Every clip of the class {empty_classes[0]!r} is shorter than 100 ms")
    return indices


def select_training_clips(clips: Sequence[Clip], labels: NDArray[Any]) -> NDArray[np.intp]:
    """Return `select_clips_by_duration`'s indices, and warn if it excludes any clip."""
    indices = select_clips_by_duration(clips, labels)
    if short_count := len(clips) - len(indices):
        warnings.warn(
            f"Left out {short_count} of {len(clips)} training clips: shorter than 100 ms", stacklevel=3
        )
    return indices


def generate_examples(
    clips: Sequence[Clip],
    indices: NDArray[np.intp],
    recipe: VocalizationRecipe,
    sample_rate: int,
    random_state: RandomSeed,
) -> Iterator[TrainingExample]:
    """Yield each of the clips at `indices`, followed by the recipe's copies of it.

    `clip_index` counts within `indices`. A clip's copies are seeded by its content, so they are the same in
    every fold of a cross-validation. All classes get the same number for each clip: otherwise noise would
    be evidence for a class.
    """
    analysis, augmentation, seed = recipe.analysis, recipe.augmentation, draw_seed(random_state)
    mean_copy_count = min(_COPIES_PER_CLIP, _MAX_COPY_COUNT / len(indices))
    for clip_index, powers in enumerate(read_spectrograms(clips, analysis, sample_rate, indices)):
        yield TrainingExample(analysis.describe(powers, sample_rate), clip_index, False)
        if augmentation is None:
            continue
        assert isinstance(analysis, RobustAnalysis)
        rng = np.random.default_rng([seed, zlib.crc32(powers.data)])
        noise_generator = NoiseGenerator(analysis.create_frame_spec(sample_rate), rng)
        for copy_index in rng.permutation(_COPIES_PER_CLIP)[: int(mean_copy_count + rng.random())]:
            copy, _ = augmentation.perturb_voice(powers, noise_generator.spec, rng)
            copy = augmentation.degrade(copy, noise_generator, rng, is_band_limited=copy_index == 0)
            yield TrainingExample(analysis.describe(copy, sample_rate), clip_index, True)


def generate_noise_references(
    analysis: Analysis, sample_rate: int, random_state: RandomSeed
) -> Iterator[ClipDescription]:
    """Yield silence, steady noises and bursts of noise, against which rejection compares a clip."""
    if not isinstance(analysis, RobustAnalysis):
        return
    rng = np.random.default_rng(draw_seed(random_state))
    generator = NoiseGenerator(analysis.create_frame_spec(sample_rate), rng)

    def make_silence(frame_count: int | np.integer) -> Frames:
        return np.zeros((frame_count, analysis.n_bands), np.float32)

    for frame_count in _NOISE_FRAMES:
        yield analysis.describe(make_silence(frame_count), sample_rate)
    for _ in range(_NOISE_REFERENCE_COUNT // 2):
        yield analysis.describe(
            generator.add_noise(make_silence(rng.integers(*_NOISE_FRAMES)), 0), sample_rate
        )
        burst = generator.add_noise(make_silence(rng.integers(*_NOISE_BURST_FRAMES)), 0)
        margin = make_silence(_NOISE_BURST_MARGIN_FRAMES)
        powers = generator.add_noise(np.vstack([margin, burst, margin]), rng.uniform(*_NOISE_BURST_SNR_DB))
        yield analysis.describe(powers, sample_rate)
