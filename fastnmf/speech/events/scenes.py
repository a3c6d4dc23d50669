"""Training scenes: perturbed events in a random order and in synthetic noise, and excerpts of recordings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import batched, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._audio.augmentation import Augmentation, BabbleConfig, NoiseGenerator, sample_log_uniform
from ..._audio.spectral import Frames
from ..._audio.streaming import FrameSpec
from .recordings import NO_EVENT, Recording

_EVENTS_PER_SCENE = 5
_MAX_EVENT_FRAMES = 800  # a longer event is cropped
_EXCERPT_FRAMES = 1200
_GAP_FRAMES = (15, 200)
_MIN_SAME_CLASS_GAP_FRAMES = 30  # below this, two events of a class sound like one
_NO_GAP_PROBABILITY = 0.15
_MARGIN_PROBABILITY = 0.4  # that a scene's gaps hold the audio around each event, with its own noise
_NO_NOISE_PROBABILITY = 0.1
_CLICKS_PER_SCENE = 0.7
_BAND_LIMIT_PROBABILITY = 0.15
_LEVEL_RANGE_DB = 5.0
_BALANCE_EXPONENT = 0.75  # 1 would give every class the same total duration
_BABBLE = BabbleConfig(probability=0.4, talker_range=(3, 12))
_MAX_BABBLE_SOURCES = 100


@dataclass(frozen=True, kw_only=True)
class SceneConfig:
    """How many scenes are generated, and how they vary."""

    augmentation: Augmentation
    copies_per_event: int
    event_count_range: tuple[int, int]  # of all scenes; bounds the time and memory of training


class Scene(NamedTuple):
    """Consecutive frames. `event_indices` and `is_active` are as in `Recording`."""

    powers: Frames
    event_indices: NDArray[np.int32]
    is_active: NDArray[np.bool_]


class _Event(NamedTuple):
    recording: Recording
    start: int
    stop: int
    code: int
    margins: tuple[int, int]  # the background frames before and after it


def find_runs(event_indices: NDArray[np.int32]) -> list[tuple[int, int]]:
    """Return the start and stop of each run of one event's frames."""
    boundaries = [0, *(np.flatnonzero(np.diff(event_indices)) + 1).tolist(), len(event_indices)]
    return [(start, stop) for start, stop in pairwise(boundaries) if event_indices[start] != NO_EVENT]


