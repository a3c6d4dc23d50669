"""The HMM of an event, and its emission scores from the network's posteriors.

    background -> onset -> onset -> onset -> sound -> background, or the onset of another event
                                             |   ^
                                             v   |
                                             pause

Each class has its own chain. The network's outputs are background, pause, each class's sound, and each
class's onset. Whether a sound after a pause continues an event is decided by its posterior of being an onset.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..._audio.spectral import Frames
from ..hmm.viterbi import BACKGROUND, DecodingGraph

BACKGROUND_COLUMN, PAUSE_COLUMN, FIRST_SOUND_COLUMN = range(3)


def count_columns(class_count: int) -> int:
    """Return the number of the network's outputs."""
    return FIRST_SOUND_COLUMN + 2 * class_count


def split_class_columns(posteriors: Frames) -> list[Frames]:
    """Return the sound and the onset posteriors, each of shape (n_steps, n_classes)."""
    return np.hsplit(posteriors[:, FIRST_SOUND_COLUMN:], 2)


@dataclass(frozen=True, kw_only=True)
class EventTopology:
    """Transition penalties and emission weights, all in nats."""

    onset_steps: int
    event_penalty: float
    pause_penalty: float  # for each step
    # In a pause the network cannot know whether the event will resume, so both states get both posteriors.
    background_pause_fraction: float  # of the pause posterior, that the background state gets
    activity_bonus: float  # for each step of a sound, so that an event includes its faint parts
    onset_weight: float
    class_weight: float  # below 1, because neighbouring steps share most of their evidence

    def create_graph(self, class_count: int) -> DecodingGraph:
        """Return the background state, followed by each class's onset, sound and pause states."""
        labels, columns, arcs = [BACKGROUND], [BACKGROUND_COLUMN], [(0, 0, 0.0)]
        entries, exits = np.full((2, 1 + class_count * (self.onset_steps + 2)), -np.inf)
        entries[0] = exits[0] = 0
        for code in range(class_count):
            onset, sound_column = len(labels), FIRST_SOUND_COLUMN + code
            sound, pause = onset + self.onset_steps, onset + self.onset_steps + 1
            labels += [code] * (self.onset_steps + 2)
            columns += [sound_column + class_count] * self.onset_steps + [sound_column, PAUSE_COLUMN]
            arcs += [(state, state + 1, 0.0) for state in range(onset, pause)]
            arcs += [(sound, sound, 0.0), (pause, pause, -self.pause_penalty), (pause, sound, 0.0)]
            entries[onset], exits[sound] = -self.event_penalty, 0
        sources, targets, log_probabilities = zip(*arcs, strict=True)
        # A path that ends in a pause would add the pause to its event.
        finals = np.where(np.equal(columns, PAUSE_COLUMN), -np.inf, 0)
        return DecodingGraph(
            labels,
            columns,
            sources,
            targets,
            log_probabilities,
            entries,
            exits,
            final_log_probabilities=finals,
        )

    def compute_emissions(self, posteriors: Frames) -> Frames:
        """Return the log scores of the states, in the columns of `posteriors`."""
        background, pause = posteriors[:, [BACKGROUND_COLUMN]], posteriors[:, [PAUSE_COLUMN]]
        sounds, onsets = split_class_columns(posteriors)
        sound, onset = sounds.sum(axis=1, keepdims=True), onsets.sum(axis=1, keepdims=True)
        active = sound + onset
        class_scores = (
            np.log(active) + self.activity_bonus + self.class_weight * np.log((sounds + onsets) / active)
        )
        return np.hstack(
            [
                np.log(background + self.background_pause_fraction * pause),
                np.log(background + pause),
                class_scores + self.onset_weight * np.log(sound / active),
                class_scores + self.onset_weight * np.log(onset / active),
            ]
        )

    def compute_targets(
        self, codes: NDArray[np.intp], ages: NDArray[np.intp], is_active: NDArray[np.bool_], class_count: int
    ) -> NDArray[np.intp]:
        """Return each step's column. `codes` is negative for background; `ages` counts from the onset."""
        sound_columns = FIRST_SOUND_COLUMN + codes
        return np.select(
            [codes < 0, ages < self.onset_steps, is_active],
            [BACKGROUND_COLUMN, sound_columns + class_count, sound_columns],
            PAUSE_COLUMN,
        )
