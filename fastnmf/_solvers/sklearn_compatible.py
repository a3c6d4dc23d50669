"""What `mu` and `cd` share: scikit-learn's initialization, guards, and order of W and then H."""

from abc import ABC, abstractmethod

import numpy as np

from .._backends import Backend, Layout, create_backend
from .._initialization.sklearn_compatible import compute_sklearn_factors
from .._problem.config import FitContext, Problem
from .._problem.matrix import Array
from .._problem.result import FitResult
from .accelerated import AcceleratedSolver
from .objective import compute_reconstruction_error

_MIN_VECTORIZED_ROWS = 16  # fewer rows leave most SIMD lanes idle
_ZERO_FILL_FRACTION = 0.01  # of a factor's mean; multiplicative updates cannot leave zero


def plan_transform_layout(problem: Problem) -> Layout:
    """Transpose an X that has few rows, or that would otherwise be converted from CSC."""
    matrix, loss = problem.matrix, problem.config.loss
    if matrix.is_sparse and (loss.is_frobenius or loss.is_kullback_leibler) and not matrix.is_weighted:
        transposed = loss.is_frobenius and matrix.is_csc
    else:
        transposed = matrix.shape[0] < _MIN_VECTORIZED_ROWS and matrix.prefers_transpose
    return Layout(matrix.dtype, transposed=transposed, sklearn_compatible=True)


class SklearnCompatibleSolver(ABC):
    """Implements `Solver` with scikit-learn's iterates and stopping points."""

    supports_dask = False
    supports_axis_scales = False

    @abstractmethod
    def check_problem(self, problem: Problem) -> None: ...

    @abstractmethod
    def get_initial_activations(self, problem: Problem) -> Array | None:
        """Return the W that `transform` starts from, or None for zeros."""

    @abstractmethod
    def run_iterations(self, backend: Backend, *, update_H: bool) -> tuple[int, Array]:
        """Return the iteration count, and the errors that the stopping rule computed."""

    def fit(self, problem: Problem, context: FitContext) -> FitResult:
        W, H = problem.initial_factors or _compute_initial_factors(problem, context)
        transposed = problem.matrix.prefers_transpose and not problem.fixed_count
        layout = Layout(problem.matrix.dtype, transposed=transposed, sklearn_compatible=True)
        backend = create_backend(problem, layout, context)
        backend.set_factors(W, H)
        iteration_count, errors = self.run_iterations(backend, update_H=True)
        W, H = backend.get_activations(), np.ascontiguousarray(backend.get_components())
        return FitResult(W, H, iteration_count, iteration_count < problem.config.max_iter, errors)

    def transform(self, problem: Problem, context: FitContext, H: Array) -> FitResult:
        backend = create_backend(problem, plan_transform_layout(problem), context)
        backend.set_factors(self.get_initial_activations(problem), H)
        iteration_count, _ = self.run_iterations(backend, update_H=False)
        return FitResult(
            backend.get_activations(), H, iteration_count, iteration_count < problem.config.max_iter
        )

    def evaluate_result(self, problem: Problem, context: FitContext, result: FitResult) -> FitResult:
        error = compute_reconstruction_error(problem, context, result, sklearn_compatible=True)
        return result._replace(
            reconstruction_error=error, error_history=np.append(result.error_history, error)
        )


def _compute_initial_factors(problem: Problem, context: FitContext) -> tuple[Array, Array]:
    fixed_components, fixed_count = problem.fixed_components, problem.fixed_count
    if problem.matrix.is_weighted:  # X has no SVD, so one iteration of the default solver replaces it
        result = AcceleratedSolver().fit(
            problem._replace(config=problem.config._replace(max_iter=1)), context
        )
        W, H = (factor + _ZERO_FILL_FRACTION * factor.mean() for factor in (result.W, result.H))
        if fixed_count:
            H[:fixed_count] = fixed_components
        return W, H
    W, H = compute_sklearn_factors(problem, context)
    if fixed_count:  # `cd` would stop early on components of very different scales
        scale = fixed_components.mean(dtype=np.float64) / H.mean() if H.any() else 1
        W, H = W / scale, np.vstack([fixed_components, scale * H[: problem.rank - fixed_count]])
    return W, H
