"""Labelled segments of a recording, and the stream that finds them block by block."""

from abc import abstractmethod
from itertools import repeat
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_is_fitted

from .._audio.channels import downmix_blocks
from .._audio.clips import Clip, Signal, check_sample_rate, open_signal_blocks

# Longer blocks are split, so that the intermediate arrays stay in cache and their memory is bounded.
_MAX_BLOCK_SECONDS = 64
_MAX_CHANNEL_COUNT = 64


class Segment(NamedTuple):
    """A word or event: `start` and `end` in seconds from the first sample, and a `score` from 0 to 1."""

    start: float
    end: float
    label: Any
    score: float


class FrameDecoder(Protocol):
    """A model's state for one stream of mono samples."""

    def process(self, signal: Signal) -> list[Segment]:
        """Consume `signal`, and return the segments that are now final."""

    def flush(self) -> list[Segment]:
        """End the signal, and return the remaining segments."""


class SegmentStream:
    """Find segments in audio that arrives in blocks, in constant memory. A model's `open_stream` returns one.

    Any split into blocks gives the same segments, each within a second of its end.
    """

    def __init__(self, decoder: FrameDecoder, sample_rate: int) -> None:
        self._decoder = decoder
        self._max_block_length = _MAX_BLOCK_SECONDS * sample_rate
        self._is_finished = False
        self._channel_count: int | None = None
        # One generator mixes all blocks, because it accumulates the covariance of the channels.
        pending: list[NDArray[Any]] = []
        self._pending_blocks, self._signals = pending, downmix_blocks(pending.pop() for _ in repeat(None))

    def feed(self, block: ArrayLike) -> list[Segment]:
        """Consume the next samples, and return the segments that are now final.

        `block` has shape (n_samples,) or (n_samples, n_channels). Integers are PCM at their full range.
        A block that raises `ValueError` for its shape, type or non-finite samples is not consumed.
        """
        self._check_open()
        samples, segments = self._validate_block(block), []
        for start in range(0, len(samples), self._max_block_length):
            self._pending_blocks.append(samples[start : start + self._max_block_length])
            segments += self._decoder.process(next(self._signals))
        return segments

    def finish(self) -> list[Segment]:
        """End the stream, and return the remaining segments."""
        self._check_open()
        self._is_finished = True
        return self._decoder.flush()

    def _validate_block(self, block: ArrayLike) -> NDArray[Any]:
        """Return `block` with shape (n_samples, n_channels)."""
        samples = np.asarray(block)
        channel_count = samples.shape[1] if samples.ndim == 2 else 1
        if (
            samples.ndim not in (1, 2)
            or samples.dtype.kind not in "fiu"
            or channel_count > _MAX_CHANNEL_COUNT
        ):
            raise ValueError(
                "block must be real numbers of shape (n_samples,) or (n_samples, n_channels) with at most "
                f"{_MAX_CHANNEL_COUNT} channels, not {samples.dtype} {samples.shape}"
            )
        if not samples.size:
            return samples.reshape(0, 1)
        if not np.isfinite(samples).all():
            raise ValueError("block has NaN or infinite samples")
        if self._channel_count not in (None, channel_count):
            raise ValueError(f"block has {channel_count} channels, but the stream has {self._channel_count}")
        self._channel_count = channel_count
        return samples.reshape(-1, channel_count)

    def _check_open(self) -> None:
        if self._is_finished:
            raise ValueError("The stream is finished; call open_stream for another recording")


class SegmenterMixin:
    """Streaming for an estimator that implements `_create_frame_decoder`."""

    def open_stream(self, sample_rate: int) -> SegmentStream:
        """Return a stream for live or long audio at `sample_rate`. Streams are independent of each other."""
        check_is_fitted(self)
        sample_rate = check_sample_rate(sample_rate)
        return SegmentStream(self._create_frame_decoder(sample_rate), sample_rate)

    @abstractmethod
    def _create_frame_decoder(self, sample_rate: int) -> FrameDecoder:
        """Return the state for one stream of samples at `sample_rate`."""


def segment_recording(model: SegmenterMixin, recording: Clip) -> list[Segment]:
    """Return the segments of a recording of any length, which is read in blocks."""
    check_is_fitted(model)
    with open_signal_blocks(recording) as source:
        stream = model.open_stream(source.sample_rate)
        return [segment for block in source.blocks for segment in stream.feed(block)] + stream.finish()
