"""Sequential decoding of audio files with libsndfile, and corrections of its length and seek errors."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache

import numpy as np
import soundfile
from numpy.typing import NDArray

from .._errors import IncompatibleInputError

HEADERLESS_SUFFIXES = (".raw", ".pcm")
AUDIO_SUFFIXES = (
    *(".wav", ".wave", ".rf64", ".w64", ".flac", ".ogg", ".oga", ".opus", ".mp3"),
    *(".aif", ".aifc", ".aiff", ".au", ".snd", ".caf", ".sph", ".nist"),
)
BLOCK_SAMPLES = 1 << 20  # over all channels, so that neither many channels nor a wrong header cost memory

_UNKNOWN_FRAME_COUNT = 2**63 - 1
# An MP3 frame depends on data in earlier frames (the bit reservoir), which a seek discards.
_MP3_PREROLL_SECONDS = 1
# libsndfile shortens a truncated file to the samples present, and says so only in its log.
_SIZE_MISMATCH = re.compile(r"^ *(?:data|SSND|Data Size|riff|Riff size) *: (\d+) \(should be (\d+)\)", re.M)
_SPHERE_SAMPLE_COUNT = re.compile(rb"^sample_count -i (\d+)", re.M)
_XING_HEADER = re.compile(rb"(?:Xing|Info)(?P<flags>\0\0\0.).{4}(?P<byte_count>.{4})", re.S)
_MP3_START = re.compile(rb"(?:TAG.{125})?(?:ID3|\xff[\xe0-\xfe])", re.S)  # possibly after an ID3v1 tag
_HEAD_BYTES = 2048  # more than one MP3 frame, or the first page of each Ogg stream
_MAX_OGG_PAGE_BYTES = 65_307
_SIZE_TOLERANCE_BYTES = 64  # some writers count the header in the size of the data


class Decoder(soundfile.SoundFile):
    """An audio file that is read once, from start to end."""

    def seekable(self) -> bool:
        # Otherwise soundfile seeks after every read, which corrupts MP3 and fails in FLAC of unknown length.
        return False

    def get_declared_frame_count(self) -> int | None:
        """Return the length that the header gives, or None if only decoding can determine it."""
        is_estimate = not isinstance(self.name, str | bytes)  # see `open_decoder`
        return None if is_estimate or self.frames == _UNKNOWN_FRAME_COUNT else self.frames

    def get_length_tolerance(self) -> int:
        """Return the number of frames by which an intact file may be shorter than its header declares."""
        if self.format != "MP3":
            return 0
        return 1152 if self.samplerate >= 32_000 else 576  # some encoders count the header's own MP3 frame

    def skip_frames(self, frame_count: int) -> None:
        """Advance from the start of the file by `frame_count`, by decoding where the codec cannot seek."""
        preroll = _MP3_PREROLL_SECONDS * self.samplerate if self.format == "MP3" else 0
        if super().seekable() and frame_count > preroll:
            self.seek(frame_count - preroll)
            frame_count = preroll
        for _ in self.read_blocks(frame_count):
            pass

    def read_blocks(self, max_frame_count: int | None) -> Iterator[NDArray[np.float32]]:
        """Yield blocks of shape (n_frames, n_channels), up to `max_frame_count` or the end of the file."""
        remaining = _UNKNOWN_FRAME_COUNT if max_frame_count is None else max_frame_count
        while remaining > 0:
            block = self.read(min(remaining, BLOCK_SAMPLES // self.channels), "float32", always_2d=True)
            if not len(block):
                return
            remaining -= len(block)
            yield block

    def is_truncated(self) -> bool:
        """Return whether the container shows that the end of the file is missing."""
        if self.format == "NIST":
            with open(self.name, "rb") as file:
                match = _SPHERE_SAMPLE_COUNT.search(file.read(1024))
            return bool(match and int(match[1]) > self.frames)
        if self.format == "OGG":
            return _inspect_ogg(self.name)[0]
        return any(
            int(declared) > int(actual) + _SIZE_TOLERANCE_BYTES and not _is_placeholder_size(int(declared))
            for declared, actual in _SIZE_MISMATCH.findall(self.extra_info)
        )


class _UnsizedFile(io.FileIO):
    """A file that overstates its size, because libsndfile stops at its estimate of an MP3's length."""

    _SIZE_FACTOR = 64  # more than the ratio of the highest bit rate to the lowest

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        if whence == os.SEEK_END and offset == 0:
            return super().seek(self._SIZE_FACTOR * os.fstat(self.fileno()).st_size)
        return super().seek(offset, whence)


