"""The cells of a delimited text file.

polars tokenizes a block of lines into one flat column of cells. Unlike a data frame, that has no cost for
each column, and keeps the length of each row.
"""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from .text import COMMENT_PATTERN, read_text_blocks

ROW_END = "\x1e"  # the cell that follows each row
_LITERAL_QUOTE = "\x1d"  # stands for a quotation mark that does not enclose a cell, while polars parses
_UNUSED_SEPARATOR = "\x1f"
# The delimiter is inferred from the start of the head's first and last lines.
_SAMPLE_LINES = 30
_SAMPLE_LINE_LENGTH = 2000
_LONG_LINE_LENGTH = 2**20  # such lines are tokenized one by one, which reuses the buffers

type FrameParser = Callable[[str], pl.DataFrame | None]


def normalize_cells(texts: pl.Series) -> list[str]:
    """Strip padding and compose accents, so that equal names compare equal."""
    cells = texts.str.strip_chars().fill_null("").to_list()
    return cells if "".join(cells).isascii() else [unicodedata.normalize("NFC", cell) for cell in cells]


class Row(NamedTuple):
    number: int  # as a spreadsheet shows it: from 1, counting the empty rows
    cells: list[str]

    def get_text(self, column: int) -> str:
        """Return a normalized cell. Cells past the end of the row are empty."""
        return unicodedata.normalize("NFC", self.cells[column]) if column < len(self.cells) else ""


@dataclass(frozen=True)
class CellBlock:
    """Consecutive rows. ``texts`` has their cells in row-major order, with `ROW_END` after each row."""

    texts: pl.Series
    first_number: int = 1

    @cached_property
    def ends(self) -> np.ndarray:
        return (self.texts == ROW_END).arg_true().to_numpy().astype(np.intp)

    @cached_property
    def starts(self) -> np.ndarray:
        return np.concatenate([[0], self.ends + 1])[:-1]

    @cached_property
    def plain_values(self) -> np.ndarray:
        """The value of each cell that is a plain number with a decimal point, and NaN for the others."""
        return self.texts.cast(pl.Float64, strict=False).to_numpy()

    @cached_property
    def filled_counts(self) -> np.ndarray:
        """The number of non-blank cells before each index into ``texts``."""
        is_filled = (self.texts.str.strip_chars() != "").fill_null(False).to_numpy()
        return np.concatenate([[0], np.cumsum(is_filled)])

    def get_column(self, column: int, rows: np.ndarray) -> pl.Series:
        """Return the cells of ``rows`` in ``column``. They are null where a row is too short."""
        indices = self.starts[rows] + column
        return self.texts.gather(indices.clip(max=self.ends[rows])).replace(ROW_END, None)

    def get_row(self, index: int) -> Row:
        return Row(
            self.first_number + index, normalize_cells(self.texts[self.starts[index] : self.ends[index]])
        )

    def get_rows(self) -> list[Row]:
        """Return the rows that are not blank."""
        cells = self.texts.str.strip_chars().fill_null("").to_list()
        bounds = enumerate(zip(self.starts, self.ends, strict=True), self.first_number)
        return [Row(number, cells[start:end]) for number, (start, end) in bounds if any(cells[start:end])]


class FrameBlock(NamedTuple):
    """Consecutive full rows, parsed into typed columns."""

    frame: pl.DataFrame
    first_number: int


@dataclass(frozen=True)
class Cells:
    """The rows of a worksheet or, in `TextCells`, of a file. The layout is inferred from ``head``."""

    name: str
    head: CellBlock
    tail: Sequence[CellBlock] = ()
    delimiter: str = "\t"
    has_quotes: bool = False
    decimal_separators: str = ".,"  # those that the numbers may use, the likelier first

    def read_blocks(self, parse_frame: FrameParser | None = None) -> Iterator[CellBlock | FrameBlock]:
        yield self.head
        yield from self.tail

    def get_rows(self) -> list[Row]:
        return [
            row for block in self.read_blocks() if isinstance(block, CellBlock) for row in block.get_rows()
        ]

    def format_location(self, row_number: int, column: str | None = None) -> str:
        return f"{self.name}, row {row_number}" + ("" if column is None else f", column {column}")

    def make_error(self, row_number: int, problem: str, column: str | None = None) -> ValueError:
        return ValueError(f"{self.format_location(row_number, column)}: {problem}")

    def check_row_length(self, row: Row, column_count: int) -> None:
        """Reject cells past the last column, which mean that the row's other cells have shifted."""
        if any(row.cells[column_count:]):
            raise self.make_error(
                row.number,
                f"it has {len(row.cells)} cells, but there are {column_count} columns. "
                f"A cell that contains {self.delimiter!r} needs quotation marks.",
            )


