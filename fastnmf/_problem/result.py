"""What a solver returns."""

import math
from typing import Any, NamedTuple

import numpy as np

from .matrix import Array


class FitResult(NamedTuple):
    W: Any  # an array, or a Dask array
    H: Array
    iteration_count: int
    converged: bool
    error_history: Array = np.empty(0)  # sqrt(2 * objective) along the fit
    requires_float64: bool = False  # the loss is below the resolution of float32
    reconstruction_error: float = math.nan  # sqrt(2 * loss); known after `Solver.evaluate_result`
