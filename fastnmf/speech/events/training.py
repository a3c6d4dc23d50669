"""What the detector's stages learn from scenes whose `powers` are results of the recipe's `NoiseTracker`."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from ..._audio.spectral import Frames
from ..estimator import RandomSeed
from ..features import learn_dictionary
from ..vocalizations.training import TrainingExample
from .decoder import describe_segment
from .features import STEP_FRAMES
from .recipes import RECIPE, TRAINING_CONFIG
from .scenes import Scene, find_runs
from .topology import FIRST_SOUND_COLUMN


def compute_step_targets(scene: Scene, codes: NDArray[np.intp], class_count: int) -> NDArray[np.intp]:
    """Return the network's target column for each step of `scene`."""
    step_count = -(-len(scene.event_indices) // STEP_FRAMES)
    step_codes, ages = np.full(step_count, -1), np.zeros(step_count, np.intp)
    for start, stop in find_runs(scene.event_indices):
        first = min(round(start / STEP_FRAMES), step_count - 1)
        steps = np.arange(first, max(round(stop / STEP_FRAMES), first + 1))
        step_codes[steps], ages[steps] = codes[scene.event_indices[start]], steps - first
    is_active = scene.is_active.take(np.arange(step_count) * STEP_FRAMES + STEP_FRAMES // 2, mode="clip")
    return RECIPE.topology.compute_targets(step_codes, ages, is_active, class_count)


def learn_step_dictionary(
    scenes: Sequence[Scene], targets: Sequence[NDArray[np.intp]], class_count: int, random_state: RandomSeed
) -> Frames:
    """Return the joined dictionaries of each class's patches, with rows of unit norm."""
    analysis, config = RECIPE.step_analysis, TRAINING_CONFIG
    class_patches: list[list[Frames]] = [[] for _ in range(class_count)]
    step_counts = np.zeros(class_count, int)
    for scene, columns in zip(scenes, targets, strict=True):
        step_codes = np.where(columns >= FIRST_SOUND_COLUMN, (columns - FIRST_SOUND_COLUMN) % class_count, -1)
        codes = [
            code
            for code in np.unique(step_codes)
            if code >= 0 and step_counts[code] < config.max_dictionary_steps
        ]
        if codes:
            patches = analysis.compute_patches(scene.powers)
            for code in codes:
                class_patches[code].append(patches[step_codes == code])
                step_counts[code] += len(class_patches[code][-1])
    components = np.vstack(
        [
            learn_dictionary(
                np.vstack(patches), config.step_components, analysis.activation_solver, random_state
            )
            for patches in class_patches
        ]
    )
    norms = np.linalg.norm(components, axis=1, keepdims=True)
    return np.divide(components, norms, out=components, where=norms > 0)


def generate_segment_examples(scenes: Sequence[Scene]) -> Iterator[TrainingExample]:
    """Yield the scenes' true segments. Each event's first occurrence stands for the event itself."""
    seen = set()
    for scene in scenes:
        for start, stop in find_runs(scene.event_indices):
            event_index = int(scene.event_indices[start])
            steps = start // STEP_FRAMES, -(-stop // STEP_FRAMES)
            yield TrainingExample(
                describe_segment(scene.powers[:, 0], *steps, RECIPE), event_index, event_index in seen
            )
            seen.add(event_index)
