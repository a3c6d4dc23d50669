"""Corrects what the update rules correct slowly or never: the split of scales, and useless components."""

import numpy as np

from .._backends import Backend
from .._problem.config import SolverConfig
from .._problem.matrix import Array
from .._runtime import limit_blas_threads

_REBALANCE_ITERATIONS = 6  # each leaves at most a third of the error in log(scale)
_MAX_REBALANCE_SCALE = 1e6
_ZERO_COMPONENT_THRESHOLD = 1e-12  # relative to the largest component
_MIN_RESIDUAL = 1e-6  # relative to max(X); a smaller residual is rounding error
_REPLACEMENT_ORDER = (0, 1, 0, 2, 1, 3, 0, 4)  # the rank, weakest first, of the component of each attempt
_WORST_ROW_ATTEMPTS = 2
_MAX_COST_ROWS = 4096  # that estimate the Gram matrix of the row factor
_MIN_RELATIVE_MARGIN = 1e-9
_CORRELATION_RIDGE = 1e-9  # keeps the matrix of duplicate or zero components invertible


def rebalance_components(backend: Backend) -> None:
    """Move each component's scale between the factors to minimize the two penalties. W H is unchanged."""
    problem, layout = backend.problem, backend.layout
    penalties = np.array(layout.orient(*layout.scale_penalties(problem)), layout.precision).astype(np.float64)
    # With the row factor times s, the derivative in log(s) is
    # row_terms . (s, s^2) - column_terms . (1/s, 1/s^2).
    row_terms, column_terms = penalties[:, :, None] * backend.compute_moments()
    is_nonzero = row_terms.any(axis=0) & column_terms.any(axis=0)
    is_fixed = np.arange(problem.rank) < problem.fixed_count
    is_free = is_nonzero & ~is_fixed
    row_terms, column_terms = np.where(is_free, row_terms, 1), np.where(is_free, column_terms, 1)
    scales = np.ones(problem.rank)
    for _ in range(_REBALANCE_ITERATIONS):
        ratio = (column_terms[0] + column_terms[1] / scales) / (row_terms[0] + row_terms[1] * scales)
        scales *= np.cbrt(ratio / scales**2)
    # A component that is zero in one factor only adds a penalty in the other.
    row_scales, column_scales = (is_nonzero | is_fixed) * np.clip(
        [scales, 1 / scales], 1 / _MAX_REBALANCE_SCALE, _MAX_REBALANCE_SCALE
    )
    backend.scale_components(row_scales, column_scales)


def estimate_balanced_scales(backend: Backend, config: SolverConfig) -> Array:
    """Return multipliers of the column factor's components that about minimize the penalties of `config`."""
    (_, row_squares), (_, column_squares) = backend.compute_moments()
    is_nonzero = (row_squares > 0) & (column_squares > 0)
    even_split = (
        np.divide(row_squares, column_squares, out=np.ones_like(row_squares), where=is_nonzero) ** 0.25
    )
    if not (config.alpha_W and config.alpha_H):
        return even_split
    sample_count, feature_count = backend.problem.matrix.shape
    strength_ratio = config.alpha_W / config.alpha_H
    H_scale = (feature_count / sample_count) ** 0.25 * strength_ratio ** (0.25 + config.l1_ratio / 4)
    return even_split * backend.layout.orient(1 / H_scale, H_scale)[1]


def compute_residual_rows(backend: Backend, indices: Array) -> Array:
    """Return data - product for the given rows, and 0 for an entry that is not observed."""
    rows = backend.problem.matrix.take_rows(indices, backend.layout.transposed, backend.layout.precision)
    data = (rows.X.toarray() if rows.is_sparse else rows.X) / np.float64(backend.layout.data_scale)
    residuals = data - np.einsum("ik,jk->ij", backend.get_row_factor(indices), backend.get_column_factor())
    is_observed = ~np.isnan(data) & (True if rows.weights is None else rows.weights > 0)
    return np.where(is_observed, residuals, 0)


