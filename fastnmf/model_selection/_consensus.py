"""The `ConsensusNMF` estimator."""

from typing import Any, ClassVar, Self

import numpy as np
from threadpoolctl import threadpool_limits

from .._errors import InvalidParameterError
from .._initialization.random import create_generator
from .._problem.config import FitContext, Problem
from .._problem.parameters import NON_NEGATIVE_NUMBER
from .._progress import ProgressCallback
from .._runtime import limit_blas_threads
from .._solvers.driver import fit_activations, fit_factors
from .._solvers.protocol import Solver
from ..decomposition import NMF
from ._arguments import SINGLE_THREAD_CONTEXT, resolve_progress
from ._restarts import fit_restarts


class ConsensusNMF(NMF):
    """The components that random restarts of `NMF` agree on (Kotliar et al., 2019).

    The components of all restarts are scaled to unit norm, outliers are dropped, and the rest are clustered
    by k-means. Each cluster's median is a component, and W is solved for the medians.

    Parameters
    ----------
    n_components : int, "auto" or None, default="auto"
        The rank. `select_rank` estimates it. None and "auto" mean one component for each feature.
    n_init : int, default=100
        The number of restarts.
    distance_threshold : float, default=0.5
        A component is an outlier if its mean Euclidean distance to its ``0.3 * n_init`` nearest neighbors
        is larger. Distances are at most sqrt(2), so 2 keeps every component.

    The other parameters are those of `NMF`.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        Any fixed components, then the learned ones in descending order of usage: their sum in W H. Without a
        penalty, each learned row has unit norm.
    stability_ : ndarray of shape (n_components,)
        The mean silhouette of each component's cluster: 1 if the restarts agree exactly, and near 0 if the
        cluster overlaps another. It is 1 for a fixed component.
    support_ : ndarray of shape (n_components,)
        The fraction of the restarts that contribute to each component's cluster.
    silhouette_ : float
        The mean silhouette of all components that are not outliers.
    reconstruction_err_ : float
        sqrt(2 * divergence) of the consensus.
    n_iter_ : int
        The most iterations of a restart.
    n_components_, n_features_in_, feature_names_in_
        As in `NMF`.
    """

    __metadata_request__fit: ClassVar = {"weights": True}

    def __init__(
        self,
        n_components: int | str | None = "auto",
        *,
        n_init: int = 100,
        distance_threshold: float = 0.5,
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
        n_threads: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.n_init = n_init
        self.distance_threshold = distance_threshold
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
        self.n_threads = n_threads

    def fit(  # type: ignore[override]
        self, X: Any, y: Any = None, *, weights: Any = None, progress: ProgressCallback | None = None
    ) -> Self:
        """Learn the consensus components of X. The arguments are those of `fit_transform`."""
        self._fit_input(X, weights, progress)
        return self

    def fit_transform(  # type: ignore[override]
        self, X: Any, y: Any = None, *, weights: Any = None, progress: ProgressCallback | None = None
    ) -> Any:
        """Learn the consensus components of X, and return its activations W (n_samples, n_components).

        `X` and `weights` are as in `NMF`. `progress` is called as ``progress(completed, n_init)``.
        """
        return self._fit_input(X, weights, progress)

    def _fit_input(self, X: Any, weights: Any, progress: ProgressCallback | None) -> Any:
        solver, problem, context = self._prepare_fit(X, None, None, weights)
        with resolve_progress(progress, self.verbose, "Restarts") as progress:
            W = self._fit_problem(solver, problem, context, progress)
        self._validate_features(X, problem.matrix.X, reset=True)
        return W

    def _fit_problem(
        self, solver: Solver, problem: Problem, context: FitContext, progress: ProgressCallback | None
    ) -> Any:
        from ._clustering import cluster_components  # its imports take longer than a small fit

        NON_NEGATIVE_NUMBER.check_value("distance_threshold", self.distance_threshold)
        fixed_count, generator = problem.fixed_count, create_generator(context.random_state)
        if fixed_count == problem.rank:
            raise InvalidParameterError(
                f"'{{parameter}}' must exceed the {fixed_count} fixed components.", "n_components"
            )
        # The rounding of BLAS and of k-means depends on their thread counts.
        with limit_blas_threads(), threadpool_limits(1, "openmp"):
            restart_components, iteration_count = fit_restarts(
                solver, problem, self.n_init, generator, context.thread_count, progress
            )
            consensus = cluster_components(
                restart_components, self.distance_threshold, int(generator.integers(2**32))
            )
        H = consensus.components * (consensus.norms[:, None] if problem.config.is_penalized else 1)
        H = np.vstack([problem.fixed_components, H]) if fixed_count else H
        H = H.astype(problem.matrix.dtype)
        W = fit_activations(
            solver, Problem(problem.matrix, problem.config, len(H)), SINGLE_THREAD_CONTEXT, H
        ).W
        usage = np.asarray(W.sum(axis=0, dtype=np.float64)) * H.sum(axis=1)
        free_order = np.argsort(-usage[fixed_count:], kind="stable")
        H[fixed_count:] = H[fixed_count:][free_order]
        # W depends on the order within `tol`, so it is solved again to equal the result of `transform`.
        result = fit_factors(solver, problem._replace(fixed_components=H), SINGLE_THREAD_CONTEXT)
        self._store_result(result._replace(iteration_count=iteration_count))
        self.stability_, self.support_ = (
            np.concatenate([np.ones(fixed_count), values[free_order]])
            for values in (consensus.stability, consensus.support)
        )
        self.silhouette_ = consensus.silhouette
        return result.W
