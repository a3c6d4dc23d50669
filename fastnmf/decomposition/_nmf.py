"""The `NMF` estimator."""

from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from .._errors import IncompatibleInputError
from .._problem.config import FitContext, Problem, SolverConfig
from .._problem.matrix import Array, InputMatrix
from .._problem.result import FitResult
from .._problem.validation import validate_factor, validate_matrix
from .._solvers.driver import fit_activations, fit_factors
from .._solvers.multiplicative import MultiplicativeSolver
from .._solvers.protocol import Solver
from .._solvers.registry import get_solver
from ._arguments import (
    create_problem,
    get_min_rank,
    is_dask_array,
    report_convergence,
    track_progress,
    warn_about_zero_initialization,
)
from ._base import BaseNMF


class NMF(BaseNMF):
    """Non-negative matrix factorization: find non-negative W and H whose product is close to X.

    It minimizes the beta divergence of W H from X plus, for F = W and F = H,
    ``alpha_F * n * (l1_ratio * sum(F) + (1 - l1_ratio) * sum(F**2) / 2)``, where n is the number of
    features for W and of samples for H.

    Parameters
    ----------
    n_components : int, "auto" or None, default="auto"
        The rank. None means one component for each feature; so does "auto", unless an H is given.
    init : {"random", "nndsvd", "nndsvda", "nndsvdar", "custom"} or None, default=None
        The initialization. None derives it from an SVD, or is random if the rank exceeds a side of X.
        "custom" takes the W and H given to `fit`.
    solver : {"auto", "cd", "mu"}, default="auto"
        "auto" is the fastest, and does not depend on the scale of X. "cd" (coordinate descent, Frobenius
        loss only) and "mu" (multiplicative updates) reproduce scikit-learn's iterates.
    beta_loss : {"frobenius", "kullback-leibler", "itakura-saito"} or float, default="frobenius"
        The divergence: beta = 2, 1 or 0. With beta <= 0, X must be positive.
    tol : float, default=1e-4
        The tolerance of the stopping rule; 0 runs `max_iter` iterations. See docs/algorithms.md.
    max_iter : int, default=200
    random_state : int, RandomState or None, default=None
        Seeds the initialization, the restarts and `shuffle`.
    alpha_W : float, default=0.0
        The strength of W's penalty.
    alpha_H : float or "same", default="same"
        The strength of H's penalty.
    l1_ratio : float, default=0.0
        The L1 fraction of the penalties.
    verbose : int, default=0
        Show a progress bar.
    shuffle : bool, default=False
        Let "cd" visit the components in random order. "auto" varies its order by itself.
    missing : {"error", "ignore", "unstored"}, default="error"
        Whether NaN entries are rejected, or excluded from the loss.
        "unstored" also excludes the entries that a sparse X does not store, as for ratings.
    fixed_components : array of shape (n_fixed, n_features), default=None
        Components that are not updated: the first rows of `components_`. They count towards `n_components`.
    n_init : int, default=1
        Keep the best of this many restarts. The first follows `init`, and the others are random.
    n_threads : int or None, default=None
        None follows OMP_NUM_THREADS, threadpoolctl and the CPUs that the process may use.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        H. With "auto" and no penalty, each learned row has unit norm, and W has the scale of X.
    n_components_ : int
    reconstruction_err_ : float
        sqrt(2 * divergence), which for the Frobenius loss is the norm of X - W H.
    loss_curve_ : ndarray
        sqrt(2 * objective) along the fit: the lowest up to each iteration with "auto". "mu" gives
        the errors that it tested and the last one, and "cd" only the last.
    n_iter_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Set where X has column names.

    Examples
    --------
    >>> import numpy as np
    >>> from fastnmf import NMF
    >>> X = np.outer([1, 2, 3], [3, 4])
    >>> model = NMF(1, random_state=0)
    >>> model.fit_transform(X).round(3).ravel(), model.components_.round(3)
    (array([ 5., 10., 15.]), array([[0.6, 0.8]]))
    """

    # With metadata routing enabled, meta-estimators pass `weights` without a call to set_fit_request.
    __metadata_request__fit: ClassVar = {"weights": True}
    __metadata_request__transform: ClassVar = {"weights": True}

    def __init__(
        self,
        n_components: int | str | None = "auto",
        *,
        init: str | None = None,
        solver: str = "auto",
        beta_loss: str | float = "frobenius",
        tol: float = 1e-4,
        max_iter: int = 200,
        random_state: int | np.random.RandomState | None = None,
        alpha_W: float = 0.0,
        alpha_H: float | str = "same",
        l1_ratio: float = 0.0,
        verbose: int = 0,
        shuffle: bool = False,
        missing: str = "error",
        fixed_components: Any = None,
        n_init: int = 1,
        n_threads: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.init = init
        self.solver = solver
        self.beta_loss = beta_loss
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.alpha_W = alpha_W
        self.alpha_H = alpha_H
        self.l1_ratio = l1_ratio
        self.verbose = verbose
        self.shuffle = shuffle
        self.missing = missing
        self.fixed_components = fixed_components
        self.n_init = n_init
        self.n_threads = n_threads

    def fit(self, X: Any, y: Any = None, W: Any = None, H: Any = None, *, weights: Any = None) -> Self:
        """Learn the components of X. The arguments are those of `fit_transform`."""
        self._fit(X, W, H, weights)
        return self

    def fit_transform(
        self, X: Any, y: Any = None, W: Any = None, H: Any = None, *, weights: Any = None
    ) -> Any:
        """Learn the components of X, and return its activations W (n_samples, n_components).

        Parameters
        ----------
        X : array, sparse matrix, data frame or Dask array of shape (n_samples, n_features)
        y : ignored
        W, H : arrays of shape (n_samples, n_components) and (n_components, n_features)
            The initial factors, with ``init="custom"``. They are not modified.
        weights : 2-D array that broadcasts to X
            Multiplies each entry's loss. An entry of weight 0 counts as missing.
        """
        return self._fit(X, W, H, weights)

    def transform(self, X: Any, *, weights: Any = None) -> Any:
        """Return the activations W (n_samples, n_components) of X for the learned components."""
        H = self._get_fitted_components()
        (config, context), solver = self._validate_parameters(), get_solver(self.solver)
        if is_dask_array(X):
            from .._backends.dask_matrix import transform_dask_array

            transform_chunk = partial(_transform_chunk, solver, config, H)
            W = transform_dask_array(X, config, weights, self.n_threads or 1, transform_chunk, len(H))
            self._validate_features(X, X, reset=False)
            return W
        matrix = validate_matrix(
            X, config, weights=weights, min_rank=len(H), thread_count=context.thread_count
        )
        self._validate_features(X, matrix.X, reset=False)
        with track_progress(context, config, self.verbose) as context:
            result = fit_activations(solver, Problem(matrix, config, len(H)), context, H)
            report_convergence(result, config, context)
        return result.W

    def _fit(self, X: Any, W: Any, H: Any, weights: Any) -> Any:
        result, matrix = self._factorize(X, W, H, weights, evaluate=True)
        self._validate_features(X, matrix.X, reset=True)
        self._store_result(result)
        self.loss_curve_ = result.error_history
        return result.W

    def _factorize(
        self, X: Any, W: Any, H: Any, weights: Any, *, evaluate: bool
    ) -> tuple[FitResult, InputMatrix]:
        """Fit without setting any attribute. `evaluate` also computes the reconstruction error."""
        solver, problem, context = self._prepare_fit(X, W, H, weights)
        config = problem.config
        if isinstance(solver, MultiplicativeSolver):
            warn_about_zero_initialization(config)
        with track_progress(context, config, self.verbose) as context:
            result = fit_factors(solver, problem, context, restart_count=self.n_init, evaluate=evaluate)
            report_convergence(result, config, context)
        return result, problem.matrix

    def _prepare_fit(self, X: Any, W: Any, H: Any, weights: Any) -> tuple[Solver, Problem, FitContext]:
        """Validate the parameters and the arguments."""
        (config, context), solver = self._validate_parameters(), get_solver(self.solver)
        if is_dask_array(X):
            matrix = self._validate_dask_array(X, config, solver, weights)
            context = context._replace(thread_count=1)  # the workers use the cores
        else:
            matrix = validate_matrix(
                X,
                config,
                weights=weights,
                min_rank=get_min_rank(self.n_components),
                thread_count=context.thread_count,
            )
        problem = self._add_fixed_components(create_problem(matrix, config, self.n_components, W, H))
        return solver, problem, context

    def _validate_dask_array(self, X: Any, config: SolverConfig, solver: Solver, weights: Any) -> InputMatrix:
        from .._backends.dask import validate_dask_array

        if not solver.supports_dask:
            raise IncompatibleInputError(
                f"solver={self.solver!r} cannot fit a Dask array. Use {{parameter}}.", "solver", "auto"
            )
        return validate_dask_array(X, config, weights, self.n_threads or 1)

    def _add_fixed_components(self, problem: Problem) -> Problem:
        if self.fixed_components is None:
            return problem
        components = validate_factor(
            self.fixed_components, "fixed_components", (None, problem.matrix.shape[1])
        )
        if len(components) > problem.rank:
            raise ValueError(
                f"fixed_components has {len(components)} rows, more than n_components={problem.rank}."
            )
        return problem._replace(fixed_components=components)


def _transform_chunk(
    solver: Solver, config: SolverConfig, H: Array, chunk: InputMatrix, context: FitContext
) -> Array:
    return fit_activations(solver, Problem(chunk, config, len(H)), context, H).W
