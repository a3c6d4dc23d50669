"""Read a clip, in any of its forms, as mono samples at a known sample rate."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import soxr
from numpy.typing import ArrayLike, NDArray

from .channels import downmix_blocks
from .decoding import BLOCK_SAMPLES, Decoder, count_frames, open_decoder

MAX_CLIP_SECONDS = 3600
MIN_SAMPLE_RATE = 1_000
MAX_SAMPLE_RATE = 384_000
MAX_DEFAULT_RATE = 16_000

# Transcriptions round their times, so the last span may end just after its recording.
_END_TOLERANCE_SECONDS = 0.05


@dataclass(frozen=True)
class AudioFile:
    """A clip that needs more than a path: part of a long recording, or headerless audio.

    Parameters
    ----------
    path : str or path-like
    start, end : float, optional
        Seconds from the beginning of the recording. Only this part is decoded.
    raw_rate : int, optional
        Read the file as headerless mono 16-bit little-endian PCM at this rate.

    Examples
    --------
    >>> print(AudioFile("meeting.wav", start=61.5, end=63))
    meeting.wav [61.5 s to 63 s]
    """

    path: str | os.PathLike[str]
    _: KW_ONLY
    start: float | None = None
    end: float | None = None
    raw_rate: int | None = None

    def __str__(self) -> str:
        if self.start is None and self.end is None:
            return os.fspath(self.path)
        end = "the end" if self.end is None else f"{self.end:.10g} s"
        return f"{os.fspath(self.path)} [{self.start or 0:.10g} s to {end}]"


type Clip = str | os.PathLike[str] | AudioFile | tuple[ArrayLike, float]
type Signal = NDArray[np.float32]


class ClipInfo(NamedTuple):
    """A clip's sample rate in Hz and its duration in seconds."""

    sample_rate: int
    duration: float


class SignalBlocks(NamedTuple):
    """An open clip. `blocks` yields its finite mono samples, and `sample_count` is None if it is unknown."""

    sample_rate: int
    sample_count: int | None
    blocks: Iterator[Signal]


def format_clip_name(clip: Clip, index: int | None = None) -> str:
    """Name a clip in messages: a file by its path, and a signal by its `index` among the clips."""
    if _is_file(clip):
        return str(_as_audio_file(clip))
    return "the clip" if index is None else f"clip {index}"


def read_clip_info(
    clip: Clip, *, index: int | None = None, max_seconds: float | None = MAX_CLIP_SECONDS
) -> ClipInfo:
    """Return a clip's sample rate and duration, from its header if that has them."""
    with open_signal_blocks(clip, index=index, max_seconds=max_seconds) as source:
        sample_count = sum(map(len, source.blocks)) if source.sample_count is None else source.sample_count
        return ClipInfo(source.sample_rate, sample_count / source.sample_rate)


@contextmanager
def open_signal_blocks(
    clip: Clip, *, index: int | None = None, max_seconds: float | None = None
) -> Iterator[SignalBlocks]:
    """Open a clip for reading in constant memory, at its own sample rate.

    `index` names a signal in errors. A clip longer than `max_seconds` is rejected.
    """
    name = format_clip_name(clip, index)
    opened = (
        _open_file(_as_audio_file(clip), name, max_seconds) if _is_file(clip) else _open_array(clip, name)
    )
    with opened as (sample_rate, sample_count, blocks):
        if sample_count is not None and sample_count <= 0:
            raise ValueError(f"{name} has no samples")
        if max_seconds and sample_count and sample_count > max_seconds * sample_rate:
            raise ValueError(
                f"{name} is longer than the limit of {max_seconds} s for a clip: "
                "select parts of it with start and end"
            )
        yield SignalBlocks(sample_rate, sample_count, _require_finite(downmix_blocks(blocks), name))


def read_clip(clip: Clip, *, sample_rate: int | None = None, index: int | None = None) -> tuple[Signal, int]:
    """Read a clip as mono samples.

    Parameters
    ----------
    clip : path, AudioFile or (signal, rate)
        A signal has one or two axes, of which the longer is time.
    sample_rate : int, optional
        Resample to this rate. By default the clip keeps its own.
    index : int, optional
        The clip's index in a list, which names a signal in errors.

    Returns
    -------
    signal : float32 array of shape (n_samples,)
    rate : int

    Raises
    ------
    OSError, ValueError
        The file cannot be opened; the clip is empty, undecodable, truncated, not finite or over a limit.

    Examples
    --------
    >>> signal, rate = read_clip((np.ones((44100, 2)), 44100), sample_rate=16000)
    >>> signal.shape, rate
    ((16000,), 16000)
    """
    with open_signal_blocks(clip, index=index, max_seconds=MAX_CLIP_SECONDS) as source:
        signal = np.concatenate(list(source.blocks))
    target_rate = source.sample_rate if sample_rate is None else check_sample_rate(sample_rate)
    return resample_signal(signal, source.sample_rate, target_rate), target_rate


def resample_signal(signal: Signal, source_rate: int, target_rate: int) -> Signal:
    """Return `signal` at `target_rate`."""
    return signal if target_rate == source_rate else soxr.resample(signal, source_rate, target_rate)


def find_unreadable_clips(
    clips: Iterable[Clip], *, max_seconds: float | None = MAX_CLIP_SECONDS
) -> dict[int, OSError | ValueError]:
    """Decode every clip, and return each error by the index of its clip."""
    errors = {}
    for index, clip in enumerate(clips):
        try:
            with open_signal_blocks(clip, index=index, max_seconds=max_seconds) as source:
                for _ in source.blocks:
                    pass
        except (OSError, ValueError) as error:
            errors[index] = error.with_traceback(None)  # its frames refer to decoded blocks
    return errors


