"""Selects the compiled core and the thread count, and limits the BLAS. No other module imports `_core`."""

import os
import platform
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from . import _threads
from ._threads import unpin_thread as unpin_thread
from ._version import __version__

if TYPE_CHECKING:
    from threadpoolctl import LibController, ThreadpoolController

    from . import _core
    from ._core import ActivationSolver as ActivationSolver
    from ._core import Factor as Factor
    from ._core import FactorizationEngine as FactorizationEngine
    from ._core import Matrix as Matrix

    class Core:
        """The static type of a compiled module. A module cannot be named in an annotation."""

        REAL_DTYPE = _core.REAL_DTYPE
        STORAGE_DTYPES = _core.STORAGE_DTYPES
        NAMED_LOSSES = _core.NAMED_LOSSES
        Matrix: type[_core.Matrix]
        Factor: type[_core.Factor]
        FactorizationEngine: type[_core.FactorizationEngine]
        ActivationSolver: type[_core.ActivationSolver]
        compute_activation_norms = staticmethod(_core.compute_activation_norms)
        inspect_csr_indices = staticmethod(_core.inspect_csr_indices)
        gather_rows = staticmethod(_core.gather_rows)
        scale_csr = staticmethod(_core.scale_csr)
        transpose_csr = staticmethod(_core.transpose_csr)
        compute_bitwise_max = staticmethod(_core.compute_bitwise_max)
        compute_varimax_rotation = staticmethod(_core.compute_varimax_rotation)
        select_extreme_points = staticmethod(_core.select_extreme_points)
        ViterbiKernel: type[_core.ViterbiKernel]
        align_chain = staticmethod(_core.align_chain)
        compute_forward_variables = staticmethod(_core.compute_forward_variables)
        compute_mixture_log_densities = staticmethod(_core.compute_mixture_log_densities)
        get_cpu_targets = staticmethod(_core.get_cpu_targets)
        get_openmp_thread_count = staticmethod(_core.get_openmp_thread_count)
        get_parallel_seconds = staticmethod(_core.get_parallel_seconds)


FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
# Targets that need no CPU detection, the fastest last. A universal2 build has "neon" on x86-64 too.
_PORTABLE_TARGETS = ["emulated_avx2", "emulated_avx512", "emulated_neon", "baseline"]
if platform.machine().lower() in ("arm64", "aarch64"):
    _PORTABLE_TARGETS.append("neon")


def _import_core(target: str, precision: np.dtype[Any]) -> Core:
    return cast("Core", import_module(f"._core_{target}_{precision.name}", __package__))


def _is_built(target: str) -> bool:
    return find_spec(f"{__package__}._core_{target}_float64") is not None


def get_runnable_targets() -> list[str]:
    """Return the compiled targets that this CPU supports, the fastest last."""
    portable_targets = list(filter(_is_built, _PORTABLE_TARGETS))
    if not portable_targets:
        raise ImportError(
            f"The compiled core of fastnmf is missing from {Path(__file__).parent}. In a source checkout, "
            "run `make` or `pip install -e .` to build it, or start Python in another directory to use an "
            "installed copy."
        )
    cpu_targets = _import_core(portable_targets[-1], FLOAT64).get_cpu_targets()
    return portable_targets + list(filter(_is_built, cpu_targets))


def select_target(name: str | None) -> None:
    """Load the target `name`, or the fastest one if `name` is None or empty."""
    global target, _cores
    runnable_targets = get_runnable_targets()
    selected = name.strip().lower() if name else runnable_targets[-1]
    if selected not in runnable_targets:
        raise ImportError(
            f"FASTNMF_ISA is {name!r}, but this build on this CPU runs only {', '.join(runnable_targets)}."
        )
    _cores = {precision: _import_core(selected, precision) for precision in (FLOAT32, FLOAT64)}
    target = selected


def get_core(precision: np.dtype[Any]) -> Core:
    """Return the compiled core that computes in `precision`, float32 or float64."""
    return _cores[precision]


@cache
def _find_libraries() -> ThreadpoolController:
    """Return the controller of the BLAS and OpenMP libraries, after loading those that a fit can use."""
    from threadpoolctl import ThreadpoolController

    import_module("scipy.linalg")
    if not _cores[FLOAT64].get_openmp_thread_count():
        import_module("sklearn")
    return ThreadpoolController()


