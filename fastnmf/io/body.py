"""The data rows of a table, parsed block by block."""

from dataclasses import dataclass
from typing import NoReturn

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view

from .cells import CellBlock, Cells, Row, are_quotes_regular
from .columns import ColumnRoles
from .header import SPREADSHEET_ERROR_PATTERN
from .layout import Layout
from .numbers import NumberParser
from .text import COMMENT_PATTERN

_MAX_FRAME_COLUMNS = 500  # beyond this, a frame's cost for each column outweighs its single pass
_NUMBER_START = r"^\s*[+-]?[.,]?\d"
_PROSE = r"\pL\S*\s+\S|^\s*[\[<>*].*\pL|\pL:$|^\W{3,}$"  # several words, a marker such as [End], or a rule


@dataclass(frozen=True)
class TableBody:
    """Parsed rows, before their values are checked."""

    values: np.ndarray  # (n_rows, n_value_columns); NaN where missing
    labels: list[pl.Series]  # one for each label column
    row_numbers: np.ndarray

    def select_rows(self, rows: slice | np.ndarray) -> TableBody:
        return TableBody(self.values[rows], [label[rows] for label in self.labels], self.row_numbers[rows])


class BodyReader:
    def __init__(self, cells: Cells, layout: Layout, roles: ColumnRoles, parser: NumberParser) -> None:
        self.cells = cells
        self.layout = layout
        self.roles = roles
        self.parser = parser
        self.min_row_length = int(roles.value_columns[-1]) + 1
        # Rows of prose, by row number: whether each is too short. They are a footer unless data follows.
        self.prose_rows: dict[int, bool] = {}

    def read_body(self) -> tuple[TableBody, list[str]]:
        is_narrow = self.layout.sample.kinds.shape[1] <= _MAX_FRAME_COLUMNS
        blocks = [
            self.read_block(block) if isinstance(block, CellBlock) else self.read_frame(*block)
            for block in self.cells.read_blocks(self.parse_frame if is_narrow else None)
        ]
        body = blocks[0]
        if len(blocks) > 1:
            body = TableBody(
                np.concatenate([block.values for block in blocks]),
                [pl.concat(label) for label in zip(*(block.labels for block in blocks), strict=True)],
                np.concatenate([block.row_numbers for block in blocks]),
            )
        row_count = len(body.values)
        notes: list[str] = []
        while row_count and (number := int(body.row_numbers[row_count - 1])) in self.prose_rows:
            del self.prose_rows[number]
            notes.insert(0, f"Left out row {number}, which holds text below the numbers.")
            row_count -= 1
        for number, is_short in self.prose_rows.items():
            if is_short:
                raise self.cells.make_error(number, "the row holds text, in the middle of the numbers.")
        return body.select_rows(slice(row_count)), notes

    def parse_frame(self, text: str) -> pl.DataFrame | None:
        """Parse full rows of plain or missing numbers in one pass. Return None if there is another row."""
        delimiter, data = self.cells.delimiter, text.encode(errors="replace")
        has_decimal_comma = self.parser.decimal == ","
        if (
            (has_decimal_comma and "." in text)
            or ('"' in text and not are_quotes_regular(data, delimiter))
            or (delimiter == " " and "\t" in text)
        ):
            return None
        names = list(map(str, range(self.layout.sample.kinds.shape[1])))
        value_names = list(map(str, self.roles.value_columns))
        try:
            frame = pl.read_csv(
                f"{delimiter.join(names)}\n".encode() + data,
                separator=delimiter,
                schema=dict.fromkeys(names, pl.String) | dict.fromkeys(value_names, pl.Float64),
                null_values=dict.fromkeys(value_names, "NA") if "N" in text else None,
                decimal_comma=has_decimal_comma,
            )
        except pl.exceptions.PolarsError:
            return None
        first_cells = frame.to_series(0)
        if frame[value_names[-1]].has_nulls():  # as in a blank, short or prose row
            is_empty = frame[value_names[0]].is_null() & frame[value_names[-1]].is_null()
            if is_empty.any() or data.count(delimiter.encode()) != len(frame) * (len(names) - 1):
                return None
        if (
            (delimiter == " " and any(frame.null_count().row(0)))
            or any(
                frame.to_series(column).cast(pl.Float64, strict=False).count()
                for column in self.roles.text_columns
            )
            or (first_cells.dtype == pl.String and first_cells.str.contains(COMMENT_PATTERN).any())
        ):
            return None
        return frame

    def read_frame(self, frame: pl.DataFrame, first_number: int) -> TableBody:
        value_names = set(map(str, self.roles.value_columns))
        values = frame.drop(set(frame.columns) - value_names).to_numpy(order="c")
        labels = [frame.to_series(column) for column in self.roles.label_columns]
        return TableBody(values, labels, first_number + np.arange(len(frame)))

    def read_block(self, block: CellBlock) -> TableBody:
        columns, sample = self.roles.value_columns, self.layout.sample
        plain_values = self.parser.parse_plain(block)
        rows, is_prose = self.select_data_rows(block, plain_values)
        starts = block.starts[rows]
        span = self.min_row_length - columns[0]
        if is_prose.any() or not len(rows):  # a short last row would end past the block
            plain_values = np.pad(plain_values, (0, self.min_row_length))
        values = sliding_window_view(plain_values, span)[starts + columns[0]]
        if span > len(columns):
            values = values.take(columns - columns[0], axis=1)
        is_irregular = np.isnan(values)
        values[is_prose], is_irregular[is_prose] = np.nan, False
        if is_irregular.any():
            row_indices, column_indices = np.divmod(np.flatnonzero(is_irregular), len(columns))

            def locate(index: int) -> str:
                row_number = block.first_number + rows[row_indices[index]]
                return self.cells.format_location(row_number, sample.describe(columns[column_indices[index]]))

            def advise(index: int) -> str:
                if not sample.headings and block.first_number + row_indices[index] == 1:
                    return "If this row names the columns, say so with --header."
                if columns[column_indices[index]] == 0:
                    return "If this column names the rows, say so with --row-names."
                return "Correct it, or leave the column out with --exclude."

            texts = block.texts.gather(starts[row_indices] + columns[column_indices])
            values[is_irregular] = self.parser.parse(texts, locate, advise)
        for column in self.roles.text_columns:
            indices = np.minimum(starts + column, block.ends[rows])
            for row in rows[~np.isnan(plain_values[indices]) & ~is_prose][:1]:
                problem = (
                    f"{block.get_row(row).get_text(column)} is a number, but the other cells of this column "
                    "are text. If the column is not data, leave it out with --exclude."
                )
                raise self.cells.make_error(block.first_number + row, problem, sample.describe(column))
        labels = [block.get_column(column, rows) for column in self.roles.label_columns]
        return TableBody(values, labels, block.first_number + rows)

    def select_data_rows(self, block: CellBlock, plain_values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows that are neither blank nor comments, and a mask of the prose among them."""
        columns, sample = self.roles.value_columns, self.layout.sample
        starts, ends, column_count = block.starts, block.ends, sample.kinds.shape[1]
        is_short, is_long = ends - starts < self.min_row_length, ends - starts > column_count
        is_data = np.arange(len(starts)) + block.first_number >= self.layout.first_row_number
        is_regular = ~(is_short | is_long | np.isnan(plain_values[np.minimum(starts + columns[-1], ends)]))
        if not self.roles.has_text_names:
            is_regular &= ~np.isnan(plain_values[starts])
        is_prose = np.zeros(len(starts), bool)
        if len(rows := np.flatnonzero(is_data & ~is_regular)):

            def match_cells(column: int, pattern: str) -> np.ndarray:
                return block.get_column(column, rows).str.contains(pattern).fill_null(False).to_numpy()

            is_short, is_long = is_short[rows], is_long[rows]
            has_number = match_cells(columns[0], _NUMBER_START) | match_cells(columns[-1], _NUMBER_START)
            is_comment = match_cells(0, COMMENT_PATTERN) & ~match_cells(0, SPREADSHEET_ERROR_PATTERN)
            if self.roles.has_text_names:  # a full row is data, even if its name starts like a comment
                is_comment &= is_short | is_long | ~has_number
            is_data[rows[is_comment]] = False
            if (~is_comment & (is_short | is_long | ~has_number)).any():
                filled, starts, ends = block.filled_counts, starts[rows], ends[rows]
                filled_count = filled[ends] - filled[starts]
                is_data[rows[filled_count == 0]] = False
                is_prose[rows] = ~has_number & (is_short | (filled_count == 1)) & match_cells(0, _PROSE)
                is_long &= filled[ends] > filled[np.minimum(starts + column_count, ends)]
                for row in rows[is_data[rows] & ~is_prose[rows] & (is_short | is_long)][:1]:
                    self.reject_row_length(block.get_row(row))
                is_kept = is_prose[rows] & is_data[rows]
                numbers = block.first_number + rows[is_kept]
                self.prose_rows |= zip(numbers.tolist(), is_short[is_kept].tolist(), strict=True)
        return np.flatnonzero(is_data), is_prose[is_data]

    def reject_row_length(self, row: Row) -> NoReturn:
        """Missing values do not excuse a short row, since nothing shows which of its cells is absent."""
        columns, sample = self.roles.value_columns, self.layout.sample
        self.cells.check_row_length(row, sample.kinds.shape[1])
        absent = sample.describe(columns[np.searchsorted(columns, len(row.cells))])
        raise self.cells.make_error(row.number, "the row ends before this cell.", absent)
