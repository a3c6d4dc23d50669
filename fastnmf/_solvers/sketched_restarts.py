"""Random restarts for the Frobenius loss that share one truncated SVD of X.

A restart converges on the SVD, where an iteration does not read X, and then on X in a few more iterations.
"""

import numpy as np

from .._backends import Layout, create_backend, create_projector
from .._backends.cpu_low_rank import LowRankMatrix, factorize_low_rank
from .._initialization.probe import estimate_typical_fraction
from .._initialization.random import create_generator, draw_column_factor
from .._initialization.svd import compute_truncated_svd
from .._problem.config import DEFAULT_TOL, FitContext, Problem
from .._problem.matrix import Array, InputMatrix
from .._runtime import FLOAT32
from .components import reinitialize_zero_components
from .iterations import run_iterations

# A smaller or less accurate SVD has fewer local minima than X, and would overstate the stability.
_OVERSAMPLING = 40  # singular vectors beyond twice the rank
_SVD_PASSES = 8
_MIN_COST_RATIO = 4  # of a product with X to one with the SVD
_MIN_PRODUCT_COST = 5e5  # in dense entries; below it, the interpreter's overhead cancels the gain
_MIN_TYPICAL_FRACTION = 0.1  # below it, a few huge entries dominate the SVD
_SKETCH_TOL_RATIO = 0.1  # iterations on the SVD are cheap, and must get past saddle points
_SKETCH_MAX_ITER = 500


def _get_sketch_size(problem: Problem) -> int:
    return 2 * problem.rank + _OVERSAMPLING


def is_sketch_suitable(problem: Problem) -> bool:
    """Return whether `SketchedRestarts` supports the problem, and is faster than independent fits."""
    matrix, config = problem.matrix, problem.config
    return (
        type(matrix) is InputMatrix
        and problem.is_quadratic
        and not (config.is_penalized or problem.fixed_count)
        and matrix.product_cost
        >= max(_MIN_PRODUCT_COST, _MIN_COST_RATIO * _get_sketch_size(problem) * sum(matrix.shape))
        and estimate_typical_fraction(matrix, config.loss) >= _MIN_TYPICAL_FRACTION
    )


class SketchedRestarts:
    """Holds the SVD. Concurrent restarts may share one instance."""

    def __init__(self, problem: Problem, context: FitContext, generator: np.random.Generator) -> None:
        matrix, size = problem.matrix, _get_sketch_size(problem)
        self._problem = problem
        self._layout = Layout(FLOAT32, matrix.max_value or 1.0, transposed=matrix.prefers_transpose)
        projector = create_projector(matrix, size, FLOAT32, self._layout.transposed, context)
        basis = generator.standard_normal((self._layout.orient(*matrix.shape)[1], size), np.float32)
        right = np.linalg.qr(compute_truncated_svd(projector, basis, _SVD_PASSES, size).right_vectors).Q
        projector.project(right)
        self._sketch = LowRankMatrix(projector.compute_left_vectors(np.eye(size)), right)

    def fit_components(self, context: FitContext) -> tuple[Array, int, bool]:
        """Return H at an arbitrary scale, the number of iterations on X, and whether they met `tol`."""
        config, generator = self._problem.config, create_generator(context.random_state)
        backend = create_backend(self._problem, self._layout, context)
        row_factor, column_factor = factorize_low_rank(
            self._sketch,
            draw_column_factor(backend.shape[1], self._problem.rank, generator),
            _SKETCH_MAX_ITER,
            _SKETCH_TOL_RATIO * DEFAULT_TOL,
        )
        backend.set_row_factor(row_factor)
        backend.set_column_factor(column_factor)
        reinitialize_zero_components(backend)
        history, converged = run_iterations(backend, config.max_iter, config.tol)
        return backend.get_components(), len(history), converged
