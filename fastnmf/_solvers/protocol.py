"""What the driver needs of a solver."""

from typing import Protocol

from .._problem.config import FitContext, Problem
from .._problem.matrix import Array
from .._problem.result import FitResult


class Solver(Protocol):
    @property
    def supports_dask(self) -> bool: ...

    @property
    def supports_axis_scales(self) -> bool:
        """Whether row and feature weights may be replaced by a scaling of X, which changes the iterates."""

    def check_problem(self, problem: Problem) -> None:
        """Raise IncompatibleInputError if the solver does not support the loss or the matrix."""

    def fit(self, problem: Problem, context: FitContext) -> FitResult:
        """Find W and H. At least one component is not fixed."""

    def transform(self, problem: Problem, context: FitContext, H: Array) -> FitResult:
        """Find W for a fixed H."""

    def evaluate_result(self, problem: Problem, context: FitContext, result: FitResult) -> FitResult:
        """Set the `reconstruction_error` of the returned factors, and complete the `error_history`."""
