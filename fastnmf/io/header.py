"""Which of a table's first rows are titles, column names, units and data."""

import re
from itertools import compress, takewhile
from typing import NamedTuple

import numpy as np

from .axes import is_axis, is_monotonic
from .cells import CellBlock, Cells, normalize_cells
from .headings import AXIS, DESCRIPTION, FIRST_IDENTIFIER, IDENTIFIER, is_label_heading, match_heading
from .matrix import ReadOptions
from .numbers import Kind, classify_cells
from .text import COMMENT_PATTERN

# Unlike comments, spreadsheet errors such as #N/A and #DIV/0! are cells.
SPREADSHEET_ERROR_PATTERN = r"^\s*#(?:N/A|[A-Z/0]+[!?])\s*$"


class HeadRow(NamedTuple):
    number: int
    start: int  # an index into the head's cells
    kinds: np.ndarray
    values: np.ndarray
    first_text: str
    number_count: int

    def get_kinds(self, column_count: int) -> np.ndarray:
        kinds = self.kinds[:column_count]
        return kinds if len(kinds) == column_count else np.pad(kinds, (0, column_count - len(kinds)))

    def is_comment(self) -> bool:
        text = self.first_text
        return bool(re.match(COMMENT_PATTERN, text)) and not re.match(SPREADSHEET_ERROR_PATTERN, text)


def classify_rows(block: CellBlock) -> list[HeadRow]:
    """Return the rows that are not blank, without the empty last cell of a trailing delimiter."""
    kinds, values = classify_cells(block)
    number_kind = Kind.NUMBER.value
    first_texts = normalize_cells(block.texts.gather(block.starts))
    bounds = enumerate(zip(block.starts.tolist(), block.ends.tolist(), first_texts, strict=True), 1)
    rows = [
        HeadRow(
            number, start, row_kinds, values[start:end], text, int(np.count_nonzero(row_kinds == number_kind))
        )
        for number, (start, end, text) in bounds
        if (row_kinds := kinds[start:end]).any()
    ]
    if any(len(row.kinds) > 1 and row.kinds[-1] for row in rows if not row.is_comment()):
        return rows
    return [
        row if row.kinds[-1] else row._replace(kinds=row.kinds[:-1], values=row.values[:-1]) for row in rows
    ]


def _are_codes(numbers: np.ndarray) -> bool:
    return bool((numbers == np.round(numbers)).all()) and len(np.unique(numbers)) == len(numbers)


