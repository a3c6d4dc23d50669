"""The cost of one parallel region, and the time of whole fits, on OpenMP and on the built-in thread pool.

Usage: python benchmarks/parallel_overhead.py [THREAD_COUNT...]
"""

import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from fastnmf import NMF, _threads
from fastnmf._runtime import FLOAT64, get_core, get_thread_count

REGION_COUNT = 2000
FIT_SHAPES = {(300, 100): 50, (3000, 300): 10, (20_000, 400): 3}  # shape -> repeat count
RANK = 10


def measure_region_seconds(thread_count: int) -> float:
    """Return the median wall time of a region that has one trivial task for each thread."""
    core = get_core(FLOAT64)
    factor = core.Factor(thread_count, 1)
    factor.set_values(np.ones((thread_count, 1)))
    durations = []
    for _ in range(REGION_COUNT):
        start_seconds = core.get_parallel_seconds()
        norms = core.compute_activation_norms(factor, [1] * thread_count, thread_count)
        durations.append(core.get_parallel_seconds() - start_seconds)
        assert (norms == 1).all()
    return float(np.median(durations))


def measure_fit_seconds(shape: tuple[int, int], thread_count: int) -> float:
    """Return the least wall time of a default fit."""
    random = np.random.default_rng(0)
    X = random.gamma(0.5, size=(shape[0], RANK)) @ random.gamma(0.5, size=(RANK, shape[1]))
    X *= random.lognormal(0, 0.1, shape)
    model, durations = NMF(RANK, n_threads=thread_count, random_state=0), []
    for _ in range(FIT_SHAPES[shape]):
        start_time = time.perf_counter()
        model.fit(X)
        durations.append(time.perf_counter() - start_time)
    assert model.reconstruction_err_ < 0.11 * np.linalg.norm(X)
    return min(durations)


def run_on_new_pool(function: Callable[..., float], *arguments: object) -> float:
    """A new thread has a new pool, which reads the settings in `_threads` and ends with the thread."""
    with ThreadPoolExecutor(1) as executor:
        return executor.submit(function, *arguments).result()


def print_row(runtime: str, thread_count: int) -> None:
    _threads.allows_openmp, _threads.guards_oversubscription = runtime == "OpenMP", True
    fit_seconds = [run_on_new_pool(measure_fit_seconds, shape, thread_count) for shape in FIT_SHAPES]
    _threads.guards_oversubscription = False  # on a busy machine it would run the regions serially
    region_seconds = run_on_new_pool(measure_region_seconds, thread_count)
    fit_columns = "".join(f"{1e3 * seconds:>18.2f}" for seconds in fit_seconds)
    print(f"{runtime:<8}{thread_count:>8}{1e6 * region_seconds:>12.2f}{fit_columns}")


def main() -> None:
    thread_counts = [int(argument) for argument in sys.argv[1:]] or [get_thread_count()]
    fit_headers = "".join(f"{f'{rows}x{columns} (ms)':>18}" for rows, columns in FIT_SHAPES)
    print(f"{'runtime':<8}{'threads':>8}{'region (us)':>12}{fit_headers}")
    print_row("serial", 1)
    for thread_count in thread_counts:
        for runtime in ("OpenMP", "pool"):
            print_row(runtime, thread_count)


if __name__ == "__main__":
    main()
