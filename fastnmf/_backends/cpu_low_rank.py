"""HALS on a low-rank approximation Y V^T of the oriented matrix, without forming it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._core_types import UpdateResult, UpdateSpec
from .._problem.matrix import Array
from .._runtime import get_core
from .cpu_engine import FROBENIUS_SPEC, get_shuffled_permutations


class LowRankMatrix(NamedTuple):
    """`left @ right.T`, in the precision of the iterations. The columns of `right` are orthonormal."""

    left: Array
    right: Array


class _LowRankRows:
    """Implements `RemoteRows` by an engine on the narrow matrix [Y, 0].

    A row update reads the column factor G only through Y V^T G and G^T G. Both are unchanged for the matrix
    [Y, 0] and the factor [V^T G; R], where R^T R is the Gram matrix of the part of G that V does not span.
    """

    is_weighted = False

    def __init__(self, matrix: LowRankMatrix, rank: int) -> None:
        core, self._right = get_core(matrix.left.dtype), matrix.right
        self.shape = len(matrix.left), len(matrix.right)
        padded = np.pad(matrix.left, ((0, 0), (0, rank)))
        self.engine = core.FactorizationEngine(
            core.Matrix(padded),
            core.Factor(padded.shape[0], rank),
            core.Factor(padded.shape[1], rank),
            FROBENIUS_SPEC,
            permutations=get_shuffled_permutations(rank),
        )

    def update_row_factor(self, update: UpdateSpec, column_factor: Array) -> UpdateResult:
        projection = self._right.T @ column_factor
        eigenvalues, eigenvectors = np.linalg.eigh(
            column_factor.T @ column_factor - projection.T @ projection
        )
        remainder = (eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))).T
        self.engine.column_factor.set_values(np.vstack([projection, remainder]))
        self.engine.prepare_updates()
        result = self.engine.update_row_factor(update)
        if not update.accumulate_statistics:
            return result
        statistics = self.engine.get_statistics()
        numerator = self._right @ statistics.numerator[: len(projection)]
        return replace(result, statistics=replace(statistics, numerator=numerator))

    def select_iterate(self, buffer: int) -> None:
        self.engine.row_factor.select_iterate(buffer)


def factorize_low_rank(
    matrix: LowRankMatrix, initial_column_factor: Array, max_iter: int, tol: float
) -> tuple[Array, Array]:
    """Run the default solver's iterations for the Frobenius loss, and return the row and column factors."""
    core, rank = get_core(matrix.left.dtype), initial_column_factor.shape[1]
    rows, column_factor = _LowRankRows(matrix, rank), core.Factor(*initial_column_factor.shape)
    column_factor.set_values(initial_column_factor)
    engine = core.FactorizationEngine(
        rows,
        core.Factor(0, rank),
        column_factor,
        FROBENIUS_SPEC,
        permutations=get_shuffled_permutations(rank),
    )
    engine.run_accelerated_solver(max_iter, tol)
    return rows.engine.row_factor.get_values(), column_factor.get_values()
