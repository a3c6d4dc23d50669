"""Resolves the arguments that the estimators and the function share, and reports progress and convergence."""

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import sklearn.exceptions

from .._errors import ParameterMessage
from .._problem.config import FitContext, Problem, SolverConfig
from .._problem.matrix import InputMatrix
from .._problem.result import FitResult
from .._problem.validation import validate_factor

# Warnings point to the first caller outside these directories.
_LIBRARY_DIRECTORIES = tuple(f"{Path(file).parent}{os.sep}" for file in (__file__, sklearn.__file__))


class ConvergenceWarning(ParameterMessage, sklearn.exceptions.ConvergenceWarning):
    """A fit reached `max_iter` before `tol`."""


def emit_warning(warning: Warning) -> None:
    warnings.warn(warning, skip_file_prefixes=_LIBRARY_DIRECTORIES, stacklevel=2)


def is_dask_array(X: Any) -> bool:
    return "dask.array" in sys.modules and isinstance(X, sys.modules["dask.array"].Array)


def get_requested_rank(n_components: Any, feature_count: int) -> int | None:
    """Return None for "auto", where a given H determines the rank."""
    return None if n_components == "auto" else int(n_components or feature_count)


def get_min_rank(n_components: Any) -> int:
    """Return a lower bound of the rank that is known before X is validated."""
    return get_requested_rank(n_components, 1) or 1


def create_problem(matrix: InputMatrix, config: SolverConfig, n_components: Any, W: Any, H: Any) -> Problem:
    """Resolve the rank, and validate the W and H of init="custom"."""
    sample_count, feature_count = matrix.shape
    rank = get_requested_rank(n_components, feature_count)
    if config.init == "custom":
        H = validate_factor(H, "H", (rank, feature_count))
        W = validate_factor(W, "W", (sample_count, len(H)))
        return Problem(matrix, config, len(H), initial_factors=(W, H))
    if W is not None or H is not None:
        emit_warning(RuntimeWarning("The given W and H are ignored unless init='custom'."))
    return Problem(matrix, config, rank or feature_count)


def warn_about_zero_initialization(config: SolverConfig) -> None:
    """Call before multiplicative updates."""
    if config.init == "nndsvd":
        emit_warning(
            UserWarning(
                "The multiplicative update ('mu') solver cannot update zeros present in the initialization, "
                "and init='nndsvd' has many. Prefer 'nndsvda' or 'nndsvdar'."
            )
        )


def track_progress(
    context: FitContext, config: SolverConfig, verbose: int
) -> AbstractContextManager[FitContext]:
    """Yield `context`, with a callback that draws a progress bar if `verbose`."""
    return _show_progress_bar(context, config.max_iter) if verbose else nullcontext(context)


@contextmanager
def _show_progress_bar(context: FitContext, max_iter: int) -> Iterator[FitContext]:
    from tqdm import tqdm

    with tqdm(total=max_iter, desc="NMF") as bar:
        yield context._replace(iteration_callback=lambda count: bar.update(max(0, count - bar.n)))


def report_convergence(result: FitResult, config: SolverConfig, context: FitContext) -> None:
    """Complete the progress bar, and warn if `max_iter` was reached before `tol`."""
    if context.iteration_callback:
        context.iteration_callback(result.iteration_count)
    if config.tol > 0 and not result.converged:
        emit_warning(
            ConvergenceWarning(
                f"The solver reached the limit of {config.max_iter} iterations before tol={config.tol:g}. "
                "Increase {parameter} to improve convergence.",
                "max_iter",
            )
        )
