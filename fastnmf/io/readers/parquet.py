"""Parquet tables."""

import json
from pathlib import Path

import numpy as np
import polars as pl

from ..body import TableBody
from ..cells import normalize_cells
from ..columns import TableSample, assign_column_roles
from ..matrix import Matrix, ReadOptions
from ..numbers import Kind
from ..table import build_matrix
from .errors import report_corruption

_SAMPLE_ROWS = 300


def read_file(path: Path, options: ReadOptions) -> Matrix:
    with report_corruption(path, "Parquet"), path.open("rb") as file:
        metadata = json.loads(pl.read_parquet_metadata(file).get("pandas", "{}"))
        file.seek(0)
        frame = pl.read_parquet(file)
        # pandas stores its index after the other columns.
        index_names = [name for name in metadata.get("index_columns", []) if name in frame.columns]
        frame = frame.select(
            pl.selectors.by_name(index_names).cast(pl.String), ~pl.selectors.by_name(index_names)
        )
    if frame.is_empty():
        raise ValueError(f"{path} is empty.")
    is_numeric = np.array([dtype.is_numeric() or dtype == pl.Boolean for dtype in frame.dtypes])

    def get_texts(column: int) -> pl.Series:
        series = frame.to_series(column)
        if series.dtype.is_nested() or series.dtype in (pl.Binary, pl.Duration):
            return pl.Series(list(map(str, series)))
        return series.cast(pl.String)

    values = np.full((min(len(frame), _SAMPLE_ROWS), frame.width), np.nan)
    values[:, is_numeric] = frame[:_SAMPLE_ROWS, np.flatnonzero(is_numeric)].cast(pl.Float64).to_numpy()
    kinds = np.where(is_numeric, np.where(np.isnan(values), Kind.MISSING, Kind.NUMBER), Kind.TEXT)
    headings = [
        "" if name.startswith("__index_level_") else name
        for name in normalize_cells(pl.Series(frame.columns))
    ]
    sample = TableSample(
        str(path), headings, kinds, values, lambda column: normalize_cells(get_texts(column)[:_SAMPLE_ROWS])
    )
    roles = assign_column_roles(sample, options)
    numbers = frame[:, roles.value_columns]
    dtype = pl.Float32 if set(numbers.dtypes) == {pl.Float32} else pl.Float64
    body = TableBody(
        numbers.cast(dtype).to_numpy(order="c", writable=True),
        [get_texts(column) for column in roles.label_columns],
        np.arange(1, len(frame) + 1),
    )
    return build_matrix(body, sample, roles, options, [])
