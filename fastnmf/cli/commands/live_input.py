"""Live audio on standard input."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from ..._audio.channels import downmix_blocks
from ..._audio.clips import AudioFile, SignalBlocks, check_sample_rate

_MAX_READ_BYTES = 1 << 20
_CONTAINER_SIGNATURES = (
    b"RIFF",
    b"RF64",
    b"FORM",
    b"fLaC",
    b"OggS",
    b".snd",
    b"caff",
    b"NIST",
    b"ID3\3",
    b"ID3\4",
)


def is_standard_input(recording: AudioFile) -> bool:
    return os.fspath(recording.path) == "-"


@contextmanager
def open_standard_input(sample_rate: int | None) -> Iterator[SignalBlocks]:
    """Yield mono 16-bit little-endian PCM as it arrives. Ctrl-C ends the input, and loses no segment."""
    sample_rate = check_sample_rate(sample_rate, "--raw-rate")
    reader = _InterruptibleReader()
    previous_handler = signal.signal(signal.SIGINT, reader.interrupt)
    try:
        yield SignalBlocks(sample_rate, None, downmix_blocks(_decode_pcm(reader.read_chunks())))
    finally:
        signal.signal(signal.SIGINT, previous_handler)


class _InterruptibleReader:
    """Raises `KeyboardInterrupt` only inside a read, so that a model's stream is never left half updated."""

    def __init__(self) -> None:
        self._is_reading = self._is_interrupted = False

    def interrupt(self, *_: object) -> None:
        self._is_interrupted = True
        if self._is_reading:
            self._is_reading = False
            raise KeyboardInterrupt

    def read_chunks(self) -> Iterator[bytes]:
        stream: Any = sys.stdin.buffer
        while True:
            chunk = b""
            with suppress(KeyboardInterrupt):
                self._is_reading = True
                if not self._is_interrupted:
                    chunk = stream.read1(_MAX_READ_BYTES)
                self._is_reading = False
            if not chunk:
                return
            yield chunk


def _decode_pcm(chunks: Iterator[bytes]) -> Iterator[np.ndarray]:
    pending, has_samples = b"", False
    for chunk in chunks:
        pending += chunk
        if not has_samples and pending.startswith(_CONTAINER_SIGNATURES):
            raise ValueError(
                "Standard input has a file header. It must be raw PCM, as from `arecord -t raw`."
            )
        sample_count = len(pending) // 2  # a read may end inside a sample
        if sample_count and (has_samples or len(pending) >= len(_CONTAINER_SIGNATURES[0])):
            yield np.frombuffer(pending, "<i2", sample_count)[:, np.newaxis]
            pending, has_samples = pending[2 * sample_count :], True
    if not has_samples:
        raise ValueError("Standard input has no samples.")