def as_clip_list(clips: Iterable[Clip]) -> list[Clip]:
    """Return the clips that an estimator was given as a list, and reject a single clip or none."""
    clip_list = [clips] if _is_file(clips) else list(clips)
    if _is_file(clips) or (len(clip_list) == 2 and isinstance(clip_list[1], Real)):
        raise ValueError("Expected a list of clips but got a single clip: pass [clip]")
    if not clip_list:
        raise ValueError("Expected at least one clip but got none")
    return clip_list  # type: ignore[return-value]


def choose_sample_rate(clips: Iterable[Clip], sample_rate: int | None = None) -> int:
    """Return `sample_rate` if given, or else the highest rate among the clips, at most 16 kHz."""
    if sample_rate is not None:
        return check_sample_rate(sample_rate)
    max_rate = 0
    for index, clip in enumerate(clips):
        with open_signal_blocks(clip, index=index) as source:
            max_rate = max(max_rate, source.sample_rate)
        if max_rate >= MAX_DEFAULT_RATE:
            return MAX_DEFAULT_RATE
    return max_rate


def check_sample_rate(sample_rate: Any, subject: str = "sample_rate") -> int:
    """Return `sample_rate` as an integer, or raise a `ValueError` about `subject` if it is out of range."""
    if not (isinstance(sample_rate, Real) and MIN_SAMPLE_RATE <= float(sample_rate) <= MAX_SAMPLE_RATE):
        raise ValueError(
            f"{subject} must be from {MIN_SAMPLE_RATE} to {MAX_SAMPLE_RATE} Hz, not {sample_rate!r}"
        )
    return round(float(sample_rate))


type _Source = tuple[int, int | None, Iterator[NDArray[Any]]]
"""The sample rate, the frame count if known, and blocks of shape (n_frames, n_channels)."""


def _is_file(clip: object) -> bool:
    return isinstance(clip, str | os.PathLike | AudioFile)


def _as_audio_file(clip: Any) -> AudioFile:
    return clip if isinstance(clip, AudioFile) else AudioFile(clip)


@contextmanager
def _open_file(file: AudioFile, name: str, max_seconds: float | None) -> Iterator[_Source]:
    path, is_span = os.fspath(file.path), (file.start, file.end) != (None, None)
    raw_rate = None if file.raw_rate is None else check_sample_rate(file.raw_rate, f"The raw_rate of {name}")
    with open_decoder(path, raw_rate, name) as decoder:
        sample_rate = check_sample_rate(decoder.samplerate, f"The sample rate of {name}")
        frame_count = decoder.get_declared_frame_count()
        if frame_count is None and is_span:
            frame_count = count_frames(path, None)
        elif frame_count is None and max_seconds:
            frame_count = count_frames(path, round(max_seconds * sample_rate) + 1)
        if frame_count is not None:
            if (file.end is None or file.end * sample_rate > frame_count) and decoder.is_truncated():
                raise ValueError(f"{name} is truncated: its audio ends at {frame_count / sample_rate:.3f} s")
            if is_span:
                first_frame, frame_count = _locate_span(file, sample_rate, frame_count, name)
                decoder.skip_frames(first_frame)
        yield sample_rate, frame_count, _decode_frames(decoder, frame_count, name)


def _decode_frames(decoder: Decoder, expected_count: int | None, name: str) -> Iterator[NDArray[Any]]:
    frame_count = 0
    for block in decoder.read_blocks(expected_count):
        frame_count += len(block)
        yield block
    if expected_count and frame_count < expected_count - decoder.get_length_tolerance():
        raise ValueError(f"{name} is truncated: it has {frame_count} of {expected_count} samples")
    if not frame_count:
        raise ValueError(f"{name} has no samples")


def _locate_span(file: AudioFile, sample_rate: int, total_frame_count: int, name: str) -> tuple[int, int]:
    """Return the first frame and the frame count that `file.start` and `file.end` select."""
    duration = total_frame_count / sample_rate
    start, end = file.start or 0, duration if file.end is None else file.end
    if start >= duration or end > duration + _END_TOLERANCE_SECONDS:
        raise ValueError(f"{name} extends past the end of the recording, which lasts {duration:.3f} s")
    if not 0 <= start < end:
        raise ValueError(f"{name} needs 0 <= start < end")
    first_frame = round(start * sample_rate)
    return first_frame, min(round(end * sample_rate), total_frame_count) - first_frame


@contextmanager
def _open_array(clip: Any, name: str) -> Iterator[_Source]:
    if not (
        isinstance(clip, tuple | list | np.ndarray) and len(clip) == 2 and np.ndim(clip[0]) > np.ndim(clip[1])
    ):
        raise ValueError(f"{name} must be a path or a (signal, rate) pair; no rate is ever guessed")
    samples, sample_rate = np.asarray(clip[0]), check_sample_rate(clip[1], f"The sample rate of {name}")
    if samples.ndim > 2 or samples.dtype.kind not in "fiu":
        raise ValueError(
            f"{name} must be real numbers on one or two axes, not {samples.dtype} {samples.shape}"
        )
    samples = samples[:, np.newaxis] if samples.ndim == 1 else samples
    samples = samples.T if samples.shape[0] < samples.shape[1] else samples
    frame_count = len(samples) if samples.size else 0
    block_length = max(1, BLOCK_SAMPLES // max(1, samples.shape[1]))
    blocks = (samples[start : start + block_length] for start in range(0, frame_count, block_length))
    yield sample_rate, frame_count, blocks


def _require_finite(blocks: Iterable[Signal], name: str) -> Iterator[Signal]:
    for block in blocks:
        if not np.isfinite(block).all():
            raise ValueError(f"{name} has NaN or infinite samples")
        yield block
