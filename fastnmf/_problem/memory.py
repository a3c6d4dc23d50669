"""Rejects factors that do not fit in the memory that this process may use."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from .._errors import InsufficientMemoryError

_MIN_CHECKED_BYTES = 1e8  # smaller factors skip the system calls
_CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")
# For each controller list in /proc/self/cgroup, the limit's file name. The list is empty in cgroup v2.
_LIMIT_FILE_NAMES = {"": "memory.max", "memory": "memory.limit_in_bytes"}


def check_memory(shape: tuple[int, int], rank: int, dtype: np.dtype[Any]) -> None:
    """Raise InsufficientMemoryError if two copies of the factors exceed the memory limit."""
    factor_bytes = (sum(shape) + rank) * rank * dtype.itemsize
    # Windows has no sysconf, and does not overcommit: there the allocation itself fails.
    if factor_bytes > _MIN_CHECKED_BYTES and hasattr(os, "sysconf"):
        limit = get_memory_limit()
        if 2 * factor_bytes > limit:
            raise InsufficientMemoryError(
                f"Factors of rank {rank} for a {shape[0]} x {shape[1]} matrix take "
                f"{factor_bytes / 1e9:,.1f} GB, and the solver needs at least twice that, but this process "
                f"may use {limit / 1e9:,.1f} GB. Lower {{parameter}}.",
                "n_components",
            )


def get_memory_limit() -> int:
    """Return the physical memory in bytes, or the limit of an enclosing cgroup if that is lower."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for path in _list_cgroup_limit_files():
        with suppress(OSError, ValueError):  # absent, or "max"
            limits.append(int(path.read_text()))
    return min(limits)


def _list_cgroup_limit_files() -> list[Path]:
    """List the limit files of this process's cgroup and its ancestors. In a container, the root has one."""
    paths: list[Path] = []
    with suppress(OSError):
        for line in _CGROUP_MEMBERSHIP.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if file_name := _LIMIT_FILE_NAMES.get(controllers):
                directory = Path(group.lstrip("/"))
                paths += [
                    _CGROUP_ROOT / controllers / ancestor / file_name
                    for ancestor in (directory, *directory.parents)
                ]
    return paths
