"""One chunk of a distributed backend: its rows of the row factor, and a `CpuBackend` around them."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from .._core_types import UpdateOrder, UpdateResult, UpdateSpec
from .._problem.config import DEFAULT_TOL, FitContext, Problem
from .._problem.matrix import Array
from .cpu import CpuBackend
from .cpu_engine import set_scaled_values
from .layout import Layout

if TYPE_CHECKING:
    from .._runtime import Factor

_MAX_ITERATES = 3  # the most that any solver keeps of the row factor


class ChunkState:
    """The iterates of a chunk's row factor after the operation `version`. It pickles, and refers to no X."""

    def __init__(self, token: str) -> None:
        self.token = token
        self.version = -1
        self.factor: Factor | None = None
        self.iterates: list[Array] = []  # in place of `factor`, after unpickling

    def get_iterates(self) -> list[Array]:
        if (factor := self.factor) is None:
            return self.iterates
        return [factor.get_values(buffer=buffer) for buffer in range(factor.buffer_count)]

    def __getstate__(self) -> dict[str, Any]:
        # A running task sets `version` to -1 and modifies the factor, so a copy would be inconsistent.
        version = self.version
        return {
            "token": self.token,
            "version": version,
            "factor": None,
            "iterates": self.get_iterates() if version >= 0 else [],
        }

    def __sizeof__(self) -> int:
        if (factor := self.factor) is None:
            return sum(iterate.nbytes for iterate in self.iterates)
        return factor.buffer_count * factor.panels.nbytes


class CpuChunkBackend(CpuBackend):
    """Lives for one task, so that between tasks nothing keeps a spilled chunk of X in memory."""

    def __init__(self, problem: Problem, layout: Layout, context: FitContext, row_offset: int) -> None:
        super().__init__(problem, layout, context)
        self.row_offset = row_offset

    def load_state(self, state: ChunkState) -> None:
        if state.factor is not None and state.factor.panels.dtype == self.layout.precision:
            self._W = self._row_factor = state.factor
            return
        for buffer, iterate in enumerate(state.get_iterates()):
            self._row_factor.set_values(iterate, buffer=buffer)

    def save_state(self, state: ChunkState, version: int) -> None:
        state.factor, state.iterates, state.version = self._row_factor, [], version

    def recover_state(self) -> None:
        """Replace a lost row factor by the solution for the current column factor."""
        config = self.problem.config
        self.solve_rows(config.max_iter, config.tol or DEFAULT_TOL)
        self._row_factor.replicate_iterate(_MAX_ITERATES)

    def set_scaled_row_factor(self, values: Array, divisor: float) -> None:
        set_scaled_values(self._row_factor, np.broadcast_to(values, self._row_factor.shape), divisor)

    def update_row_factor(self, update: UpdateSpec, permutations: Array | None) -> UpdateResult:
        self._permutations = permutations
        engine = self._prepare_engine(UpdateOrder.ROWS_THEN_COLUMNS)
        # A cached numerator would not survive `recover_state`.
        result = engine.update_row_factor(replace(update, numerator_buffer=None))
        return replace(result, statistics=engine.get_statistics()) if update.accumulate_statistics else result

    def select_iterate(self, buffer: int) -> None:
        self._row_factor.select_iterate(buffer)

    def get_local_rows(self, indices: Array) -> Array:
        """Return the rows of the row factor at those of the global `indices` that lie in this chunk."""
        indices = indices - self.row_offset
        return self.get_row_factor(indices[(indices >= 0) & (indices < self.shape[0])])

    def replace_component(self, component: int, row_index: int, column_values: Array) -> None:
        """`row_index` is global."""
        super().replace_component(component, row_index - self.row_offset, column_values)