@cache
def _count_usable_cpus() -> int:
    from joblib import cpu_count  # reads container quotas, which OpenMP does not; slow to import

    with unpin_thread():
        return cpu_count()


def _get_default_thread_count() -> int:
    """Return OpenMP's thread count, which OMP_NUM_THREADS and threadpoolctl set.

    A build without OpenMP follows the runtime that scikit-learn loads.
    """
    if thread_count := _cores[FLOAT64].get_openmp_thread_count():
        return thread_count
    runtimes = [library for library in _find_libraries().lib_controllers if library.user_api == "openmp"]
    return min((runtime.num_threads for runtime in runtimes), default=_count_usable_cpus())


def get_thread_count(requested: int | None = None) -> int:
    """Return the threads that a computation may use now. Only OMP_NUM_THREADS can exceed the usable CPUs."""
    thread_count = _get_default_thread_count() if requested is None else requested
    if thread_count <= 1 or (requested is None and os.environ.get("OMP_NUM_THREADS")):
        return max(thread_count, 1)
    return min(thread_count, _count_usable_cpus())


class _BlasLimit:
    """Limits the BLAS to one thread. Of concurrent holders, the last restores the process-wide settings."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holder_count = 0
        self.original_counts: list[tuple[LibController, int]] = []

    @contextmanager
    def hold(self) -> Iterator[None]:
        process_wide, thread_scoped = _group_blas_libraries()
        with self.lock:
            if not self.holder_count:
                self.original_counts = _set_thread_counts([(library, 1) for library in process_wide])
            self.holder_count += 1
        try:
            with thread_scoped.limit(limits=1) if thread_scoped.lib_controllers else nullcontext():
                yield
        finally:
            with self.lock:
                self.holder_count -= 1
                if not self.holder_count:
                    _set_thread_counts(self.original_counts)


@cache
def _group_blas_libraries() -> tuple[list[LibController], ThreadpoolController]:
    """Return the BLAS libraries with a process-wide limit, and a controller of those with one per thread."""
    blas = _find_libraries().select(user_api="blas")
    thread_scoped = blas.select(internal_api="mkl", threading_layer="openmp")  # matches either
    return [
        library for library in blas.lib_controllers if library not in thread_scoped.lib_controllers
    ], thread_scoped


def _set_thread_counts(counts: list[tuple[LibController, int]]) -> list[tuple[LibController, int]]:
    """Set each library's thread count, and return the previous counts of those that changed.

    threadpoolctl lets only the first thread that sets OpenBLAS's count change it, until that thread leaves a
    limiter. So a count may stay as it is, and the limiter below, which changes nothing, ends our control.
    """
    previous_counts = [(library, library.num_threads) for library, _ in counts]
    changes = [(library, count) for library, count in counts if library.num_threads != count]
    if not changes:
        return []
    with _get_empty_controller().limit():
        for library, count in changes:
            library.set_num_threads(count)
    return [(library, count) for library, count in previous_counts if library.num_threads != count]


@cache
def _get_empty_controller() -> ThreadpoolController:
    return _find_libraries().select(user_api=[])


def limit_blas_threads() -> AbstractContextManager[None]:
    """Return a context for small BLAS calls between kernels: woken BLAS threads would spin on our cores."""
    return _blas_limit.hold()


def _reset_after_fork() -> None:
    """Another thread may have held the lock, and the child may be given other CPUs."""
    global _blas_limit
    _blas_limit = _BlasLimit()
    _count_usable_cpus.cache_clear()


def show_config() -> None:
    """Print the version, the instruction set in use and the thread count.

    Examples
    --------
    >>> show_config()  # doctest: +SKIP
    fastnmf 0.1.0
    instruction set: avx2 (of baseline, avx2)
    OpenMP: yes
    threads: 8
    """
    uses_openmp = _threads.allows_openmp and _cores[FLOAT64].get_openmp_thread_count()
    print(f"fastnmf {__version__}")
    print(f"instruction set: {target} (of {', '.join(get_runnable_targets())})")
    print(f"OpenMP: {'yes' if uses_openmp else 'no, using the built-in thread pool'}")
    print(f"threads: {get_thread_count()}")


target: str
_cores: dict[np.dtype[Any], Core]
_blas_limit = _BlasLimit()
with unpin_thread():  # OpenMP takes its places from the affinity at the time that it is loaded
    select_target(os.environ.get("FASTNMF_ISA"))
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)
