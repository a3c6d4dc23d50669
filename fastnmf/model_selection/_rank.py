"""Rank selection by cross-validation."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from .._errors import IncompatibleInputError, InvalidParameterError, ParameterMessage
from .._initialization.random import create_generator
from .._problem.config import FitContext, Problem, SolverConfig
from .._problem.loss import KULLBACK_LEIBLER
from .._problem.matrix import Array, InputMatrix
from .._problem.parameters import POSITIVE_INTEGER, Domain
from .._progress import ProgressCallback
from .._runtime import get_thread_count, limit_blas_threads
from .._solvers.driver import fit_factors
from .._solvers.protocol import Solver
from .._solvers.registry import get_solver
from .._solvers.restarts import map_fits
from ..decomposition import NMF
from ..decomposition._arguments import emit_warning, is_dask_array
from ._arguments import (
    SINGLE_THREAD_CONTEXT,
    report_stage_progress,
    resolve_progress,
    validate_ranks,
    warn_about_convergence,
)
from ._scoring import estimate_mean, predict_entries, score_factors
from ._splits import Split, drop_entries, has_counts, hold_out_entries, thin_counts

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SPLITTERS = {"holdout": hold_out_entries, "thinning": thin_counts, "dropout": drop_entries}
_METHOD = Domain(("auto", *_SPLITTERS))
_TEST_SIZE = Domain(
    (), "a number above 0 and at most 0.5", lambda size: isinstance(size, Real) and 0 < float(size) <= 0.5
)
_MAX_SAMPLE_ENTRIES = 1 << 25  # read from a memory map or a Dask array: 256 MB in float64
_MIN_SAMPLE_ROWS_PER_COMPONENT = 20
# The deviance of Poisson counts is below 1.2 for each degree of freedom. With more variance, the two parts of
# a thinned count are correlated, and the test loss would fall at every rank.
_MAX_POISSON_DISPERSION = 1.25
_MAX_DROPOUT_DENSITY = 0.1  # below it, a holdout that stays sparse would test on few nonzero entries
_MAX_IMPUTER_PARAMETER_FRACTION = 0.75  # of the entries; a larger model predicts too badly to impute them
_MIN_IMPUTED_RANK_COUNT = 3
_STANDARD_ERROR_MARGIN = 0.5  # a whole standard error often drops a weak planted component


class RankBoundaryWarning(ParameterMessage, UserWarning):
    """The selected rank is at an end of the tested range."""


@dataclass(frozen=True, eq=False)
class RankSelection:
    """The result of `select_rank`. Each array has one value for each of `ranks`.

    Attributes
    ----------
    ranks : ndarray of int
        In ascending order.
    train_loss, test_loss : ndarray
        The mean loss of an entry, on equally large samples of the training data and the test data.
    train_loss_se, test_loss_se : ndarray
        Their standard errors.
    difference_se : ndarray
        The standard error of ``test_loss - min(test_loss)``. All ranks share the test data, so it is much
        smaller than `test_loss_se`.
    best_rank : int
        The lowest rank whose test loss is within half of `difference_se` of the minimum.
    is_at_boundary : bool
        Whether `best_rank` is at an end of `ranks`, beyond which a better rank may exist.
    method : {"holdout", "thinning", "dropout"}
    """

    ranks: Array
    train_loss: Array
    train_loss_se: Array
    test_loss: Array
    test_loss_se: Array
    difference_se: Array
    best_rank: int
    is_at_boundary: bool
    method: str

    def plot(self, ax: Axes | None = None) -> Axes:
        """Plot both losses against the rank, on `ax` or in a new pyplot figure. Requires matplotlib."""
        from ._plots import plot_rank_selection

        return plot_rank_selection(self, ax)


def select_rank(
    X: Any,
    ranks: Iterable[int],
    *,
    method: str = "auto",
    test_size: float = 0.1,
    n_splits: int | None = None,
    weights: Any = None,
    progress: ProgressCallback | None = None,
    **parameters: Any,
) -> RankSelection:
    """Fit each rank to a part of X, and select the rank that best predicts the rest.

    Parameters
    ----------
    X : array, sparse matrix, data frame or Dask array of shape (n_samples, n_features)
        Of a memory map or a Dask array with more than 2**25 entries, a random sample of rows is used.
    ranks : iterable of int
    method : {"auto", "holdout", "thinning", "dropout"}, default="auto"
        "holdout" hides random entries, "thinning" splits each Poisson count, and "dropout" sets random
        nonzero entries to zero. docs/choosing-a-rank.md gives the rule of "auto".
    test_size : float, default=0.1
        The fraction of the entries or counts to test on. A sparse X hides at most as many as it stores.
    n_splits : int or None, default=None
        The number of independent splits to average. Each costs one fit of each rank. None means 2 where a
        sparse X is thinned or dropped out under the Kullback-Leibler loss, and otherwise 1.
    weights : 2-D array that broadcasts to X
        Multiplies each entry's training and test loss.
    progress : callable
        Called as ``progress(completed, total)``. Without it, ``verbose=1`` shows a progress bar.
    **parameters
        Those of `NMF`, such as `beta_loss`, `missing`, `random_state` and `n_threads`.

    Warns
    -----
    UserWarning
        If the best rank is at an end of `ranks`.
    """
    ranks = validate_ranks(ranks)
    _METHOD.check_value("method", method)
    _TEST_SIZE.check_value("test_size", test_size)
    POSITIVE_INTEGER.with_literals(None).check_value("n_splits", n_splits)
    model = NMF(ranks[0], **parameters)
    if model.init == "custom":
        raise InvalidParameterError("select_rank does not support {parameter}.", "init", "custom")
    solver, problem, context = model._prepare_fit(X, None, None, weights)
    generator = create_generator(context.random_state)
    if isinstance(X, np.memmap) or is_dask_array(X):
        problem = problem._replace(matrix=_sample_rows(problem.matrix, ranks[-1], generator))
    method = _resolve_method(method, problem._replace(rank=ranks[-1]), generator)
    if n_splits is None:  # these splits are the noisiest and the cheapest
        is_sparse_kl = problem.matrix.is_sparse and problem.config.loss.is_kullback_leibler
        n_splits = 2 if is_sparse_kl and method != "holdout" else 1
    worker_count, split_scores = get_thread_count(model.n_threads), []
    with resolve_progress(progress, model.verbose, "Selecting the rank") as progress, limit_blas_threads():
        for index in range(n_splits):
            split = _SPLITTERS[method](problem.matrix, test_size, generator)
            if not len(split.test.rows):
                raise ValueError(
                    f"X has too few entries for cross-validation: test_size={test_size} selects none."
                )
            if method == "holdout" and _prefers_imputation(problem, ranks):
                split = _impute_test_entries(problem._replace(rank=ranks[-1]), split, generator)
            # The highest ranks take longest, so they start first.
            tasks = [(rank, int(generator.integers(2**32))) for rank in reversed(ranks)]
            score_rank = partial(_score_rank, solver, problem, split, model.n_init)
            split_progress = progress and partial(report_stage_progress, progress, index, n_splits)
            split_scores.append(
                map_fits(score_rank, tasks, SINGLE_THREAD_CONTEXT, worker_count, split_progress)[::-1]
            )
    warn_about_convergence([score[1] for scores in split_scores for score in scores], problem.config)
    row_sums = np.array([sum(score[0] for score in scores) for scores in zip(*split_scores, strict=True)])
    selection = _summarize_losses(ranks, row_sums, method, problem)
    if selection.is_at_boundary:
        end, direction = ("highest", "higher") if selection.best_rank == ranks[-1] else ("lowest", "lower")
        emit_warning(
            RankBoundaryWarning(
                f"The best rank, {selection.best_rank}, is the {end} of {{parameter}}. A {direction} rank "
                "may be better.",
                "ranks",
            )
        )
    return selection


def _sample_rows(matrix: InputMatrix, max_rank: int, generator: np.random.Generator) -> InputMatrix:
    row_count, column_count = matrix.shape
    sample_size = max(_MAX_SAMPLE_ENTRIES // column_count, _MIN_SAMPLE_ROWS_PER_COMPONENT * max_rank)
    if sample_size >= row_count:
        return matrix.take_rows(np.arange(row_count))
    return matrix.take_rows(np.sort(generator.choice(row_count, sample_size, replace=False)))


def _resolve_method(method: str, problem: Problem, generator: np.random.Generator) -> str:
    matrix, loss = problem.matrix, problem.config.loss
    if method == "holdout":
        return method
    supports_dropout = (loss.is_kullback_leibler or loss.is_frobenius) and not matrix.is_weighted
    supports_thinning = (
        supports_dropout
        and (loss.is_kullback_leibler or matrix.is_sparse or method != "auto")
        and has_counts(matrix)
    )
    if (method == "thinning" and not supports_thinning) or (method == "dropout" and not supports_dropout):
        data = "integer counts" if method == "thinning" else "an X"
        raise IncompatibleInputError(
            f"{method.capitalize()} requires {data} without weights or missing values, and the "
            "Kullback-Leibler or Frobenius loss. Use {parameter}.",
            "method",
            "holdout",
        )
    if method != "auto":
        return method
    if supports_thinning and _estimate_dispersion(matrix, problem.rank, generator) <= _MAX_POISSON_DISPERSION:
        return "thinning"
    is_very_sparse = matrix.stored_count < _MAX_DROPOUT_DENSITY * math.prod(matrix.shape)
    return "dropout" if supports_dropout and is_very_sparse else "holdout"


def _estimate_dispersion(matrix: InputMatrix, rank: int, generator: np.random.Generator) -> float:
    """Return the Poisson deviance of a fit for each degree of freedom."""
    rank = max(1, min(rank, min(matrix.shape) // 2))
    problem = Problem(matrix, SolverConfig(KULLBACK_LEIBLER, tol=1e-3), rank)
    context = SINGLE_THREAD_CONTEXT._replace(random_state=int(generator.integers(2**32)))
    deviance = fit_factors(get_solver("auto"), problem, context).reconstruction_error ** 2
    return deviance / max(1, math.prod(length - rank for length in matrix.shape))


def _prefers_imputation(problem: Problem, ranks: list[int]) -> bool:
    """Return whether plain fits can replace fits with missing entries, which cost several times as much."""
    shape = problem.matrix.shape
    return (
        problem.is_quadratic
        and not problem.config.is_penalized
        and len(ranks) >= _MIN_IMPUTED_RANK_COUNT
        and ranks[-1] * sum(shape) <= _MAX_IMPUTER_PARAMETER_FRACTION * math.prod(shape)
    )


def _impute_test_entries(problem: Problem, split: Split, generator: np.random.Generator) -> Split:
    """Fill the test entries of the training matrix, in place, from one fit that has not seen them."""
    context = SINGLE_THREAD_CONTEXT._replace(random_state=int(generator.integers(2**32)))
    result = fit_factors(get_solver("auto"), problem._replace(matrix=split.matrix), context, evaluate=False)
    X, predictions = split.matrix.X, predict_entries(split.test, result.W, result.H)
    predictions = np.minimum(predictions, split.matrix.max_value)
    if split.matrix.is_sparse:
        X.data[np.isnan(X.data)] = predictions
    else:
        X[split.test.rows, split.test.columns] = predictions
    return split._replace(matrix=replace(split.matrix, has_missing=False))


def _get_data_scale(problem: Problem) -> np.float64:
    """Return the divisor of X in the scores, which keeps the losses from overflowing."""
    return np.float64(problem.matrix.max_value or 1)


def _score_rank(
    solver: Solver,
    problem: Problem,
    split: Split,
    restart_count: int,
    task: tuple[int, int],
    context: FitContext,
) -> tuple[Array, bool]:
    """Return the sums of `score_factors`, and whether the fit converged."""
    rank, seed = task
    problem, context = problem._replace(matrix=split.matrix, rank=rank), context._replace(random_state=seed)
    result = fit_factors(solver, problem, context, restart_count=restart_count, evaluate=False)
    return score_factors(
        split, result.W, result.H, problem.config.loss, _get_data_scale(problem)
    ), result.converged


def _summarize_losses(ranks: list[int], row_sums: Array, method: str, problem: Problem) -> RankSelection:
    (train_losses, train_weights), (test_losses, test_weights) = np.moveaxis(row_sums, 0, 2)
    train_loss, train_loss_se = estimate_mean(train_losses, train_weights[0])
    test_loss, test_loss_se = estimate_mean(test_losses, test_weights[0])
    differences, difference_se = estimate_mean(test_losses - test_losses[test_loss.argmin()], test_weights[0])
    best_rank = ranks[np.argmax(differences <= _STANDARD_ERROR_MARGIN * difference_se)]
    is_at_boundary = best_rank == ranks[-1] or best_rank == ranks[0] > max(1, problem.fixed_count)
    curves = np.array([train_loss, train_loss_se, test_loss, test_loss_se, difference_se])
    with np.errstate(over="ignore", invalid="ignore"):
        curves *= _get_data_scale(problem) ** problem.config.loss.beta
    train_loss, train_loss_se, test_loss, test_loss_se, difference_se = curves
    return RankSelection(
        np.array(ranks),
        train_loss,
        train_loss_se,
        test_loss,
        test_loss_se,
        difference_se,
        best_rank,
        is_at_boundary,
        method,
    )
