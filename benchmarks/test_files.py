"""Reading and writing matrices beside the fastest library for each shape, and the command's start-up."""

import subprocess
import sys

import numpy as np
import polars as pl
import pytest
import scipy.io
import scipy.sparse
from numpy.testing import assert_array_equal

from fastnmf.io import read_matrix
from fastnmf.io.output import write_table

SHAPES = {
    "tall": (200_000, 10),
    "one empty cell": (20_000, 200),
    "decimal commas": (10_000, 200),
    "wide": (100, 20_000),
    "very wide": (5, 1_000_000),
}


def make_table(shape):
    X = np.random.default_rng(0).gamma(1.0, size=shape).round(5)
    return X, [f"r{index}" for index in range(shape[0])], [f"c{index}" for index in range(shape[1])]


def read_with_baseline(path, table):
    """Return the values and names. NumPy is faster than polars on a wide table."""
    if "wide" in table:
        with path.open() as file:
            column_names = file.readline().split(",")
            return np.loadtxt(file, delimiter=",", converters={0: len})[:, 1:], column_names
    frame = pl.read_csv(path, **({"separator": ";", "decimal_comma": True} if "commas" in table else {}))
    return frame.drop("id").to_numpy(order="c"), frame["id"].to_list()


@pytest.mark.parametrize("library", ["fastnmf", "baseline"])
@pytest.mark.parametrize("table", SHAPES)
def test_read_table(benchmark, tmp_path, table, library):
    X, row_names, column_names = make_table(SHAPES[table])
    if table == "one empty cell":
        X[len(X) // 2, 3] = np.nan
    path = tmp_path / "table.csv"
    write_table(path, X, row_names=row_names, column_names=column_names, row_heading="id")
    text = path.read_text().replace("NaN", "")
    path.write_text(text.replace(",", ";").replace(".", ",") if "commas" in table else text)
    readers = {
        "fastnmf": lambda: read_matrix(path, allow_missing=True).values,
        "baseline": lambda: read_with_baseline(path, table)[0],
    }
    benchmark.group = f"read a table: {table}"
    assert_array_equal(benchmark(readers[library]), X)


@pytest.mark.parametrize("library", ["fastnmf", "polars"])
def test_write_table(benchmark, tmp_path, library):
    X, row_names, column_names = make_table(SHAPES["tall"])
    path = tmp_path / "W.csv"
    writers = {
        "fastnmf": lambda: write_table(
            path, X, row_names=row_names, column_names=column_names, row_heading="id"
        ),
        "polars": lambda: (
            pl.DataFrame(X, column_names).insert_column(0, pl.Series("id", row_names)).write_csv(path)
        ),
    }
    benchmark.group = "write W"
    benchmark(writers[library])
    assert_array_equal(read_matrix(path).values, X)


@pytest.mark.parametrize("library", ["fastnmf", "scipy"])
def test_read_matrix_market(benchmark, tmp_path, library):
    X = (99 * scipy.sparse.random_array((20_000, 5000), density=0.03, rng=0)).astype(int)
    path = tmp_path / "matrix.mtx"
    scipy.io.mmwrite(path, X)
    readers = {
        "fastnmf": lambda: read_matrix(path).values,
        "scipy": lambda: scipy.io.mmread(path, spmatrix=False),
    }
    benchmark.group = "read Matrix Market"
    assert (benchmark(readers[library]) != X).nnz == 0


def test_help(benchmark):
    benchmark.group = "fastnmf --help"
    process = benchmark(subprocess.run, [sys.executable, "-m", "fastnmf", "--help"], capture_output=True)
    assert b"factorize" in process.stdout