@dataclass(frozen=True, kw_only=True)
class TextCells(Cells):
    path: Path
    encoding: str | None
    head_length: int

    def read_blocks(self, parse_frame: FrameParser | None = None) -> Iterator[CellBlock | FrameBlock]:
        """Yield each block as cells or, if ``parse_frame`` accepts its text, as a frame."""
        yield self.head
        number = len(self.head.ends) + 1
        for text in read_text_blocks(self.path, self.encoding, self.head_length):
            if parse_frame and (frame := parse_frame(text)) is not None:
                yield FrameBlock(frame, number)
                number += len(frame)
            else:
                yield (block := _split_cells(self.path, text, self.delimiter, number, check_quotes=True))
                number += len(block.ends)


def read_cells(
    path: Path,
    encoding: str | None,
    delimiters: str,
    select_delimiter: Callable[[dict[str, CellBlock]], str] = min,
) -> Cells:
    """Open a delimited file. Among ``delimiters``, a space stands for any run of spaces and tabs.

    If several of them occur, ``select_delimiter`` chooses, given a sample of the rows under each.
    """
    head_text = next(read_text_blocks(path, encoding), "")
    bounds = list(pairwise([0, *(match.end() for match in re.finditer("\n", head_text))]))
    lines = [head_text[start : min(end - 1, start + _SAMPLE_LINE_LENGTH)] for start, end in bounds]
    if not any(map(str.strip, lines)):
        raise ValueError(f"{path} is empty.")
    lines = [line for line in lines if line.strip() and not re.match(COMMENT_PATTERN, line)] or lines
    lines[_SAMPLE_LINES:-_SAMPLE_LINES] = []
    sample = "\n".join([*lines, ""])
    candidates = [delimiter for delimiter in delimiters if delimiter in sample] or ["\t"]
    delimiter = candidates[0]
    if len(candidates) > 1 or delimiter == " ":  # the spaces may be inside a single column's heading
        delimiter = select_delimiter({each: _split_cells(path, sample, each) for each in candidates})
    if len(head_text) < _LONG_LINE_LENGTH * len(bounds) or '"' in head_text:
        bounds = [(0, len(head_text))]
    blocks = [_split_cells(path, head_text[start:end], delimiter, check_quotes=True) for start, end in bounds]
    return TextCells(
        str(path),
        CellBlock(pl.concat(block.texts for block in blocks)),
        delimiter=delimiter,
        has_quotes='"' in sample,
        decimal_separators=",." if delimiter == ";" else ".,",
        path=path,
        encoding=encoding,
        head_length=len(head_text),
    )


def _split_cells(
    path: Path, text: str, delimiter: str, first_number: int = 1, *, check_quotes: bool = False
) -> CellBlock:
    if "\0" in text:
        text = re.sub(r"\0+(?=\n)", "", text)  # some instruments pad a file
    if any(character in text for character in ("\0", ROW_END, _LITERAL_QUOTE, _UNUSED_SEPARATOR)):
        raise ValueError(f"{path} contains control characters. It is binary, or has another encoding.")
    if delimiter == " ":
        text = text.replace("\t", " ")
    data = text.encode(errors="replace")
    has_literal_quotes = '"' in text and not are_quotes_regular(data, delimiter)
    if has_literal_quotes:
        padding = "" if delimiter == " " else " *"
        quoted_cell = rf'(?<![^{delimiter}\n]){padding}("(?:[^"]++|"")*+"){padding}(?=[{delimiter}\n])'
        data = re.sub(f'{quoted_cell}|"', lambda match: match[1] or _LITERAL_QUOTE, text).encode(
            errors="replace"
        )
    row_end = f"{delimiter}{ROW_END}{delimiter}"
    texts = pl.read_csv(
        row_end[1:].encode() + data.replace(b"\n", row_end.encode()),  # polars would skip leading empty cells
        has_header=False,
        eol_char=delimiter,
        separator=_UNUSED_SEPARATOR,
        schema={"cell": pl.String},
    )["cell"][1:]
    block = CellBlock(texts.drop_nulls() if delimiter == " " else texts, first_number)
    if has_literal_quotes and check_quotes:
        is_unclosed = block.texts.str.contains(rf"^ *{_LITERAL_QUOTE}[^{_LITERAL_QUOTE}]*$")
        for row in np.searchsorted(block.ends, is_unclosed.arg_true()):
            if not re.match(COMMENT_PATTERN, block.texts[int(block.starts[row])] or ""):
                raise ValueError(f"{path}, row {first_number + row}: its quotation marks are not balanced.")
    if has_literal_quotes or ('"' in text and len(block.ends) < text.count("\n")):
        return CellBlock(block.texts.str.replace_many([_LITERAL_QUOTE, row_end], ['"', "\n"]), first_number)
    return block


def are_quotes_regular(data: bytes, delimiter: str) -> bool:
    """Return whether each quotation mark encloses a cell or is doubled (RFC 4180), as polars requires."""
    characters = np.frombuffer(data, np.uint8)
    quotes = np.flatnonzero(characters == ord('"'))
    neighbours = np.concatenate([characters[quotes[::2] - 1], characters[quotes[1::2] + 1]])
    return len(quotes) % 2 == 0 and bool(np.isin(neighbours, list(f'{delimiter}"\n'.encode())).all())
