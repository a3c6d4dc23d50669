"""The `MiniBatchNMF` estimator."""

from typing import Any, Self

import numpy as np

from .._problem.config import Problem, SolverConfig
from .._problem.matrix import Array, InputMatrix
from .._problem.validation import validate_matrix
from .._solvers.online import (
    OnlineConfig,
    OnlineState,
    fit_batch,
    fit_batches,
    initialize_online_state,
    solve_batch_activations,
)
from ._arguments import (
    create_problem,
    get_min_rank,
    is_dask_array,
    report_convergence,
    track_progress,
    warn_about_zero_initialization,
)
from ._base import BaseNMF


class MiniBatchNMF(BaseNMF):
    """NMF learned from one batch of rows at a time, with the iterates of scikit-learn's `MiniBatchNMF`.

    Use it for streams, through `partial_fit`. Where all of X is available, even as a memory map, `NMF` is
    faster and reaches a lower loss.

    Parameters
    ----------
    n_components, beta_loss, alpha_W, alpha_H, l1_ratio, random_state, verbose, n_threads
        As for `NMF`.
    init : {"random", "nndsvd", "nndsvda", "nndsvdar", "custom"} or None, default=None
        As for `NMF`. With "custom", a given H of the factors' dtype becomes `components_`, and is updated
        in place.
    batch_size : int, default=1024
    tol : float, default=1e-4
        Stop when a step changes H by at most this fraction of its norm. 0 disables the rule.
    max_no_improvement : int or None, default=10
        Stop after this many steps without a new minimum of the smoothed cost. None disables the rule.
    max_iter : int, default=200
        The maximum number of passes over X.
    forget_factor : float, default=0.7
        The weight that a batch keeps after one pass over X. 1 forgets nothing.
    fresh_restarts : bool, default=False
        Solve each batch's W from constants, instead of updating it once. `partial_fit` always does.
    fresh_restarts_max_iter : int, default=30
    transform_max_iter : int or None, default=None
        None means `max_iter`.

    Attributes
    ----------
    components_, n_components_, reconstruction_err_, n_iter_, n_features_in_, feature_names_in_
        As for `NMF`. `partial_fit` sets neither `reconstruction_err_` nor `n_iter_`.
    n_steps_ : int
        The number of batches processed.
    running_sums_ : ndarray of shape (2, n_components, n_features)
        The numerator and denominator of H's update, from which `partial_fit` resumes.
    fading_ : float
        The forgetting factor, which multiplies the running sums in each step.
    data_scale_ : float
        What the solver divides X by: 1 if 0.01 <= max(X) <= 1e6, where it has scikit-learn's iterates, and
        max(X) otherwise. `running_sums_` has that scale.

    Examples
    --------
    >>> import numpy as np
    >>> from fastnmf import MiniBatchNMF
    >>> model = MiniBatchNMF(2, random_state=0)
    >>> for batch in np.random.default_rng(0).random((3, 50, 8)):
    ...     model = model.partial_fit(batch)
    >>> model.n_steps_, model.components_.shape
    (3, (2, 8))
    """

    def __init__(
        self,
        n_components: int | str | None = "auto",
        *,
        init: str | None = None,
        batch_size: int = 1024,
        beta_loss: str | float = "frobenius",
        tol: float = 1e-4,
        max_no_improvement: int | None = 10,
        max_iter: int = 200,
        alpha_W: float = 0.0,
        alpha_H: float | str = "same",
        l1_ratio: float = 0.0,
        forget_factor: float = 0.7,
        fresh_restarts: bool = False,
        fresh_restarts_max_iter: int = 30,
        transform_max_iter: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
        n_threads: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.init = init
        self.batch_size = batch_size
        self.beta_loss = beta_loss
        self.tol = tol
        self.max_no_improvement = max_no_improvement
        self.max_iter = max_iter
        self.alpha_W = alpha_W
        self.alpha_H = alpha_H
        self.l1_ratio = l1_ratio
        self.forget_factor = forget_factor
        self.fresh_restarts = fresh_restarts
        self.fresh_restarts_max_iter = fresh_restarts_max_iter
        self.transform_max_iter = transform_max_iter
        self.random_state = random_state
        self.verbose = verbose
        self.n_threads = n_threads

    def fit(self, X: Any, y: Any = None, W: Any = None, H: Any = None) -> Self:
        """Learn the components of X. The arguments are those of `fit_transform`."""
        self._fit(X, W, H)
        return self

    def fit_transform(self, X: Any, y: Any = None, W: Any = None, H: Any = None) -> Any:
        """Learn the components of X (n_samples, n_features), and return its activations.

        W and H are the initial factors, with ``init="custom"``.
        """
        return self._fit(X, W, H)

    def partial_fit(self, X: Any, y: Any = None, W: Any = None, H: Any = None) -> Self:
        """Learn from one more batch X (n_samples, n_features). The first call initializes H from it."""
        (config, context), online_config = self._validate_parameters(), self._get_online_config()
        matrix, is_fitted = self._validate_batch(X, config), self.__sklearn_is_fitted__()
        if is_fitted:
            self._validate_features(X, matrix.X, reset=False)
            problem = Problem(matrix, config, len(self.components_))
            state = OnlineState(
                self.components_, self.running_sums_, self.fading_, self._get_data_scale(), self.n_steps_
            )
        else:
            problem = self._create_problem(matrix, config, W, H)
            _, state = initialize_online_state(problem, online_config, context)
        next_state = fit_batch(problem, online_config, context, state)
        if not is_fitted:
            self._validate_features(X, matrix.X, reset=True)
        self._store_state(next_state, state.H)
        return self

    def transform(self, X: Any) -> Any:
        """Return the activations W (n_samples, n_components) of X for the learned components."""
        H = self._get_fitted_components()
        config, context = self._validate_parameters()
        matrix = self._validate_batch(X, config)
        self._validate_features(X, matrix.X, reset=False)
        max_iter = self._get_online_config().transform_max_iter
        return solve_batch_activations(
            Problem(matrix, config, len(H)), context, H, self._get_data_scale(), max_iter
        )

    def _fit(self, X: Any, W: Any, H: Any) -> Array:
        (config, context), online_config = self._validate_parameters(), self._get_online_config()
        problem = self._create_problem(self._validate_batch(X, config), config, W, H)
        with track_progress(context, config, self.verbose) as context:
            W, initial_state = initialize_online_state(problem, online_config, context)
            result, state = fit_batches(problem, online_config, context, W, initial_state)
            self._validate_features(X, problem.matrix.X, reset=True)
            self._store_result(result)
            self._store_state(state, initial_state.H)
            report_convergence(result, config, context)
        return result.W

    def _get_online_config(self) -> OnlineConfig:
        return OnlineConfig(
            self.batch_size,
            self.max_no_improvement,
            self.forget_factor,
            self.fresh_restarts,
            self.fresh_restarts_max_iter,
            self.transform_max_iter or self.max_iter,
        )

    def _get_data_scale(self) -> float:
        """`transform` also works with a `components_` that was assigned, and not fitted."""
        return getattr(self, "data_scale_", 1.0)

    def _validate_batch(self, X: Any, config: SolverConfig) -> InputMatrix:
        if is_dask_array(X):
            raise ValueError(
                "MiniBatchNMF does not support Dask arrays. Use NMF, or pass each chunk to partial_fit."
            )
        return validate_matrix(X, config, min_rank=get_min_rank(self.n_components))

    def _create_problem(self, matrix: InputMatrix, config: SolverConfig, W: Any, H: Any) -> Problem:
        problem = create_problem(matrix, config, self.n_components, W, H)
        warn_about_zero_initialization(config)
        return problem

    def _store_state(self, state: OnlineState, previous_H: Array) -> None:
        """Like scikit-learn, update `previous_H` in place if it is writable."""
        if previous_H.flags.writeable:
            previous_H[:] = state.H
        self.components_ = previous_H if previous_H.flags.writeable else state.H
        self.n_components_, self.n_steps_ = len(state.H), state.step_count
        self.running_sums_, self.fading_ = state.running_sums, state.forgetting_factor
        self.data_scale_ = state.data_scale
