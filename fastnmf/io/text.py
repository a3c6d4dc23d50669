"""Decompressed and decoded text, in blocks of whole lines."""

import codecs
import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import TextIO

from .._errors import IncompatibleInputError, InvalidParameterError

# The standard library's module for each suffix.
COMPRESSION_MODULES = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma", ".zst": "compression.zstd"}
COMMENT_PATTERN = r"^\s*(?:#|%|//|![A-Za-z]+_)"  # the last is GEO's metadata, such as !Sample_title

_BLOCK_LENGTH = 2**22  # characters; large enough to parse in parallel, small enough to reuse its memory
_MIN_HEAD_LINES = 12
_MAX_HEAD_LINES = 300
_MAX_QUOTED_LENGTH = 2**17  # how far a block is extended to close a quoted cell


@contextmanager
def open_text(path: Path, encoding: str | None) -> Iterator[TextIO]:
    """Open ``path`` with universal newlines, and name it in decoding and decompression errors."""
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is not a regular file.")
    module = import_module(COMPRESSION_MODULES.get(path.suffix.lower(), "io"))
    try:
        is_utf8 = codecs.lookup(encoding or "utf-8").name == "utf-8"
        file = module.open(path, "rt", encoding="utf-8-sig" if is_utf8 else encoding)
    except LookupError:
        raise InvalidParameterError(
            f"{{parameter}}: {encoding!r} is not a text encoding.", "encoding"
        ) from None
    with file:
        try:
            yield file
        except UnicodeError:
            raise IncompatibleInputError(
                f"{path} is not {encoding or 'UTF-8'} text. Name its encoding with {{parameter}}. "
                "Excel writes cp1252 for 'CSV' in western locales, and utf-16 for 'Unicode text'.",
                "encoding",
            ) from None
        except MemoryError:
            raise
        except Exception as error:  # gzip, zlib, bz2, lzma and zstd each have their own exceptions
            raise ValueError(f"{path} is truncated or corrupt: {error}") from error


def read_text_blocks(path: Path, encoding: str | None, skip_length: int = 0) -> Iterator[str]:
    """Yield blocks that end in a newline. The first is the head: enough lines to infer the layout from.

    To continue after the head, pass its length as ``skip_length``.
    """
    with open_text(path, encoding) as file:
        for start in range(0, skip_length, _BLOCK_LENGTH):
            file.read(min(_BLOCK_LENGTH, skip_length - start))
        text = file.read(_BLOCK_LENGTH) + file.readline() if skip_length else _read_head(file)
        while text:
            lines = [text]
            is_quote_open, extension = '"' in text and text.count('"') % 2, 0
            while is_quote_open and extension < _MAX_QUOTED_LENGTH and (line := file.readline()):
                lines.append(line)
                is_quote_open ^= line.count('"') % 2
                extension += len(line)
            text = "".join(lines)
            yield text if text.endswith("\n") else f"{text}\n"
            text = file.read(_BLOCK_LENGTH) + file.readline()


def _read_head(file: TextIO) -> str:
    # `readline` is several times slower than `read` on very long lines.
    chunks, line_count, length = [], 0, 0
    while line_count < (_MIN_HEAD_LINES if length > _BLOCK_LENGTH else _MAX_HEAD_LINES):
        if not (chunk := file.read(min(1024 + length // 4, _BLOCK_LENGTH))):
            break
        chunks.append(chunk)
        length += len(chunk)
        if "\n" in chunk:
            line_count += len(re.findall(r"\n[ \t]*+[^\n#%/!]", chunk))  # neither blank nor a comment
    return "".join([*chunks, file.readline()])
