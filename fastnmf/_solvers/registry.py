"""The solver for each value of the `solver` parameter."""

from typing import Any

from .._problem.parameters import Domain
from .accelerated import AcceleratedSolver
from .coordinate_descent import CoordinateDescentSolver
from .multiplicative import MultiplicativeSolver
from .protocol import Solver

SOLVERS: dict[str, Solver] = {
    "auto": AcceleratedSolver(),
    "cd": CoordinateDescentSolver(),
    "mu": MultiplicativeSolver(),
}


def get_solver(name: Any) -> Solver:
    if not (isinstance(name, str) and name in SOLVERS):
        Domain(tuple(SOLVERS)).check_value("solver", name)
    return SOLVERS[name]
