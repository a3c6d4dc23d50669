"""AnnData files."""

import warnings
from pathlib import Path
from typing import Any

import anndata
import numpy as np
import scipy.sparse

from ..._errors import IncompatibleInputError
from ..matrix import Matrix, ReadOptions
from .errors import report_corruption


def read_file(path: Path, options: ReadOptions) -> Matrix:
    with report_corruption(path, "AnnData"), warnings.catch_warnings(action="ignore"):
        data = anndata.read_h5ad(path)
    layers = [name for name in data.layers if name is not None]
    choices = ", ".join(map(repr, layers + ["raw"] * (data.raw is not None and "raw" not in layers)))
    advice = f" Choose a layer with {{parameter}}: {choices}." if choices else ""
    values: Any
    if options.layer is None:
        values = data.X
    elif options.layer in layers:
        values = data.layers[options.layer]
    elif options.layer == "raw" and data.raw is not None:
        data = data.raw.to_adata()
        values = data.X
    else:
        raise IncompatibleInputError(f"{path} has no layer {options.layer!r}.{advice}", "layer")
    name = "X" if options.layer is None else f"layer {options.layer!r}"
    if values is None:
        raise IncompatibleInputError(f"{path} has no X.{advice}", "layer")
    is_sparse = scipy.sparse.issparse(values)
    if is_sparse:
        with report_corruption(path, "AnnData"):
            values.check_format()  # SciPy's own routines do not check indices
    if not options.clip_negative and np.any((values.data if is_sparse else values) < 0):
        problem = f"{path}: {name} has negative values, as scaled data does. NMF requires values >= 0."
        raise IncompatibleInputError(problem + advice, "layer")
    row_heading = str(data.obs_names.name or "")
    return Matrix(values, list(data.obs_names), list(data.var_names), row_heading, anndata=data)
