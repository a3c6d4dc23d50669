"""Matrix Market files.

polars parses the entries. SciPy's reader ignores whatever follows a number's valid prefix, so it reads 1e+05
in an integer file as 1, and some line ends crash it.
"""

import re
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse

from ..matrix import Matrix, ReadOptions
from ..text import read_text_blocks

_PREAMBLE = re.compile(
    r"\s*%%?MatrixMarket +matrix +(coordinate|array) +(real|double|(?:unsigned-)?integer|pattern) +"
    r"(general|symmetric|skew-symmetric|hermitian) *\n(?:\s*+%.*\n)*+"
    r"\s*(\d{1,15}) +(\d{1,15})(?: +(\d{1,15}))? *\n",
    re.IGNORECASE | re.ASCII,
)


def read_file(path: Path, options: ReadOptions) -> Matrix:
    return Matrix(read_values(path, options.encoding))


def read_values(path: Path, encoding: str | None) -> Any:
    """Return a `coo_array` for the coordinate format, and an ndarray for the array format."""
    blocks = (block.replace("\t", " ") for block in read_text_blocks(path, encoding))
    head = next(blocks, "")
    preamble = _PREAMBLE.match(head)
    if preamble is None or (preamble[1].lower() == "coordinate") != (preamble[6] is not None):
        raise ValueError(f"{path} does not start with the banner and size of a real Matrix Market matrix.")
    storage, field, symmetry = (word.lower() for word in preamble.groups()[:3])
    shape = int(preamble[4]), int(preamble[5])
    is_sparse, sign = storage == "coordinate", -1 if symmetry == "skew-symmetric" else 1
    if symmetry != "general" and shape[0] != shape[1]:
        raise ValueError(f"{path} is declared {symmetry}, but its shape is {shape}.")
    names = (["row", "column"] if is_sparse else []) + ([] if is_sparse and field == "pattern" else ["value"])
    index_dtype = np.int32 if max(shape) < 2**31 else np.int64
    parts: dict[str, list[np.ndarray]] = {name: [] for name in names}
    for block in chain([head[preamble.end() :]], blocks):
        for (name, arrays), numbers in zip(parts.items(), _parse_entries(path, block, names), strict=True):
            if name != "value":
                size = shape[name == "column"]
                for number in numbers[~((numbers >= 1) & (numbers <= size) & (numbers == np.floor(numbers)))][
                    :1
                ]:
                    raise ValueError(
                        f"{path}: the {name} index {number:.15g} is not an integer from 1 to {size}."
                    )
                numbers = numbers.astype(index_dtype) - 1
            arrays.append(numbers)
    entries = {name: np.concatenate(parts.pop(name)) for name in names}
    expected_count = shape[0] * shape[1] if symmetry == "general" else shape[0] * (shape[0] + sign) // 2
    expected_count = int(preamble[6]) if is_sparse else expected_count
    if (entry_count := len(entries[names[0]])) != expected_count:
        raise ValueError(f"{path} declares {expected_count} entries, but has {entry_count}.")
    values = entries["value"] if "value" in entries else np.ones(entry_count)
    if is_sparse:
        rows, columns = entries["row"], entries["column"]
    elif symmetry == "general":
        return np.ascontiguousarray(values.reshape(shape, order="F"))
    else:
        columns, rows = np.triu_indices(shape[0], k=int(sign < 0))  # the lower triangle, by columns
    if symmetry != "general":
        is_mirrored = rows != columns
        rows, columns = np.append(rows, columns[is_mirrored]), np.append(columns, rows[is_mirrored])
        values = np.append(values, sign * values[is_mirrored])
    matrix = scipy.sparse.coo_array((values, (rows, columns)), shape=shape)
    return matrix if is_sparse else matrix.toarray()


def _parse_entries(path: Path, text: str, names: list[str]) -> list[np.ndarray]:
    """Return one array for each of ``names``, the numbers on a line."""
    data = text.encode(errors="replace")
    is_space = np.frombuffer(data, np.uint8) <= ord(" ")
    if "%" in text or is_space[:1].any() or (is_space[1:] & is_space[:-1]).any():
        lines = pl.Series([text]).str.split("\n").explode().str.replace_all(" +", " ").str.strip_chars()
        data = lines.filter((lines != "") & ~lines.str.starts_with("%")).str.join("\n").item().encode()
    if "," in text and (match := re.search(r"(?<!\S)[1-9]\d{0,2},\d{3}(?!\S)", text)):
        raise ValueError(
            f"{path}: the comma in {match[0]} may separate decimals or thousands. Write a decimal point."
        )
    if not data:
        return [np.empty(0) for _ in names]
    try:
        # The header keeps polars from taking the first bytes for a compression format's signature.
        frame = pl.read_csv(
            " ".join(names).encode() + b"\n" + (data.replace(b",", b".") if "," in text else data),
            separator=" ",
            quote_char=None,
            schema=dict.fromkeys(names, pl.Float64),
        )
    except pl.exceptions.PolarsError as error:
        reason = str(error).partition("\n")[0]
        raise ValueError(f"{path} has an entry that is not '{' '.join(names)}': {reason}") from None
    if any(frame.null_count().row(0)):
        raise ValueError(f"{path} has an entry with fewer numbers than '{' '.join(names)}'.")
    return [column.to_numpy() for column in frame]
