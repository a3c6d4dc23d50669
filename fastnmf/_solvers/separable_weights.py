"""Reduces row and feature weights to an unweighted problem.

A beta divergence is homogeneous: w d(x, y) = d(s x, s y) for s = w^(1 / beta). So weights r_i c_j are
equivalent to scaling the rows and columns of X, and with them W and H, at the cost of a plain fit.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from .._problem.config import Problem
from .._problem.matrix import Array, InputMatrix
from .._problem.result import FitResult

_BLOCK_ENTRIES = 1 << 18  # compared at a time, which bounds temporaries
_SEPARABILITY_TOLERANCE = 1e-6  # relative; float32 rounding of an outer product
_MIN_SCALE_WITHOUT_RESCAN = 0.1  # down to here, max(X) is still a good unit for the scaled X


class AxisScales(NamedTuple):
    samples: Array
    features: Array


def find_axis_scales(problem: Problem, *, learns_components: bool) -> AxisScales | None:
    """Return the scales, at most 1, that replace the weights, or None if no scaling is equivalent."""
    matrix, config = problem.matrix, problem.config
    if matrix.weights is None or not (weights := _separate_weights(matrix)):
        return None
    if not (learns_components or config.alpha_W):  # a row's weight does not change its activations
        weights = weights._replace(samples=np.sign(weights.samples))
    varies = AxisScales(*((vector != 1).any() for vector in weights))
    if any(varies):
        # Other losses visit every entry with or without weights. A prior or a penalty is not homogeneous.
        if not (config.loss.is_frobenius or config.loss.is_kullback_leibler):
            return None
        if matrix.ignores_unstored or (matrix.has_missing and not matrix.is_sparse):
            return None
        if (varies.samples and config.alpha_W) or (varies.features and config.alpha_H and learns_components):
            return None
        return AxisScales(*(vector ** (1 / config.loss.beta) for vector in weights))
    return weights


def _separate_weights(matrix: InputMatrix) -> AxisScales | None:
    """Return vectors whose outer product is weights / max_weight, if there are any."""
    weights = matrix.weights
    assert weights is not None
    if min(weights.shape) > 1 and not isinstance(weights, np.ndarray):
        return None  # comparing a Dask array would compute it once more
    weights = np.asarray(weights)
    block_rows = max(1, _BLOCK_ENTRIES // weights.shape[1])
    blocks = [slice(start, start + block_rows) for start in range(0, len(weights), block_rows)]
    if (block := next((block for block in blocks if weights[block].any()), None)) is None:
        return None
    row, column = np.unravel_index(weights[block].argmax(), weights[block].shape)
    samples, features = (
        vector / np.float64(vector.max()) for vector in (weights[:, column], weights[block][row])
    )
    if min(weights.shape) > 1 and not all(
        np.allclose(
            weights[block] / matrix.max_weight, np.outer(samples[block], features), _SEPARABILITY_TOLERANCE, 0
        )
        for block in blocks
    ):
        return None
    return AxisScales(np.broadcast_to(samples, matrix.shape[0]), np.broadcast_to(features, matrix.shape[1]))


def scale_problem(problem: Problem, scales: AxisScales, thread_count: int) -> Problem:
    """Return the unweighted problem."""
    matrix = replace(problem.matrix, weights=None)
    min_scale = scales.samples.min() * scales.features.min()
    if min_scale == 1:
        return problem._replace(matrix=matrix)
    transposed = matrix.is_csc  # needs no conversion
    matrix = matrix.scale_axes(
        scales[transposed], scales[not transposed], matrix.dtype, transposed, thread_count
    )
    if min_scale < _MIN_SCALE_WITHOUT_RESCAN:
        matrix.max_value = _bound_max_value(matrix, scales)
    problem = problem._replace(matrix=matrix)
    if problem.fixed_count:
        problem = problem._replace(fixed_components=problem.fixed_components * scales.features)
    if problem.initial_factors:
        W, H = problem.initial_factors
        problem = problem._replace(initial_factors=(W * scales.samples[:, None], H * scales.features))
    return problem


def _bound_max_value(matrix: InputMatrix, scales: AxisScales) -> float:
    if sp.issparse(matrix.X):
        return float(np.fmax.reduce(matrix.X.data, initial=0))
    if not isinstance(matrix.X, np.ndarray):
        return matrix.max_value
    axes = [axis for axis in (0, 1) if scales[axis].min() < 1]
    return min(
        matrix.max_value, *(float((matrix.X.max(axis=1 - axis) * scales[axis]).max()) for axis in axes)
    )


def restore_result(problem: Problem, result: FitResult, scales: AxisScales) -> FitResult:
    """Return the factors of the weighted `problem`. A row or feature of weight 0 gets zeros."""
    H, component_scales = result.H, np.ones(problem.rank)
    if scales.features.min() < 1:
        H = H * _invert(scales.features)
        if not problem.config.is_penalized:  # the learned components keep their norm
            norms = np.linalg.norm(H, axis=1) * _invert(np.linalg.norm(result.H, axis=1))
            component_scales[problem.fixed_count :] = norms[problem.fixed_count :]
            H *= _invert(component_scales)[:, None]
        H = H.astype(result.H.dtype)
        if problem.fixed_count:
            H[: problem.fixed_count] = problem.fixed_components
    W = restore_activations(result.W, scales)
    W *= component_scales.astype(W.dtype)
    return result._replace(W=W, H=H)


def restore_activations(W: Array, scales: AxisScales) -> Array:
    W *= _invert(scales.samples)[:, None].astype(W.dtype)
    return W


def _invert(scales: Array) -> Array:
    return np.divide(1, scales, out=np.zeros(scales.shape), where=scales > 0)
