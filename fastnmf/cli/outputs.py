"""Checks on a command's output paths, made before its long work, and output that commands share."""

import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from ..io import Matrix
from ..io.output import write_table


def check_outputs(outputs: Iterable[Path], *, inputs: Iterable[str | os.PathLike[str]]) -> None:
    """Reject an output that is an input under any name, or that cannot be written."""
    sources = [source for source in inputs if os.path.exists(source)]
    for output in outputs:
        if output.is_dir():
            raise ValueError(f"{output} is a directory, where a file is to be written.")
        # Resolved first, since new/../input.csv exists only once its directory has been created.
        target = Path(os.path.realpath(output))
        if target.exists() and any(map(target.samefile, sources)):
            raise ValueError(f"{output} is an input, and would be overwritten. Choose another --out.")
        if output.exists() and not output.is_file():
            continue  # a pipe or a device
        directory = next(parent for parent in target.parents if parent.exists())
        if not directory.is_dir():
            raise ValueError(f"Cannot write {output}: {directory} is not a directory.")
        if not os.access(directory, os.W_OK):
            raise ValueError(f"Cannot write {output}: {directory} is not writable.")


def name_components(count: int) -> list[str]:
    return [f"nmf{index}" for index in range(count)]


def write_activations(path: Path, W: np.ndarray, matrix: Matrix) -> None:
    """Write W, with the row names of ``matrix``."""
    write_table(
        path,
        W,
        row_names=matrix.row_names,
        column_names=name_components(W.shape[1]),
        row_heading=matrix.row_heading or "row",
    )
