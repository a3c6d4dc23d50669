"""The reader for each file suffix, and the options that apply to all of them."""

import os
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np

from .._errors import InvalidParameterError
from .matrix import Matrix, ReadOptions
from .text import COMPRESSION_MODULES

# The suffixes of each module in `readers`. A directory goes to `tenx`, and a recording to `spectrogram`.
_READER_SUFFIXES = {
    "delimited": (
        ".csv",
        ".tsv",
        ".tab",
        ".txt",
        ".dat",
        ".asc",
        ".dpt",
        ".prn",
        ".gct",
        ".counts",
        ".out",
        "",
    ),
    "matrix_market": (".mtx", ".mm"),
    "workbook": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
    "parquet": (".parquet", ".pq"),
    "arrays": (".npy", ".npz"),
    "h5ad": (".h5ad",),
}
_TEXT_READERS = ("delimited", "matrix_market")
_TABLE_READERS = ("delimited", "workbook", "parquet")


def read_matrix(
    path: str | os.PathLike[str],
    *,
    allow_missing: bool = False,
    clip_negative: bool = False,
    header: bool | None = None,
    row_names: bool | None = None,
    label_columns: int | None = None,
    exclude: Sequence[str] = (),
    encoding: str | None = None,
    sheet: str | None = None,
    layer: str | None = None,
    raw_rate: int | None = None,
) -> Matrix:
    """Read a matrix of shape (n_rows, n_columns), with the names that the file gives it.

    The suffix selects the format: delimited text, a workbook, Parquet, ``.npy`` (memory-mapped), ``.npz``,
    Matrix Market, ``.h5ad``, or audio, which gives its magnitude spectrogram. A directory is Cell Ranger's.

    Parameters
    ----------
    path : str or path-like
    allow_missing : bool
        Read a table's empty and ``NA`` cells as NaN. By default they are an error.
    clip_negative : bool
        Set negative values to 0. By default they are an error in a table.
    header, row_names : bool, optional
        Whether a table has column names, and row names in its first column. By default both are inferred,
        and an ambiguous table is an error.
    label_columns : int, optional
        The number of a table's first columns that are labels. It replaces the inference.
    exclude : sequence of str
        The names of columns to leave out. Columns without names are numbered from "1".
    encoding : str, optional
        The encoding of a text file. The default is UTF-8.
    sheet : str, optional
        The name of a workbook's sheet. It is required where several hold numbers.
    layer : str, optional
        The layer of an ``.h5ad`` file to read in place of ``X``, or "raw".
    raw_rate : int, optional
        The sample rate of headerless audio.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     _ = pathlib.Path(directory, "rain.csv").write_text("town;May;June\\nBonn;61,5;80\\n")
    ...     matrix = read_matrix(pathlib.Path(directory, "rain.csv"))
    >>> matrix.row_names, matrix.column_names, matrix.values.tolist()
    (['Bonn'], ['May', 'June'], [[61.5, 80.0]])
    """
    path = Path(path)
    exclude = [exclude] if isinstance(exclude, str) else list(exclude)
    options = ReadOptions(
        allow_missing,
        clip_negative,
        header,
        row_names,
        label_columns,
        exclude,
        encoding,
        sheet,
        layer,
        raw_rate,
    )
    reader = select_reader(path, raw_rate)
    for name, readers in [("sheet", ["workbook"]), ("layer", ["h5ad"]), ("label_columns", _TABLE_READERS)]:
        if getattr(options, name) is not None and reader not in readers:
            raise InvalidParameterError(f"{{parameter}} does not apply to the format of {path}.", name)
    matrix = import_module(f".readers.{reader}", __package__).read_file(path, options)
    if exclude and reader not in _TABLE_READERS:  # those exclude columns before they infer the layout
        from .columns import find_named_columns

        is_excluded = find_named_columns(str(path), matrix.column_names, matrix.values.shape[1], exclude)
        matrix = matrix.select_columns(np.flatnonzero(~is_excluded))
    return _clip_negative_values(matrix) if clip_negative else matrix


def select_reader(path: Path, raw_rate: int | None = None) -> str:
    """Return the name of the module in `readers` for ``path``."""
    if path.is_dir():
        return "tenx"
    is_compressed = path.suffix.lower() in COMPRESSION_MODULES
    suffix = (path.with_suffix("") if is_compressed else path).suffix.lower()
    for reader, suffixes in _READER_SUFFIXES.items():
        if suffix in suffixes:
            if is_compressed and reader not in _TEXT_READERS:
                raise ValueError(f"{path} must be decompressed first. Only text is read compressed.")
            return reader
    from .._audio.decoding import AUDIO_SUFFIXES, HEADERLESS_SUFFIXES

    if raw_rate is None and (is_compressed or suffix not in (*AUDIO_SUFFIXES, *HEADERLESS_SUFFIXES)):
        known = ", ".join(suffixes[0] for suffixes in _READER_SUFFIXES.values())
        raise ValueError(f"{path} has no known suffix, such as {known} or .wav. Name delimited text .txt.")
    return "spectrogram"


def _clip_negative_values(matrix: Matrix) -> Matrix:
    is_sparse = hasattr(matrix.values, "tocsr")
    values = matrix.values.tocsr() if is_sparse else matrix.values
    entries = values.data if is_sparse else values
    is_negative = (entries < 0) & (entries > -np.inf)
    if not (count := np.count_nonzero(is_negative)):
        return matrix
    note = f"Set {count} negative values to 0. The lowest was {entries[is_negative].min():.6g}."
    clipped = np.where(is_negative, 0, entries)
    if is_sparse:
        clipped = type(values)((clipped, values.indices, values.indptr), shape=values.shape)
    return replace(matrix, values=clipped).add_note(note)
