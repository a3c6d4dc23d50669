"""Cell Ranger's directories: a Matrix Market file of features by cells, and the lists of both."""

import re
from collections import Counter
from pathlib import Path

import numpy as np

from ..cells import Row, read_cells
from ..matrix import Matrix, ReadOptions
from ..text import COMPRESSION_MODULES
from .matrix_market import read_values

_GENE_EXPRESSION = "gene expression"


def read_file(path: Path, options: ReadOptions) -> Matrix:
    matrix_path = _find_member(path, "matrix.mtx", r"matrix\.mtx")
    features_path = _find_member(path, "features.tsv", r"(features|genes)\.tsv")
    barcodes_path = _find_member(path, "barcodes.tsv", r"barcodes\.tsv")
    values = read_values(matrix_path, options.encoding)
    features = _read_list(features_path, values.shape[0], options)
    barcodes = _read_list(barcodes_path, values.shape[1], options)
    symbols = [row.get_text(1) or row.get_text(0) for row in features]
    counts = Counter(symbols)
    names = [
        f"{symbol} {row.get_text(0)}" if counts[symbol] > 1 else symbol
        for symbol, row in zip(symbols, features, strict=True)
    ]
    values = values.T.tocsr() if hasattr(values, "tocsr") else values.T
    matrix = Matrix(values, [row.get_text(0) for row in barcodes], names, "barcode")
    # Antibody, guide and peak counts have other scales, and would dominate a factorization of the genes.
    is_gene = np.array([row.get_text(2).casefold() == _GENE_EXPRESSION for row in features])
    if is_gene.any() and not is_gene.all():
        note = f"Left out {(~is_gene).sum()} features whose type is not 'Gene Expression'."
        return matrix.select_columns(np.flatnonzero(is_gene)).add_note(note)
    return matrix


def _find_member(directory: Path, name: str, pattern: str) -> Path:
    """Return the file that ends in ``pattern``. Public archives put a sample's name before it."""
    suffixes = "|".join(map(re.escape, COMPRESSION_MODULES))
    paths = [
        p for p in directory.iterdir() if re.fullmatch(f"(?!\\.).*{pattern}({suffixes})?", p.name.lower())
    ]
    paths.sort(key=lambda path: (len(path.name), path.name))
    if not paths:
        raise ValueError(f"{directory} is a directory, but not one from Cell Ranger: it has no {name}.")
    if others := [path for path in paths[1:] if path.stem != paths[0].name]:  # not merely a compressed copy
        raise ValueError(
            f"{directory} has both {paths[0].name} and {others[0].name}. Give each sample a directory."
        )
    return paths[0]


def _read_list(path: Path, expected_count: int, options: ReadOptions) -> list[Row]:
    rows = read_cells(path, options.encoding, "\t").get_rows()
    if len(rows) != expected_count:
        raise ValueError(
            f"{path} has {len(rows)} rows, but the matrix beside it has {expected_count} of them."
        )
    return rows
