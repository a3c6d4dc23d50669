"""Activation features: each component's relative activation in a sequence (Schuller and Weninger, 2010)."""

from collections.abc import Iterable, Iterator
from typing import Any, cast

import numpy as np

from .._backends.cpu import CpuBackend
from .._problem.config import FitContext, Problem, SolverConfig
from .._problem.matrix import Array, InputMatrix, get_factor_dtype
from .._problem.validation import validate_factor, validate_matrix
from .._solvers.accelerated import AcceleratedSolver
from .._solvers.activations import create_activation_backend
from .._solvers.driver import fit_activations
from .._solvers.protocol import Solver
from .._solvers.registry import get_solver

_BATCH_ENTRIES = 1 << 22  # bounds the memory of the concatenated frames


def activation_features(
    sequences: Iterable[Any],
    components: Any,
    *,
    beta_loss: str | float = "kullback-leibler",
    solver: str = "auto",
    tol: float = 1e-4,
    max_iter: int = 200,
) -> Array:
    """Describe each sequence by the relative activation of each fixed component.

    Every frame's activations are solved with `components` fixed. A feature is one component's Euclidean
    norm over time, and a sequence's features are scaled to sum to 1. Silence gets equal features.

    Parameters
    ----------
    sequences : iterable of non-negative arrays, each of shape (n_frames, n_features)
        Taken a bounded batch at a time, so a generator may run over more than fits in memory.
    components : array of shape (n_components, n_features)
        The dictionary. Its dtype sets the precision of the solver and of the result.
    beta_loss, solver, tol, max_iter
        As for `NMF`. With ``tol=0``, the default solver takes exactly `max_iter` steps of a first-order
        recurrence that is stable across releases, like ``"mu"`` and ``"cd"``.

    Returns
    -------
    ndarray of shape (n_sequences, n_components)

    Examples
    --------
    >>> from fastnmf import activation_features
    >>> activation_features([[[3, 0], [0, 1]], [[0, 5]]], [[1, 0], [0, 1]]).round(2)
    array([[0.75, 0.25],
           [0.  , 1.  ]])
    """
    parameters = {"beta_loss": beta_loss, "tol": tol, "max_iter": max_iter}
    config, context = SolverConfig.from_parameters(parameters), FitContext.from_parameters(parameters)
    selected_solver, H = get_solver(solver), validate_factor(components, "components", (None, None))
    # `mu` and `cd` stop on all rows together, so they solve each sequence separately.
    batch_entries = _BATCH_ENTRIES if isinstance(selected_solver, AcceleratedSolver) else 0
    batch_norms = [
        _compute_norms(selected_solver, batch, config, context, H)
        for batch in _generate_batches(sequences, config, H.shape[1], batch_entries)
    ]
    norms = np.vstack([np.empty((0, len(H))), *batch_norms])
    norms[~norms.any(axis=1)] = 1
    return (norms / norms.sum(axis=1, keepdims=True)).astype(get_factor_dtype(H))


def compute_stable_activations(X: Any, H: Any, *, beta_loss: str | float, tol: float, max_iter: int) -> Array:
    """Return W for a fixed H by the first-order recurrence that is stable across releases."""
    parameters = {"beta_loss": beta_loss, "tol": tol, "max_iter": max_iter}
    config, context = SolverConfig.from_parameters(parameters), FitContext.from_parameters(parameters)
    matrix = validate_matrix(X, config)
    H = validate_factor(H, "H", (None, matrix.shape[1]))
    backend = cast(CpuBackend, create_activation_backend(Problem(matrix, config, len(H)), context, H))
    backend.run_stable_activation_solver(config.max_iter, config.tol)
    return backend.get_activations(backend.layout.component_scale)


def _generate_batches(
    sequences: Iterable[Any], config: SolverConfig, feature_count: int, batch_entries: int
) -> Iterator[list[InputMatrix]]:
    batch, frame_count = [], 0
    for index, sequence in enumerate(sequences):
        matrix = validate_matrix(sequence, config, name=f"Sequence {index}")
        if matrix.shape[1] != feature_count:
            raise ValueError(
                f"Sequence {index} has {matrix.shape[1]} features, but the components have {feature_count}."
            )
        batch.append(matrix)
        frame_count += matrix.shape[0]
        if frame_count * feature_count >= batch_entries:
            yield batch
            batch, frame_count = [], 0
    if batch:
        yield batch


def _compute_norms(
    solver: Solver, batch: list[InputMatrix], config: SolverConfig, context: FitContext, H: Array
) -> Array:
    """Return the norm of each component's activations in each sequence, up to a scale for each sequence."""
    lengths = [matrix.shape[0] for matrix in batch]
    frames = np.empty((sum(lengths), H.shape[1]), get_factor_dtype(H))
    for matrix, end in zip(batch, np.cumsum(lengths), strict=True):
        X = matrix.X.toarray() if matrix.is_sparse else matrix.X
        np.divide(X, matrix.max_value or 1, out=frames[end - len(X) : end])
    min_value = float(frames.min()) if config.loss.requires_positive_data else None
    problem = Problem(InputMatrix(frames, 1.0, min_value), config, len(H))
    if not isinstance(solver, AcceleratedSolver):
        return np.linalg.norm(fit_activations(solver, problem, context, H).W, axis=0)
    backend = cast(CpuBackend, create_activation_backend(problem, context, H))
    if config.tol:
        backend.solve_activations(config.max_iter, config.tol)
    else:
        backend.run_stable_activation_solver(config.max_iter, config.tol)
    return backend.compute_activation_norms(lengths)
