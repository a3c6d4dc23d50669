"""Atomic file output, and CSV that a spreadsheet does not evaluate."""

import csv
import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import IO, Any

import numpy as np

_FORMULA_PREFIX = r"[\s\"]{0,64}[=+\-@\uff1d\uff0b\uff0d\uff20]"  # also the full-width forms
# A spreadsheet that splits at semicolons or tabs starts new cells inside ours.
_FORMULA_START = re.compile(rf"(?:^|(?<=[;\t\r\n]))(?={_FORMULA_PREFIX})")
_SIGNED_NUMBER = re.compile(r"[+-]\d+(\.\d+)?")

# The temporary file of each target, inside `atomic_outputs`.
_staged_files: ContextVar[dict[Path, Path] | None] = ContextVar("staged_files", default=None)


@contextmanager
def atomic_outputs() -> Iterator[None]:
    """Stage each `atomic_write` and `atomic_path` in the block, then replace all of their targets or none."""
    if _staged_files.get() is not None:  # the outermost block commits
        yield
        return
    staged: dict[Path, Path] = {}
    try:
        with _staged_files.set(staged):
            yield
        _replace_targets(staged)
    finally:
        for temporary in staged.values():
            temporary.unlink(missing_ok=True)


def _replace_targets(staged: dict[Path, Path]) -> None:
    """Move all old files aside before any new one appears, so that even SIGKILL cannot mix two runs."""
    backups = {target: _make_temporary_path(target) for target in staged if len(staged) > 1}
    try:
        for target, backup in backups.items():
            if target.exists():
                target.replace(backup)
        for target, temporary in staged.items():
            temporary.replace(target)
    except BaseException:
        for target, backup in backups.items():
            if backup.exists():
                backup.replace(target)
            elif not staged[target].exists():
                target.unlink(missing_ok=True)
        raise
    for backup in backups.values():
        backup.unlink(missing_ok=True)


def _make_temporary_path(target: Path) -> Path:
    return target.with_name(f".{secrets.token_hex(8)}.partial")


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path that replaces ``path`` if the block succeeds."""
    if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device must not be replaced
        yield Path(path)
        return
    target = Path(path).resolve()
    temporary = _make_temporary_path(target)
    with atomic_outputs():
        staged = _staged_files.get()
        assert staged is not None
        try:
            with temporary.open("wb") as file:
                if target.exists():
                    temporary.chmod(0o600)  # private until it gets the target's mode, which may be read-only
                yield temporary
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, temporary)
            if target in staged:
                staged[target].unlink()
            staged[target] = temporary
        except BaseException as error:
            temporary.unlink(missing_ok=True)
            if isinstance(error, OSError) and error.errno and error.filename in (None, str(temporary)):
                error.filename = os.fspath(path)
            raise


@contextmanager
def atomic_write(path: str | os.PathLike[str], *, text: bool = False) -> Iterator[IO[Any]]:
    """Open a file that replaces ``path`` only once it has been written in full."""
    options: dict[str, Any] = {"mode": "wb"}
    if text:
        options = {"mode": "w", "encoding": "utf-8", "errors": "backslashreplace", "newline": ""}
    with atomic_path(path) as temporary, open(temporary, **options) as file:
        yield file


def write_table(
    path: str | os.PathLike[str],
    values: np.ndarray,
    *,
    row_names: Sequence[str] | None,
    column_names: Sequence[str] | None,
    row_heading: str,
) -> None:
    """Atomically write ``values``, of shape (n_rows, n_columns), as CSV. Absent names are indices from 0."""
    import polars as pl

    def make_labels(names: Sequence[str] | None, count: int) -> pl.Series:
        if names is None:
            return pl.int_range(count, eager=True)
        labels = pl.Series(names, dtype=pl.String)
        indices = labels.str.contains(rf"(?:^|[;\t\r\n]){_FORMULA_PREFIX}").arg_true()
        return labels.scatter(indices, [escape_formula(name) for name in labels.gather(indices)])

    def format_row(label: pl.Series, cells: pl.Series) -> bytes:
        texts = (
            part.to_frame().write_csv(include_header=False, line_terminator=",") for part in (label, cells)
        )
        return f"{''.join(texts)[:-1]}\n".encode()

    row_count, column_count = values.shape
    row_labels = make_labels(row_names, row_count)
    with atomic_write(path) as file:
        file.write(format_row(make_labels([row_heading], 1), make_labels(column_names, column_count)))
        if column_count > row_count:  # polars has a fixed cost for each column, so a row is written as one
            for index, row in enumerate(values):
                file.write(format_row(row_labels[index : index + 1], pl.Series(row)))
        else:
            frame = pl.from_numpy(values, orient="row").insert_column(0, row_labels.alias("label"))
            frame.write_csv(file, include_header=False)


def write_csv(file: IO[str], rows: Iterable[Sequence[Any]]) -> None:
    """Write rows of mixed types as CSV. `write_table` is much faster for a matrix."""
    writer = csv.writer(file, lineterminator="\n")
    # The csv module quotes a carriage return only where it is part of the line terminator.
    quoting_writer = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    for row in rows:
        cells = [escape_formula(cell) if isinstance(cell, str) else cell for cell in row]
        has_return = any("\r" in cell for cell in cells if isinstance(cell, str))
        (quoting_writer if has_return else writer).writerow(cells)


def escape_formula(cell: str) -> str:
    """Put an apostrophe before any text in ``cell`` that a spreadsheet would evaluate."""
    return cell if _SIGNED_NUMBER.fullmatch(cell) else _FORMULA_START.sub("'", cell)
