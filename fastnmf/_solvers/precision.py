"""The precision in which the default solver can evaluate a loss."""

from typing import Any

import numpy as np

from .._problem.config import Problem
from .._runtime import FLOAT64

_FLOAT32_BETA_RANGE = -0.5, 3  # outside it, powers of W H exceed the range of float32
_MIN_FLOAT32_DATA_RATIO = 1e-9  # min(X) / max(X), for losses that divide by W H


def select_precision(problem: Problem, preferred: np.dtype[Any]) -> np.dtype[Any]:
    """Return `preferred`, or float64 if float32 lacks the range."""
    matrix, loss = problem.matrix, problem.config.loss
    min_beta, max_beta = _FLOAT32_BETA_RANGE
    has_wide_range = (
        loss.requires_positive_data
        and matrix.min_value is not None
        and matrix.min_value < _MIN_FLOAT32_DATA_RATIO * matrix.max_value
    )
    return FLOAT64 if has_wide_range or not min_beta <= loss.beta <= max_beta else preferred