class SceneGenerator:
    """Generates scenes from `recordings`, whose events have the classes `codes`."""

    def __init__(
        self,
        recordings: Sequence[Recording],
        codes: NDArray[np.intp],
        spec: FrameSpec,
        config: SceneConfig,
        rng: np.random.Generator,
    ) -> None:
        self._config, self._rng = config, rng
        self._events = [event for recording in recordings for event in _find_events(recording, codes)]
        self._annotated = [recording for recording in recordings if recording.is_annotated]
        babble_events = self._events[:: 1 + len(self._events) // _MAX_BABBLE_SOURCES]
        babble = [
            event.recording.powers[event.start : event.stop][:_MAX_EVENT_FRAMES] for event in babble_events
        ]
        self._noise_generator = NoiseGenerator(spec, rng, babble, _BABBLE)

    def __iter__(self) -> Iterator[Scene]:
        """Yield the scenes. Where there are annotated recordings, they give every second one."""
        for indices in batched(self._sample_events(), _EVENTS_PER_SCENE, strict=False):
            events = [self._events[index] for index in indices]
            yield self._degrade(self._concatenate_events(events))
            if self._annotated:
                yield self._degrade(self._sample_excerpt(events[0]))

    def _sample_events(self) -> NDArray[np.intp]:
        """Return the shuffled indices of events, of every class, with more copies of the shorter classes."""
        rng, config = self._rng, self._config
        codes = np.array([event.code for event in self._events])
        lengths = [
            min(event.stop - event.start, _MAX_EVENT_FRAMES) + np.mean(_GAP_FRAMES) for event in self._events
        ]
        classes, class_sizes = np.unique(codes, return_counts=True)
        weights = class_sizes * np.bincount(codes, lengths)[classes] ** -_BALANCE_EXPONENT
        total = np.clip(config.copies_per_event * len(codes), *config.event_count_range)
        total /= 2 if self._annotated else 1
        counts = np.ceil(total * weights / weights.sum()).astype(int)
        samples = [
            np.resize(rng.permutation(np.flatnonzero(codes == code)), count)
            for code, count in zip(classes, counts, strict=True)
        ]
        return rng.permutation(np.concatenate(samples))

    def _concatenate_events(self, events: Sequence[_Event]) -> Scene:
        rng = self._rng
        gaps = [self._sample_gap() for _ in range(len(events) + 1)]
        for index, (event, following) in enumerate(pairwise(events), 1):
            if event.code == following.code:
                gaps[index] = max(gaps[index], _MIN_SAME_CLASS_GAP_FRAMES)
        has_margins = rng.random() < _MARGIN_PROBABILITY
        pieces: list[Scene] = []
        for event, (gap_before, gap_after) in zip(events, pairwise(gaps), strict=True):
            start = event.start + int(rng.integers(max(event.stop - event.start - _MAX_EVENT_FRAMES, 0) + 1))
            stop = min(event.stop, start + _MAX_EVENT_FRAMES)
            level = self._noise_generator.measure_level(event.recording.powers[start:stop])
            before, after = (gap_before if not pieces else gap_before // 2), gap_after // 2
            margin_before = min(before, event.margins[0]) if has_margins and start == event.start else 0
            margin_after = min(after, event.margins[1]) if has_margins and stop == event.stop else 0
            piece = self._perturb(event.recording, start - margin_before, stop + margin_after, level)
            pieces += [
                self._make_silence(before - margin_before),
                piece,
                self._make_silence(after - margin_after),
            ]
        return Scene(*map(np.concatenate, zip(*pieces, strict=True)))

    def _sample_excerpt(self, event: _Event) -> Scene:
        """Return an excerpt of an annotated recording: around `event`, or anywhere."""
        rng, recording, centre = self._rng, event.recording, (event.start + event.stop) // 2
        if not recording.is_annotated or rng.random() < 0.5:
            lengths = np.array([len(recording.powers) for recording in self._annotated])
            recording = self._annotated[rng.choice(len(lengths), p=lengths / lengths.sum())]
            centre = int(rng.integers(len(recording.powers)))
        start = max(centre - int(rng.integers(_EXCERPT_FRAMES)), 0)
        level = self._noise_generator.measure_level(recording.powers[start : start + _EXCERPT_FRAMES])
        return self._perturb(recording, start, start + _EXCERPT_FRAMES, level)

    def _sample_gap(self) -> int:
        return (
            0
            if self._rng.random() < _NO_GAP_PROBABILITY
            else int(sample_log_uniform(*_GAP_FRAMES, self._rng))
        )

    def _perturb(self, recording: Recording, start: int, stop: int, level: float) -> Scene:
        """Return the frames from `start` to `stop` in another voice, with `level` scaled to about 1."""
        powers, indices = self._config.augmentation.perturb_voice(
            recording.powers[start:stop] / np.float32(level), self._noise_generator.spec, self._rng
        )
        powers *= np.float32(10 ** (self._rng.uniform(-_LEVEL_RANGE_DB, _LEVEL_RANGE_DB) / 10))
        return Scene(powers, recording.event_indices[start + indices], recording.is_active[start + indices])

    def _make_silence(self, frame_count: int) -> Scene:
        powers = np.zeros((frame_count, self._noise_generator.spec.n_bands), np.float32)
        return Scene(powers, np.full(frame_count, NO_EVENT, np.int32), np.zeros(frame_count, bool))

    def _degrade(self, scene: Scene) -> Scene:
        rng = self._rng
        for _ in range(rng.poisson(_CLICKS_PER_SCENE)):
            self._noise_generator.add_click(scene.powers, level=1.0)
        if rng.random() < _NO_NOISE_PROBABILITY:
            return scene
        is_band_limited = rng.random() < _BAND_LIMIT_PROBABILITY
        powers = self._config.augmentation.degrade(
            scene.powers, self._noise_generator, rng, is_band_limited=is_band_limited, level=1.0
        )
        return scene._replace(powers=powers)


def _find_events(recording: Recording, codes: NDArray[np.intp]) -> Iterator[_Event]:
    runs = find_runs(recording.event_indices)
    for index, (start, stop) in enumerate(runs):
        previous_stop = runs[index - 1][1] if index else 0
        next_start = runs[index + 1][0] if index + 1 < len(runs) else len(recording.powers)
        code = codes[recording.event_indices[start]]
        yield _Event(recording, start, stop, code, (start - previous_stop, next_start - stop))
