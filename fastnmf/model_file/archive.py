"""The container: an `.npz` archive of named arrays, one of which holds a JSON description."""

import json
import math
import os
import zipfile
from collections.abc import Mapping
from typing import IO, Any

import numpy as np

from ..io.output import atomic_write

MAX_UNCOMPRESSED_BYTES = 2 * 2**30
_MAX_DESCRIPTION_BYTES = 128 * 2**20  # parsed JSON needs many times the memory of its text
_MAX_ARRAY_HEADER_BYTES = 1024
_DESCRIPTION_NAME = "description"


class UnsupportedModelError(ValueError):
    """The file may be valid, but exceeds a limit of this release."""


def write_archive(path: str | os.PathLike[str], description: Any, arrays: Mapping[str, np.ndarray]) -> None:
    """Write `description` and `arrays` to `path` atomically, if `read_archive` would accept their sizes."""
    members: dict[str, Any] = dict(arrays)
    members[_DESCRIPTION_NAME] = np.array(json.dumps(description, allow_nan=False).encode())
    _check_sizes({name: array.nbytes + _MAX_ARRAY_HEADER_BYTES for name, array in members.items()}, path)
    with atomic_write(path) as file:
        np.savez(file, allow_pickle=False, **members)


def read_archive(file: IO[bytes], path: object) -> tuple[Any, dict[str, np.ndarray]]:
    """Return the description and the arrays in `file`. Sizes are checked before anything is decompressed."""
    with zipfile.ZipFile(file) as archive:
        members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
        _check_sizes({name: member.file_size for name, member in members.items()}, path)
        description = json.loads(_read_array(archive, members.pop(_DESCRIPTION_NAME)).item())
        return description, {name: _read_array(archive, member) for name, member in members.items()}


def _check_sizes(byte_counts: Mapping[str, int], path: object) -> None:
    for subject, byte_count, limit in [
        ("model", sum(byte_counts.values()), MAX_UNCOMPRESSED_BYTES),
        ("model's description", byte_counts.get(_DESCRIPTION_NAME, 0), _MAX_DESCRIPTION_BYTES),
    ]:
        if byte_count > limit:
            raise UnsupportedModelError(
                f"{path}: the {subject} has {byte_count:,} bytes uncompressed, and the limit is {limit:,}."
            )


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray:
    # zipfile decompresses the other methods without a bound, whatever size the archive declares.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{member.filename} uses a compression method that .npz files do not")
    with archive.open(member) as file:
        # NumPy allocates the size that the header declares before it reads any data.
        np.lib.format.read_magic(file)
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
        if not dtype.itemsize or file.tell() + math.prod(shape) * dtype.itemsize != member.file_size:
            raise ValueError(f"{member.filename} does not contain the array that its header describes")
        file.seek(0)
        return np.lib.format.read_array(file, allow_pickle=False)
