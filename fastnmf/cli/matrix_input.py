"""The input of `factorize` and `transform`: its arguments, and reading it."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ..io import Matrix, read_matrix
from ..io.registry import select_reader
from .arguments import add_encoding_option, add_raw_rate_option, make_integer_parser
from .console import format_error


def add_matrix_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "file",
        type=Path,
        metavar="FILE",
        help="a table (text, Excel, Parquet), .npy, .npz, .mtx, .h5ad, a 10x directory, or audio",
    )
    group = parser.add_argument_group("input")
    add = group.add_argument
    add("--transpose", action="store_true", help="exchange the file's rows and columns")
    add(
        "--missing",
        choices=["ignore", "unstored"],
        help="ignore: exclude empty, NA and NaN cells from the loss; unstored: also what a sparse file omits",
    )
    add("--clip-negative", action="store_true", help="set negative values, such as baseline noise, to 0")
    add("--header", action=BooleanOptionalAction, help="whether a table has column names")
    add("--row-names", action=BooleanOptionalAction, help="whether its first column names the rows")
    add(
        "--label-columns",
        type=make_integer_parser(0),
        metavar="N",
        help="how many of its first columns are labels",
    )
    add("--exclude", nargs="+", action="extend", default=[], metavar="NAME", help="columns to leave out")
    add("--sheet", metavar="NAME", help="the sheet of a workbook")
    add("--layer", metavar="NAME", help="the layer of an .h5ad file, or raw (default: X)")
    add_encoding_option(group)
    add_raw_rate_option(group)


def list_input_files(path: Path) -> list[Path]:
    return list(path.iterdir()) if path.is_dir() else [path]


def load_matrix(arguments: Namespace) -> Matrix:
    """Read the matrix, and print its size and what was left out."""
    names = ["clip_negative", "header", "row_names", "label_columns", "exclude", "encoding", "sheet", "layer"]
    matrix = read_matrix(
        arguments.file,
        allow_missing=arguments.missing is not None,
        raw_rate=arguments.raw_rate,
        **{name: getattr(arguments, name) for name in names},
    )
    if arguments.transpose:
        matrix = matrix.transpose()

    def describe_axis(count: int, kind: str, names: Sequence[str] | None) -> str:
        return f"{count} {kind}" + (f" ({names[0]!r} to {names[-1]!r})" if names else "")

    rows = describe_axis(matrix.values.shape[0], "rows", matrix.row_names)
    columns = describe_axis(matrix.values.shape[1], "columns", matrix.column_names)
    print(f"Read {rows} by {columns}.", *matrix.notes, sep="\n", flush=True)
    return matrix


@contextmanager
def name_input_in_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}: {format_error(error)}") from error


def handle_silence(
    arguments: Namespace, X: Any, beta_loss: str | float
) -> tuple[Any, Callable[[np.ndarray], np.ndarray]]:
    """Remove the zeros from a recording's spectrogram ``X``, if ``beta_loss`` is infinite there.

    Silent rows would spend a component on a constant, so they are left out. Other zeros become the smallest
    positive magnitude. Returns X, and a function that gives W zeros for the silent rows.
    """
    is_infinite = beta_loss == "itakura-saito" or (not isinstance(beta_loss, str) and beta_loss <= 0)
    if not is_infinite or select_reader(arguments.file, arguments.raw_rate) != "spectrogram" or X.all():
        return X, lambda W: W
    if not X.any():
        raise ValueError(f"{arguments.file} is silent: all of its samples are 0.")
    is_fitted = X.any(axis=1)
    if not is_fitted.all():
        print(f"Left out {np.count_nonzero(~is_fitted)} rows of digital silence. Their activations are 0.")
    floor = max(X[X > 0].min(), X.max() * np.finfo(np.float32).eps)

    def restore_rows(W: np.ndarray) -> np.ndarray:
        restored = np.zeros((len(X), W.shape[1]), W.dtype)
        restored[is_fitted] = W
        return restored

    return np.where(X[is_fitted] > 0, X[is_fitted], floor), restore_rows
