"""Backends own X and the factors, and apply the operations that solvers and initializations are written in.

The type of the `InputMatrix` selects the backend. `dask` registers its own when it is imported.
"""

from typing import Any

import numpy as np

from .._problem.config import FitContext, Problem
from .._problem.matrix import InputMatrix
from .cpu import CpuBackend
from .cpu_projector import CpuProjector, compute_signed_squares
from .layout import Layout
from .protocol import Backend, Projector, Snapshot

__all__ = [
    "Backend",
    "Layout",
    "Projector",
    "Snapshot",
    "compute_signed_squares",
    "create_backend",
    "create_projector",
    "register_backend",
]


_BACKEND_CLASSES: dict[type[InputMatrix], tuple[Any, Any]] = {InputMatrix: (CpuBackend, CpuProjector)}


def register_backend(
    matrix_class: type[InputMatrix], backend_class: type[Backend], projector_class: type[Projector]
) -> None:
    _BACKEND_CLASSES[matrix_class] = backend_class, projector_class


def create_backend(problem: Problem, layout: Layout, context: FitContext) -> Backend:
    """Return a backend whose factors are zero. It does not copy or validate X, so it is cheap to create."""
    return _BACKEND_CLASSES[type(problem.matrix)][0](problem, layout, context)


def create_projector(
    matrix: InputMatrix, sketch_size: int, precision: np.dtype[Any], transposed: bool, context: FitContext
) -> Projector:
    """Return a projector of X / max(X), or of its transpose, onto bases of `sketch_size` columns."""
    return _BACKEND_CLASSES[type(matrix)][1](matrix, sketch_size, precision, transposed, context)
