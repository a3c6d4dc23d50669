"""Projections of a matrix in this process, for the SVD and the row sample."""

from typing import Any

import numpy as np

from .._core_types import LossKernel
from .._problem.config import FitContext
from .._problem.matrix import Array, InputMatrix
from .._runtime import get_core
from .cpu_engine import FROBENIUS_SPEC, create_matrix_view


def compute_signed_squares(vectors: Array, thread_count: int = 1) -> Array:
    """Return the squared norms of the positive and of the negative part of each column: (2, column_count)."""
    factor = get_core(vectors.dtype).Factor(*vectors.shape, thread_count=thread_count)
    factor.set_values(vectors)
    return factor.compute_signed_squares()


class CpuProjector:
    """Implements `Projector` on the compiled core. Y is the row factor of its engine."""

    def __init__(
        self,
        matrix: InputMatrix,
        sketch_size: int,
        precision: np.dtype[Any],
        transposed: bool,
        context: FitContext,
    ) -> None:
        core = get_core(precision)
        matrix = matrix.fill_unobserved() if matrix.is_sparse else matrix
        shape = matrix.shape[::-1] if transposed else matrix.shape
        row_factor, column_factor = (
            core.Factor(length, sketch_size, thread_count=context.thread_count) for length in shape
        )
        self._engine = core.FactorizationEngine(
            create_matrix_view(core, matrix, matrix.max_value or 1.0, transposed, context.thread_count),
            row_factor,
            column_factor,
            FROBENIUS_SPEC,
            thread_count=context.thread_count,
            loss_kernel=LossKernel.GRAM,
            iteration_callback=context.iteration_callback,
        )

    def project(self, basis: Array) -> tuple[Array, Array]:
        return self._engine.project(basis)

    def compute_signed_squares(self, rotation: Array) -> Array:
        return self._engine.row_factor.multiply(rotation).compute_signed_squares()

    def compute_squared_row_norms(self, rotation: Array, scales: Array) -> Array:
        squares = self._engine.row_factor.multiply(rotation)
        squares.square_entries()
        return squares.multiply(np.square(scales.T)).get_values(transposed=True)

    def compute_left_vectors(self, rotation: Array) -> Array:
        return self._engine.row_factor.multiply(rotation).get_values()
