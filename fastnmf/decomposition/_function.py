"""The function form of `NMF`."""

from typing import Any

import numpy as np

from .._problem.config import FitContext, Problem, SolverConfig
from .._problem.matrix import Array
from .._problem.parameters import BOOLEAN
from .._problem.validation import validate_factor, validate_matrix
from .._solvers.driver import fit_activations
from .._solvers.registry import get_solver
from ._arguments import (
    emit_warning,
    get_min_rank,
    get_requested_rank,
    is_dask_array,
    report_convergence,
    track_progress,
)
from ._nmf import NMF


def non_negative_factorization(
    X: Any,
    W: Any = None,
    H: Any = None,
    n_components: int | str | None = "auto",
    *,
    init: str | None = None,
    update_H: bool = True,
    solver: str = "auto",
    beta_loss: str | float = "frobenius",
    tol: float = 1e-4,
    max_iter: int = 200,
    alpha_W: float = 0.0,
    alpha_H: float | str = "same",
    l1_ratio: float = 0.0,
    random_state: int | np.random.RandomState | None = None,
    verbose: int = 0,
    shuffle: bool = False,
) -> tuple[Array, Array, int]:
    """Factorize X (n_samples, n_features), or with ``update_H=False`` solve W for the given H.

    The other parameters are those of `NMF` and of its `fit_transform`.

    Returns
    -------
    W : ndarray of shape (n_samples, n_components)
    H : ndarray of shape (n_components, n_features)
    n_iter : int

    Examples
    --------
    >>> from fastnmf import non_negative_factorization
    >>> W, H, n_iter = non_negative_factorization([[2, 4, 3]], H=[[1, 2, 0], [0, 0, 1]], update_H=False)
    >>> W.round(3)
    array([[2., 3.]])
    """
    parameters: dict[str, Any] = {
        "n_components": n_components,
        "init": init,
        "solver": solver,
        "beta_loss": beta_loss,
        "tol": tol,
        "max_iter": max_iter,
        "random_state": random_state,
        "alpha_W": alpha_W,
        "alpha_H": alpha_H,
        "l1_ratio": l1_ratio,
        "verbose": verbose,
        "shuffle": shuffle,
    }
    BOOLEAN.check_value("update_H", update_H)
    if update_H:
        result = NMF(**parameters)._factorize(X, W, H, None, evaluate=False)[0]
        return result.W, result.H, result.iteration_count
    if W is not None:
        emit_warning(RuntimeWarning("The given W is ignored when update_H=False."))
    if is_dask_array(X):
        raise ValueError("update_H=False does not support Dask arrays. Use NMF(k, fixed_components=H).")
    config, context = SolverConfig.from_parameters(parameters), FitContext.from_parameters(parameters)
    matrix = validate_matrix(
        X, config, min_rank=get_min_rank(n_components), thread_count=context.thread_count
    )
    feature_count = matrix.shape[1]
    H = validate_factor(H, "H", (get_requested_rank(n_components, feature_count), feature_count))
    with track_progress(context, config, verbose) as context:
        result = fit_activations(get_solver(solver), Problem(matrix, config, len(H)), context, H)
        report_convergence(result, config, context)
    return result.W, H.astype(matrix.dtype, copy=False), result.iteration_count
