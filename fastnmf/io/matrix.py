"""The options and the result of every reader."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np


@dataclass(frozen=True)
class ReadOptions:
    """The keyword arguments of :func:`read_matrix`."""

    allow_missing: bool
    clip_negative: bool
    header: bool | None
    row_names: bool | None
    label_columns: int | None
    exclude: Sequence[str]
    encoding: str | None
    sheet: str | None
    layer: str | None
    raw_rate: int | None


@dataclass(frozen=True)
class Matrix:
    """The result of :func:`read_matrix`.

    Attributes
    ----------
    values : ndarray, memmap or sparse array of shape (n_rows, n_columns)
    row_names, column_names : sequence of str, or None where the file has none
    row_heading : str
        The heading above the row names.
    notes : sequence of str
        One sentence for each part of the file that was left out or changed.
    anndata : AnnData or None
        The annotated data of an ``.h5ad`` file, with the rows and columns of ``values``.
    """

    values: Any
    row_names: Sequence[str] | None = None
    column_names: Sequence[str] | None = None
    row_heading: str = ""
    notes: Sequence[str] = ()
    anndata: Any = field(default=None, repr=False)

    def add_note(self, note: str) -> Self:
        return replace(self, notes=[*self.notes, note])

    def select_columns(self, indices: np.ndarray) -> Self:
        return replace(
            self,
            values=(self.values.tocsr() if hasattr(self.values, "tocsr") else self.values)[:, indices],
            column_names=self.column_names and [self.column_names[index] for index in indices],
            anndata=None if self.anndata is None else self.anndata[:, indices],
        )

    def transpose(self) -> Self:
        return replace(
            self,
            values=self.values.T,
            row_names=self.column_names,
            column_names=self.row_names,
            row_heading="",
        )
