"""Excel and OpenDocument workbooks."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from ..._errors import IncompatibleInputError
from ..cells import ROW_END, CellBlock, Cells
from ..matrix import Matrix, ReadOptions
from ..numbers import Kind, classify_cells
from ..table import read_table
from .errors import report_corruption

_HEAD_ROWS = 300


def read_file(path: Path, options: ReadOptions) -> Matrix:
    with report_corruption(path, "a workbook"), CalamineWorkbook.from_path(path) as workbook:
        worksheets = [each for each in workbook.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
        if options.sheet is None:
            names = [each.name for each in worksheets if each.visible == SheetVisibleEnum.Visible]
        else:
            names = [each.name for each in worksheets if each.name.casefold() == options.sheet.casefold()]
        # A sheet without numbers is a legend, or empty.
        numeric_names, rows = [], []
        for name in names:
            sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
            head = _make_block(sheet.to_python(nrows=_HEAD_ROWS), 1)
            if np.count_nonzero(classify_cells(head)[0] == Kind.NUMBER) > 1:
                numeric_names.append(name)
                rows = sheet.to_python(skip_empty_area=False) if len(numeric_names) == 1 else []
            if len(numeric_names) > 1:
                break
    if len(numeric_names) != 1:
        problem = "has several sheets with numbers" if numeric_names else "has no sheet with numbers"
        if options.sheet is not None:
            problem = f"has no {'numbers in ' if names else ''}sheet {options.sheet!r}"
        choices = ", ".join(repr(each.name) for each in worksheets)
        raise IncompatibleInputError(f"{path} {problem}. Choose with {{parameter}} among {choices}.", "sheet")
    # A numeric cell 1.234 is never 1234. Numbers that are stored as text may have decimal commas.
    has_fractions = any(type(cell) is float and not cell.is_integer() for row in rows for cell in row)
    cells = Cells(
        f"{path}, sheet {numeric_names[0]!r}",
        _make_block(rows[:_HEAD_ROWS], 1),
        [_make_block(rows[_HEAD_ROWS:], _HEAD_ROWS + 1)] if len(rows) > _HEAD_ROWS else [],
        decimal_separators="." if has_fractions else ".,",
    )
    matrix = read_table(cells, options)
    if len(names) > 1:
        return matrix.add_note(f"Read sheet {numeric_names[0]!r}, the only one with numbers.")
    return matrix


def _make_block(rows: list[list[Any]], first_number: int) -> CellBlock:
    texts = [
        repr(cell).removesuffix(".0") if type(cell) is float else str(cell)
        for row in rows
        for cell in (*row, ROW_END)
    ]
    return CellBlock(pl.Series(texts, dtype=pl.String), first_number)
