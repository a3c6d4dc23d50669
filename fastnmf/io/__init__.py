"""Matrices and tables in files."""

from .matrix import Matrix
from .registry import read_matrix

__all__ = ["Matrix", "read_matrix"]