def find_worst_rows(backend: Backend, count: int) -> tuple[Array, Array]:
    """Return the indices of the `count` rows with the highest loss, and their residuals."""
    indices = np.argsort(-backend.compute_row_losses())[:count]
    return indices, compute_residual_rows(backend, indices)


def propose_replacement(
    backend: Backend, attempt: int, generator: np.random.Generator, row_count: int = 1
) -> Array:
    """Return the column factor with a weak component replaced by the positive residual of a badly fitted row.

    The first attempts take the worst row, and later ones draw a row in proportion to its loss. With a
    `row_count` above 1, the residual is the leading direction of that many rows, which averages out their
    noise.
    """
    factor, fixed_count = backend.get_column_factor(), backend.problem.fixed_count
    ranking = fixed_count + np.argsort(_estimate_removal_costs(backend, factor)[fixed_count:])
    component = ranking[_REPLACEMENT_ORDER[attempt % len(_REPLACEMENT_ORDER)] % len(ranking)]
    priorities = backend.compute_row_losses()
    if attempt >= _WORST_ROW_ATTEMPTS:
        priorities /= generator.exponential(size=len(priorities))
    row_count = min(row_count, len(priorities))
    residuals = compute_residual_rows(backend, np.argpartition(priorities, -row_count)[-row_count:])
    if row_count > 1:
        with limit_blas_threads():
            coefficients = np.linalg.eigh(residuals @ residuals.T).eigenvectors[:, -1]
            residuals = np.copysign(1, (coefficients**3).sum()) * coefficients[None] @ residuals
    residual = np.maximum(residuals[0], 0)
    factor[:, component] = residual * (factor[:, fixed_count:].sum(axis=0).mean() / (residual.sum() or 1))
    return factor


def _estimate_removal_costs(backend: Backend, column_factor: Array) -> Array:
    """Return the rise of the least-squares surrogate's loss if the others made up for each component.

    That is its squared norm, times the fraction of one factor's vector that the other vectors do not span.
    """
    row_count, exponent = backend.shape[0], backend.problem.config.loss.beta / 2 - 1
    factors = [
        factor.astype(np.float64)
        for factor in (
            backend.get_row_factor(np.arange(0, row_count, 1 + row_count // _MAX_COST_ROWS)),
            column_factor,
        )
    ]
    costs, redundancy = np.ones(backend.problem.rank), np.ones(backend.problem.rank)
    with limit_blas_threads():
        for factor, other_factor in (factors, factors[::-1]):
            if exponent:
                margins = factor @ other_factor.sum(axis=0)
                factor = (
                    factor
                    * np.maximum(margins / (margins.max() or 1), _MIN_RELATIVE_MARGIN)[:, None] ** exponent
                )
            gram = factor.T @ factor
            norms = np.sqrt(gram.diagonal()) + np.finfo(np.float32).tiny
            correlations = gram / np.outer(norms, norms) + _CORRELATION_RIDGE * np.eye(len(gram))
            costs *= norms**2
            redundancy = np.maximum(redundancy, np.linalg.inv(correlations).diagonal())
    return costs / redundancy


def reinitialize_zero_components(backend: Backend) -> bool:
    """Set each zero component to the positive residual of a badly fitted row. Return whether any was set.

    Under a penalty, a zero component can be optimal, and stays.
    """
    if backend.problem.config.is_penalized:
        return False
    row_maxima, column_maxima = backend.compute_component_maxima()
    magnitudes = row_maxima * column_maxima
    components = np.flatnonzero(magnitudes <= _ZERO_COMPONENT_THRESHOLD * magnitudes.max())
    components = components[components >= backend.problem.fixed_count]
    if not len(components):
        return False
    is_changed = False
    for component, row_index, residual in zip(
        components, *find_worst_rows(backend, len(components)), strict=False
    ):
        if residual.max() > _MIN_RESIDUAL:
            backend.replace_component(int(component), int(row_index), np.maximum(residual, 0))
            is_changed = True
    return is_changed