@contextmanager
def open_decoder(path: str, raw_rate: int | None, name: str) -> Iterator[Decoder]:
    """Open the file at `path`, as headerless PCM if `raw_rate` is given. Errors call it `name`."""
    # libsndfile would report a missing or forbidden file only as "System error".
    with open(path, "rb") as file:
        if not file.read(1):
            raise ValueError(f"{name} is an empty file")
    # soundfile encodes a str strictly, which fails for a name that is not in the file system's encoding.
    native_path = os.fsencode(path) if os.name == "posix" else path
    try:
        with ExitStack() as stack:
            if raw_rate is not None:
                yield stack.enter_context(Decoder(native_path, "r", raw_rate, 1, "PCM_16", "LITTLE", "RAW"))
                return
            is_headerless = path.lower().endswith(HEADERLESS_SUFFIXES)
            decoder = None if is_headerless else stack.enter_context(Decoder(native_path))
            if decoder is None or decoder.format == "RAW":  # libsndfile guesses 8 kHz for some suffixes
                message = f"{name} has no header, so {{parameter}} must give its sample rate"
                raise IncompatibleInputError(message, "raw_rate")
            has_length, is_concatenated = _inspect_mp3(path) if decoder.format == "MP3" else (True, False)
            if is_concatenated or (decoder.format == "OGG" and _inspect_ogg(path)[1]):
                raise ValueError(
                    f"{name} is a concatenation of {decoder.format} files, of which only the first can be "
                    "decoded. Convert it to one stream."
                )
            if not has_length:
                decoder = stack.enter_context(Decoder(stack.enter_context(_UnsizedFile(path))))
            yield decoder
    except soundfile.LibsndfileError as error:
        raise ValueError(f"{name} cannot be decoded as audio: {error.error_string}") from error


def count_frames(path: str, max_frame_count: int | None) -> int:
    """Decode a file whose header has no length, and return its frame count, at most `max_frame_count`."""
    status = os.stat(path)
    return _count_frames(path, max_frame_count, (status.st_ino, status.st_size, status.st_mtime_ns))


@lru_cache(maxsize=1024)  # a manifest may have many spans of one recording
def _count_frames(path: str, max_frame_count: int | None, file_version: object) -> int:
    with open_decoder(path, None, path) as decoder:
        return sum(map(len, decoder.read_blocks(max_frame_count)))


def _inspect_mp3(path: str) -> tuple[bool, bool]:
    """Return whether the file has a Xing header, and whether another MP3 follows the bytes that it declares.

    Without that header, libsndfile extrapolates the length from the bit rate of the first frame.
    """
    with open(path, "rb") as file:
        while (header := file.read(10)).startswith(b"ID3"):
            file.seek(sum(byte << 7 * index for index, byte in enumerate(header[:5:-1])), os.SEEK_CUR)
        first_frame_offset = file.tell() - len(header)
        if not (match := _XING_HEADER.search(file.read(_HEAD_BYTES))):
            return False, False
        if match["flags"][-1] & 3 != 3:  # it lacks the frame count or the byte count
            return bool(match["flags"][-1] & 1), False
        file.seek(first_frame_offset + int.from_bytes(match["byte_count"]))
        remainder = file.read(_HEAD_BYTES)
    return True, len(remainder) == _HEAD_BYTES and bool(_MP3_START.match(remainder))


def _inspect_ogg(path: str | bytes) -> tuple[bool, bool]:
    """Return whether the last page is incomplete, and whether it belongs to an appended stream."""
    with open(path, "rb") as file:
        head = file.read(_HEAD_BYTES)
        file.seek(max(0, os.path.getsize(path) - _MAX_OGG_PAGE_BYTES))
        _, signature, page = file.read().rpartition(b"OggS\0")
    if not signature:
        return False, False
    page, header_size = signature + page, 27  # the header's last byte counts the segments, whose sizes follow
    body_offset = header_size + sum(page[header_size - 1 : header_size])
    serial_number = page[14:18]
    return len(page) < body_offset + sum(page[header_size:body_offset]), serial_number not in head


def _is_placeholder_size(byte_count: int) -> bool:
    """A program that writes to a pipe cannot know the size, and declares about the largest possible."""
    return any(0.99 * 2**bits <= byte_count <= 2**bits + 1024 for bits in (31, 32, 63, 64))
