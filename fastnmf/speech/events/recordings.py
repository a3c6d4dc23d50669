"""Training audio as mel powers with an event index for each frame, from clips or annotated recordings."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._audio.clips import Clip, format_clip_name, open_signal_blocks, read_clip
from ..._audio.normalization import estimate_clip_noise, suppress_clicks
from ..._audio.spectral import Frames
from ..._audio.streaming import FrameExtractor, FrameSpec, extract_mel_powers
from ..estimator import check_labels

NO_EVENT = -1
_NOISE_QUANTILE = 0.1
_ACTIVE_RANGE_DB = 25.0  # below the event's peak
_NOISE_MARGIN = 2.0  # the quantile underestimates the mean noise
_MIN_MEAN_SNR = 3.0  # over the bands; steady noise gives about 1.5
_NOISE_FLOOR = 1e-8  # relative to the mean power
_NOISE_CONTEXT_FRAMES = 200  # on either side of an annotated event
_END_TOLERANCE_SECONDS = 0.05  # annotations round their times

type Annotation = tuple[float, float, Any]
"""An event's start and end in seconds, and its label."""


class Targets(NamedTuple):
    """The validated `y` of `EventDetector.fit`."""

    spans: list[list[tuple[float, float]] | None]  # for each clip; None where it is one event
    labels: NDArray[Any]  # of all the events, in order
    clip_indices: NDArray[np.intp]  # of all the events


class Recording(NamedTuple):
    """The frames of one clip or recording."""

    powers: Frames
    event_indices: NDArray[np.int32]  # into `Targets.labels`, or NO_EVENT
    is_active: NDArray[np.bool_]  # False in the pauses of an event
    is_annotated: bool


def check_targets(y: Any, clips: Sequence[Clip]) -> Targets:
    """Validate that `y` has a label, or a list of (start, end, label), for each clip."""
    if y is None:
        raise ValueError("Fitting needs a label or a list of events for each clip, but y is None")
    items = list(y)
    if len(items) != len(clips):
        raise ValueError(f"Got {len(clips)} clips but {len(items)} labels")
    spans: list[list[tuple[float, float]] | None] = []
    labels: list[Any] = []
    clip_indices: list[int] = []
    for index, item in enumerate(items):
        if isinstance(item, list | tuple):
            events = [_check_annotation(event, format_clip_name(clips[index], index)) for event in item]
            spans.append([(start, end) for start, end, _ in events])
            labels += [label for *_, label in events]
        else:
            spans.append(None)
            labels.append(item)
        clip_indices += [index] * (len(labels) - len(clip_indices))
    if not labels:
        raise ValueError("y has no events")
    return Targets(spans, check_labels(labels, labels), np.array(clip_indices))


def read_recordings(clips: Sequence[Clip], targets: Targets, spec: FrameSpec) -> list[Recording]:
    """Return the frames of each clip."""
    recordings = []
    for index, (clip, spans) in enumerate(zip(clips, targets.spans, strict=True)):
        first_event = int(np.searchsorted(targets.clip_indices, index))
        if spans is None:
            recordings.append(
                annotate_clip(extract_mel_powers(*read_clip(clip, index=index), spec), first_event, spec)
            )
            continue
        with open_signal_blocks(clip, index=index) as source:
            extractor = FrameExtractor(spec, source.sample_rate)
            powers = np.concatenate([*map(extractor.process, source.blocks), extractor.flush()])
        duration = len(powers) * spec.hop_seconds + spec.frame_seconds
        if (last_end := max((end for _, end in spans), default=0)) > duration + _END_TOLERANCE_SECONDS:
            name = format_clip_name(clip, index)
            raise ValueError(f"{name} lasts {duration:.1f} s, but has an event that ends at {last_end:g} s")
        recordings.append(_annotate_recording(powers, spans, first_event, spec))
    return recordings


def annotate_clip(powers: Frames, event_index: int, spec: FrameSpec) -> Recording:
    """Return a clip whose event lasts from its first active frame to its last."""
    is_active = _detect_active_frames(powers, estimate_clip_noise(powers, _NOISE_QUANTILE), spec)
    active_indices = np.flatnonzero(is_active)
    event_indices = np.full(len(powers), NO_EVENT, np.int32)
    event_indices[active_indices[0] : active_indices[-1] + 1] = event_index
    return Recording(powers, event_indices, is_active, is_annotated=False)


def _annotate_recording(
    powers: Frames, spans: Sequence[tuple[float, float]], first_event: int, spec: FrameSpec
) -> Recording:
    event_indices, is_active = np.full(len(powers), NO_EVENT, np.int32), np.zeros(len(powers), bool)
    # Where events overlap, the shorter one gets the frames.
    for index in np.argsort([start - end for start, end in spans], kind="stable"):
        start, stop = (round(spec.convert_to_frames(seconds)) for seconds in spans[index])
        start = min(max(start, 0), len(powers) - 1)
        span = slice(start, max(stop, start + 1))
        context = powers[max(start - _NOISE_CONTEXT_FRAMES, 0) : span.stop + _NOISE_CONTEXT_FRAMES]
        event_indices[span] = first_event + index
        is_active[span] = _detect_active_frames(
            powers[span], estimate_clip_noise(context, _NOISE_QUANTILE), spec
        )
    return Recording(powers, event_indices, is_active, is_annotated=True)


def _detect_active_frames(powers: Frames, noise: Frames, spec: FrameSpec) -> NDArray[np.bool_]:
    """Mark the frames that exceed the noise and are near the peak; all of them if the sound is steady."""
    noise = noise + (_NOISE_FLOOR * powers.mean() or 1)
    band_widths = np.gradient(spec.frequencies).astype(np.float32)
    excess = suppress_clicks(np.maximum(powers - np.float32(_NOISE_MARGIN) * noise, 0) @ band_widths)
    is_above_noise = suppress_clicks((powers / noise).mean(axis=1)) > _MIN_MEAN_SNR
    is_active = is_above_noise & (excess > excess.max() * 10 ** (-_ACTIVE_RANGE_DB / 10))
    return is_active if is_active.any() else np.ones(len(powers), bool)


def _check_annotation(event: Any, name: str) -> Annotation:
    match event:
        case (Real() as start, Real() as end, label, *_) if 0 <= float(start) < float(end) < math.inf:
            return float(start), float(end), label
    raise ValueError(f"An event of {name} must be (start, end, label) with 0 <= start < end, not {event!r}")
