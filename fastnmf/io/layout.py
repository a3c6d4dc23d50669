"""The delimiter and the first data rows of a table, inferred from its head."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from .cells import CellBlock, Cells, normalize_cells
from .columns import TableSample
from .header import HeaderFinder, classify_rows
from .matrix import ReadOptions
from .numbers import Kind


@dataclass(frozen=True)
class Layout:
    first_row_number: int
    sample: TableSample
    notes: list[str]


def select_delimiter(samples: dict[str, CellBlock]) -> str:
    """Return the delimiter that splits the most numbers out of the sample."""
    rows = {delimiter: classify_rows(block) for delimiter, block in samples.items()}
    data_rows = {each: [r for r in rows[each] if len(r.kinds) > 1 and r.number_count] for each in rows}
    for delimiter in rows:  # it may split only a title or a heading, such as "Sample 1"
        if 2 * len(data_rows[delimiter]) < sum(row.number_count > 0 for row in rows[delimiter]):
            data_rows[delimiter] = []
    max_row_count = max(map(len, data_rows.values()))
    if not max_row_count:  # a single column
        return "\t"
    candidates = [delimiter for delimiter in rows if 2 * len(data_rows[delimiter]) > max_row_count]
    if "\t" in candidates:  # cells contain the other delimiters, but hardly ever a tab
        return "\t"

    def compute_score(delimiter: str) -> tuple[bool, int]:
        """A header of the same length outweighs the numbers, which may also be lists inside a cell."""
        first = data_rows[delimiter][0]
        above = [row for row in rows[delimiter] if row.number < first.number][-1:]
        has_header = delimiter != " " and any(len(row.kinds) == len(first.kinds) for row in above)
        glued_count = 0 if delimiter == ";" else int(samples[delimiter].texts.str.contains(r"\d;\d").sum())
        return has_header, sum(row.number_count for row in data_rows[delimiter]) - 2 * glued_count

    return max(candidates, key=compute_score)


def find_layout(cells: Cells, options: ReadOptions) -> Layout:
    """Find the header and the data rows. ``options.header`` settles what is ambiguous."""
    head_rows = classify_rows(cells.head)
    rows = [row for row in head_rows if not row.is_comment()]
    if not any(row.number_count for row in rows):  # every row name starts like a comment
        rows = [row for row in head_rows if not row.is_comment() or len(row.kinds) > 1]
        rows = [row for row in rows if not row.is_comment() or re.fullmatch(r"#\S+", row.first_text)]
    number_counts: Counter[int] = Counter()
    for row in rows:
        number_counts[len(row.kinds)] += row.number_count
    if not number_counts.total():
        raise ValueError(f"{cells.name} holds no numbers separated by commas, semicolons, tabs or spaces.")
    [(row_length, _)] = number_counts.most_common(1)
    kinds = np.array([row.kinds for row in rows if len(row.kinds) == row_length and row.number_count])
    numbers_per_column = (kinds == Kind.NUMBER.value).sum(axis=0, dtype=np.int32)
    is_numeric = numbers_per_column >= np.maximum((kinds == Kind.TEXT.value).sum(axis=0, dtype=np.int32), 1)
    finder = HeaderFinder(cells, options, is_numeric if is_numeric.any() else ~is_numeric)

    header, body = finder.split_header(rows, head_rows)
    if not body:
        raise ValueError(f"{cells.name} has no rows of numbers below its header.")
    headings = None if header is None else finder.read_headings(header, body)
    column_count = row_length if headings is None else len(headings)
    for row in body:
        if len(row.kinds) > column_count and row.kinds[column_count:].any():
            cells.check_row_length(cells.head.get_row(row.number - 1), column_count)
    # Footers, and rows that are cut short, say nothing about the columns.
    sampled = [row for row in body if row.number_count] or body
    values = np.full((len(sampled), column_count), np.nan)
    for target, row in zip(values, sampled, strict=True):
        target[: len(row.values)] = row.values[:column_count]
    row_indices = np.array([row.number - 1 for row in sampled])
    sample = TableSample(
        cells.name,
        headings,
        np.array([row.get_kinds(column_count) for row in sampled]),
        values,
        lambda column: normalize_cells(cells.head.get_column(column, row_indices)),
    )
    above = [row.number for row in [*rows, *filter(None, [header])] if row.number < body[0].number]
    return Layout(max(above, default=0) + 1, sample, finder.notes)
