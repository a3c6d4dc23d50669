"""Factors in an AnnData file."""

import os

import anndata
import numpy as np

from .matrix import Matrix
from .output import atomic_path


def write_anndata(path: str | os.PathLike[str], matrix: Matrix, W: np.ndarray, H: np.ndarray) -> None:
    """Write ``matrix`` and its annotations, with ``obsm["X_nmf"] = W`` and ``varm["nmf"] = H.T``."""
    data = matrix.anndata
    if data is None:
        data = anndata.AnnData(matrix.values)
        data.obs_names, data.var_names = matrix.row_names, matrix.column_names
    elif data.is_view:
        data = data.copy()
    data.obsm["X_nmf"], data.varm["nmf"] = W, H.T
    with atomic_path(path) as temporary:
        data.write_h5ad(temporary)
