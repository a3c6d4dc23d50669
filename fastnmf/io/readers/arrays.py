"""NumPy's .npy and .npz files, and SciPy's sparse .npz files."""

from pathlib import Path
from typing import Any

import numpy as np

from ..matrix import Matrix, ReadOptions
from .errors import report_corruption


def read_file(path: Path, options: ReadOptions) -> Matrix:
    with report_corruption(path, "a matrix"):
        values = (
            np.lib.format.open_memmap(path, mode="r") if path.suffix.lower() == ".npy" else _read_npz(path)
        )
    if values.ndim != 2 or values.dtype.kind not in "biuf":
        raise ValueError(
            f"{path} holds {values.dtype} of shape {values.shape}, not a matrix of real numbers."
        )
    return Matrix(values)


def _read_npz(path: Path) -> Any:
    import scipy.sparse

    with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
        if "format" in archive:
            values = scipy.sparse.load_npz(path)
            if hasattr(values, "check_format"):
                values.check_format()  # SciPy's own routines do not check indices
            return values
        if len(archive) != 1:
            raise ValueError(f"it holds {len(archive)} arrays ({', '.join(archive)}), where one is needed")
        return np.asarray(archive[archive.files[0]])