class HeaderFinder:
    """The rules for the rows above the data. ``is_numeric`` marks the columns that are mostly numbers."""

    def __init__(self, cells: Cells, options: ReadOptions, is_numeric: np.ndarray) -> None:
        self.cells = cells
        self.options = options
        self.is_numeric = is_numeric
        self.row_length = len(is_numeric)
        self.numeric_count = int(is_numeric.sum())
        self.notes: list[str] = []

    def count_cells(self, row: HeadRow, *kinds: Kind) -> int:
        """Count the cells of these ``kinds`` in the numeric columns."""
        row_kinds = row.get_kinds(self.row_length)
        return sum(int(np.count_nonzero((row_kinds == kind.value) & self.is_numeric)) for kind in kinds)

    def get_texts(self, row: HeadRow) -> list[str]:
        texts = normalize_cells(self.cells.head.texts.slice(row.start, len(row.kinds)))
        if row.is_comment():
            texts[0] = re.sub(r"^(?:#+|//|% )\s*(?=.)", "", texts[0])
            if len(texts) > self.row_length:  # aligned with repeated tabs
                texts = list(filter(None, texts))
        return texts

    def is_text_row(self, row: HeadRow) -> bool:
        if 1 < len(row.kinds) == self.row_length - 1 and (row.kinds == Kind.TEXT.value).all():
            return True  # R writes no heading above the row names
        if len(row.kinds) == self.row_length == 2 and row.kinds.tolist() == [Kind.EMPTY, Kind.TEXT]:
            return True  # one column beside a data frame's index
        text_count = self.count_cells(row, Kind.TEXT, Kind.MALFORMED)
        min_count = max(min(2, self.numeric_count), self.numeric_count // 2)
        return text_count >= min_count and text_count > self.count_cells(row, Kind.NUMBER)

    def split_header(
        self, rows: list[HeadRow], head_rows: list[HeadRow]
    ) -> tuple[HeadRow | None, list[HeadRow]]:
        """Return the header, if any, and the data rows. ``rows`` are ``head_rows`` without the comments."""
        max_count = self.count_cells(max(rows, key=lambda row: row.number_count), Kind.NUMBER)
        # Instruments write settings such as "Range,400,4000" above the header, so look as far as a full row.
        top = list(takewhile(lambda row: self.count_cells(row, Kind.NUMBER) < max_count, rows))
        row_numbers = {row.number for row in head_rows}
        candidates = [row for row in top if self.is_text_row(row)]
        if self.cells.delimiter == " ":
            candidates = [
                row
                for row in candidates
                if not self.is_sentence(row, row.number + 1 in row_numbers, rows[len(top) :])
            ]
        if candidates and self.options.header is not False:
            header = candidates[0]
            if len(candidates) > 1:
                header = max(candidates, key=lambda row: self.rank_header(row, row.number + 1 in row_numbers))
            return header, self.skip_unit_rows([row for row in rows if row.number > header.number])

        rows = rows[len(list(takewhile(self.is_title, top))) :]
        if self.options.header is False:
            return None, rows
        comments = [row for row in head_rows if row.number < rows[0].number and row.is_comment()]
        if comments and (commented_header := self.find_commented_header(comments[-1])):
            return commented_header, rows
        if self.options.header or self.is_numeric_header(rows):
            return rows[0], self.skip_unit_rows(rows[1:])
        return None, rows

    def is_title(self, row: HeadRow) -> bool:
        starts_with_text, filled_count = row.kinds[0] == Kind.TEXT.value, np.count_nonzero(row.kinds)
        if self.cells.delimiter == " ":
            return starts_with_text and len(row.kinds) != self.row_length
        if starts_with_text and filled_count == 2 and self.is_numeric[0] and self.row_length > 3:
            return True  # a setting and its value
        return filled_count == 1 and not self.count_cells(row, Kind.NUMBER)

    def find_commented_header(self, row: HeadRow) -> HeadRow | None:
        """NumPy, QIIME and many instruments write the header as the last comment."""
        if self.cells.delimiter == " " and row.first_text in ("#", "%"):
            row = HeadRow(row.number, row.start + 1, row.kinds[1:], row.values[1:], "", 0)
        if not len(row.kinds) or len(texts := self.get_texts(row)) != self.row_length:
            return None
        is_text = self.is_text_row(row) or (len(row.kinds) > self.row_length and not row.number_count)
        return row if is_text or is_label_heading(texts[0]) else None

    def is_sentence(self, row: HeadRow, has_next_row: bool, body: list[HeadRow]) -> bool:
        """Return whether ``row`` is a title that spaces have split into words."""
        words = self.join_units(self.get_texts(row))
        if len(words) == self.row_length:
            return False
        if len(words) == self.row_length - 1:  # R's header, unless the first column cannot be row names
            first_column = np.array([each.values[0] for each in body])
            are_names = not self.is_numeric[0] or (first_column == np.round(first_column)).all()
            return not (are_names and (has_next_row or self.cells.has_quotes or not self.is_numeric[0]))
        return len(words) < self.row_length or not (has_next_row and is_label_heading(" ".join(words[:2])))

    def rank_header(self, row: HeadRow, has_next_row: bool) -> tuple[int, bool, int, bool]:
        """Titles, groups and units have fewer distinct cells than the column names, or another length."""
        texts = self.get_texts(row)
        text_count = self.count_cells(row, Kind.TEXT, Kind.MALFORMED)
        if len(texts) == self.row_length - 1 and all(texts):
            text_count = self.numeric_count - self.is_numeric[0]
        distinct_count = len(set(compress(texts, self.is_numeric)) - {""})
        return text_count, is_label_heading(texts[0]), distinct_count, has_next_row

    def skip_unit_rows(self, body: list[HeadRow]) -> list[HeadRow]:
        """Skip the rows of units, groups or wavelengths between the header and the data."""

        def is_unit_row(row: HeadRow) -> bool:
            if row.number_count:
                numbers = row.values[row.kinds == Kind.NUMBER.value]
                is_axis_row = match_heading(row.first_text, AXIS, "time") and is_axis(numbers)
                return is_axis_row or match_heading(row.first_text, "label|class|group|batch")
            text_count = self.count_cells(row, Kind.TEXT)
            if text_count if self.is_numeric[0] else row.first_text.casefold() in ("", "unit", "units"):
                return self.numeric_count > 1
            return text_count >= max(2, self.numeric_count // 2)

        skipped = list(takewhile(is_unit_row, body))
        self.notes += [f"Left out row {row.number}, which describes the columns." for row in skipped]
        return body[len(skipped) :]

    def is_numeric_header(self, rows: list[HeadRow]) -> bool:
        """Return whether a first row of numbers names the columns, as years or wavelengths do."""
        rows = [rows[0], *(row for row in rows[1:] if row.number_count)]
        if len(rows) < 2:
            return False
        first_column = np.array([row.kinds[0] for row in rows[1:]])
        if (first_column == Kind.TEXT.value).sum() > (first_column == Kind.NUMBER.value).sum():
            is_header = self.infer_header_above_names(*rows[:2])
        else:
            is_header = self.infer_header_above_numbers(rows)
        if is_header is None:
            preview = ", ".join(self.get_texts(rows[0]._replace(kinds=rows[0].kinds[:4])))
            raise self.cells.make_error(
                rows[0].number,
                f"these cells ({preview}) may be column names or data. "
                "Say which with --header or --no-header (header= in Python).",
            )
        return is_header

    def infer_header_above_names(self, first: HeadRow, second: HeadRow) -> bool | None:
        """Return whether ``first`` is the header of rows that start with text, or None if it is ambiguous."""
        corner, numbers = first.first_text, first.values[first.kinds == Kind.NUMBER.value]
        if not corner or match_heading(corner, IDENTIFIER, FIRST_IDENTIFIER, DESCRIPTION):
            return True
        if len(first.kinds) == self.row_length - 1 and first.kinds[0] == Kind.NUMBER.value:
            return True  # R writes no heading above the row names
        if match_heading(corner, AXIS, "time") and is_monotonic(numbers):
            return True
        if re.search(r"\d", second.first_text):  # names with digits, where a heading would be a word
            if re.search(r"\d", corner):
                return False
            if len(numbers) > 1 and len(np.unique(numbers)) == len(numbers):
                return None
        are_ordered_or_codes = is_monotonic(numbers) or _are_codes(numbers)
        return (
            None
            if self.count_cells(first, Kind.TEXT) or (len(numbers) > 1 and are_ordered_or_codes)
            else False
        )

    def infer_header_above_numbers(self, rows: list[HeadRow]) -> bool | None:
        """Return whether ``rows[0]`` is the header of rows that start with a number, or None if ambiguous."""
        first, second = rows[:2]
        is_number = first.kinds == Kind.NUMBER.value
        numbers, first_column = first.values[is_number], np.array([row.values[0] for row in rows[1:]])
        if is_label_heading(first.first_text) or (first.kinds[0] == Kind.TEXT.value and is_axis(numbers)):
            return True
        is_corner_missing = first.kinds[0] <= Kind.MISSING.value and not np.isnan(first_column).any()
        if is_corner_missing and is_number[np.argmax(is_number) :].all():
            has_two_axes = len(numbers) > 2 and is_monotonic(numbers) and is_axis(first_column)
            is_index = np.array_equal(numbers, np.arange(len(numbers)))  # a data frame's default names
            if has_two_axes or is_index or is_axis(numbers):
                return True
            return None if is_monotonic(numbers) or _are_codes(numbers) or is_axis(first_column) else False
        below = second.values[: len(is_number)][is_number[: len(second.values)]]
        return None if is_axis(numbers, below) or is_axis(numbers[1:], below[1:]) else False

    def join_units(self, texts: list[str]) -> list[str]:
        """Undo the split of a heading such as "Time (s)" at a space."""
        if len(texts) <= self.row_length:
            return texts
        return re.sub(r"\n(?=[(\[])", " ", "\n".join(texts)).split("\n")

    def read_headings(self, header: HeadRow, body: list[HeadRow]) -> list[str]:
        headings = self.get_texts(header)
        if self.cells.delimiter == " " and len(headings := self.join_units(headings)) > self.row_length:
            raise self.cells.make_error(
                header.number,
                f"it has {len(headings)} words, but there are {self.row_length} columns. Put quotation marks "
                "around a heading that contains a space, or # before a title.",
            )
        full_rows = [row for row in body if len(row.kinds) == self.row_length]
        if len(headings) != self.row_length - 1 or not any(row.kinds[-1] for row in full_rows):
            return headings
        # R writes no heading above the row names. But an unquoted decimal comma also adds a cell to each row,
        # and a title may have one word fewer than there are columns.
        first_column = np.array([row.values[0] for row in full_rows])
        is_certain = (
            self.options.row_names
            or self.options.label_columns
            or not self.is_numeric[0]
            or np.array_equal(first_column, np.arange(1, len(full_rows) + 1))
            or (
                (self.cells.has_quotes or self.cells.delimiter in "\t;")
                and len(np.unique(first_column)) == len(first_column)
            )
        )
        if not is_certain:
            raise self.cells.make_error(
                full_rows[0].number,
                f"it has {self.row_length} cells, but there are {len(headings)} columns. "
                f"A cell that contains {self.cells.delimiter!r} needs quotation marks. If instead the first "
                "column names the rows and has no heading, say so with --row-names. Start a title with #.",
            )
        return ["", *headings]
