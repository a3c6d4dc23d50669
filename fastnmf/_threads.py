"""The thread state that all compiled modules share, and the CPU affinity that OpenMP's binding changes."""

import ctypes
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_BINDING_VARIABLES = ("OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY")

thread_local = threading.local()  # `pool` is the capsule of the thread's ThreadPool; see _kernels/parallel/
# A pool reads these when it is created.
allows_openmp = os.environ.get("FASTNMF_OPENMP") != "0"
guards_oversubscription = True


def _find_openmp_place_cpus() -> set[int]:
    """Return the CPUs to which the loaded OpenMP runtimes may bind threads; empty if binding is off."""
    if not hasattr(os, "sched_setaffinity") or not any(name in os.environ for name in _BINDING_VARIABLES):
        return set()
    from threadpoolctl import get_cached_controller

    cpus: set[int] = set()
    for controller in get_cached_controller().select(user_api="openmp").lib_controllers:
        runtime = controller.dynlib
        for place in range(runtime.omp_get_num_places()):
            place_cpus = (ctypes.c_int * runtime.omp_get_place_num_procs(place))()
            runtime.omp_get_place_proc_ids(place, place_cpus)
            cpus.update(place_cpus)
    return cpus


@contextmanager
def unpin_thread() -> Iterator[None]:
    """Let the calling thread, and the threads that it starts meanwhile, run on all of OpenMP's places.

    With OMP_PROC_BIND or OMP_PLACES, loading an OpenMP runtime pins the main thread to the first place. New
    threads, CPU counts and any other OpenMP runtime would then see only that place.
    """
    place_cpus = _find_openmp_place_cpus()
    if not place_cpus:
        yield
        return
    original_cpus = os.sched_getaffinity(0)
    os.sched_setaffinity(0, place_cpus)
    try:
        yield
    finally:
        os.sched_setaffinity(0, original_cpus)


def _reset_after_fork() -> None:
    """A forked child has none of its parent's threads, and GNU OpenMP would wait for them forever."""
    global thread_local, allows_openmp
    thread_local, allows_openmp = threading.local(), False


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)
