"""Delimited text, which includes GCT, GEO series matrices and the output of read counters."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ..cells import CellBlock, Cells, read_cells
from ..layout import select_delimiter
from ..matrix import Matrix, ReadOptions
from ..table import read_table

_DELIMITERS = "\t;, "  # in order of preference: commas also occur inside numbers, and semicolons inside names


def read_file(path: Path, options: ReadOptions) -> Matrix:
    cells = read_cells(path, options.encoding, _DELIMITERS, select_delimiter)
    if (cells.head.texts[0] or "").strip() in ("#1.2", "#1.3"):
        return _read_gct(cells, options)
    return read_table(cells, options)


def _read_gct(cells: Cells, options: ReadOptions) -> Matrix:
    """Line 2 counts the rows and columns, and in version 1.3 the annotation columns and annotation rows."""
    head = cells.head
    rows = np.flatnonzero(head.filled_counts[head.ends] > head.filled_counts[head.starts])
    sizes = " ".join(head.get_row(rows[1]).cells).split() if len(rows) > 3 else []
    if len(sizes) not in (2, 4) or not all(size.isdecimal() and len(size) < 19 for size in sizes):
        raise cells.make_error(2, "a GCT file gives its numbers of rows and columns here, and then its data.")
    row_count, _, annotation_columns, annotation_rows = [*map(int, sizes), 1, 0][:4]
    is_skipped = np.zeros(len(head.texts), bool)
    for row in [*rows[:2], *rows[3 : 3 + annotation_rows]]:
        is_skipped[head.starts[row] : head.ends[row]] = True
    if options.label_columns is None:
        options = replace(options, label_columns=1 + annotation_columns)
    cells = replace(cells, head=CellBlock(head.texts.filter(~is_skipped)))
    matrix = read_table(cells, replace(options, header=True))
    if len(matrix.values) < row_count and not any("row" in note.split("'")[0] for note in matrix.notes):
        raise ValueError(
            f"{cells.name} is truncated: it declares {row_count} rows, but has {len(matrix.values)}."
        )
    return matrix
