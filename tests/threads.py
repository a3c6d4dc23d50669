"""Runs tests on more threads than the machine has CPUs."""

import threading
from contextlib import contextmanager
from unittest.mock import patch

from fastnmf import _runtime, _threads


@contextmanager
def simulate_cpus(cpu_count=64, *, openmp=False):
    """Let `n_threads` reach `cpu_count`, on new pools whose oversubscription guard is off.

    The built-in pool is the default here, since its waiting threads yield their cores.
    """
    with (
        patch.object(_runtime, "_count_usable_cpus", lambda: cpu_count),
        patch.multiple(
            _threads, thread_local=threading.local(), allows_openmp=openmp, guards_oversubscription=False
        ),
    ):
        yield
