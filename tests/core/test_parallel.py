"""The parallel region, on OpenMP and on the built-in pool: results, concurrency, child processes, signals."""

import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from fastnmf import NMF
from fastnmf._runtime import FLOAT32, FLOAT64, get_core

from ..reference import KL, make_count_matrix, make_low_rank_matrix
from ..threads import simulate_cpus
from .processes import PACKAGE_DIRECTORY, run_python

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
SOLVERS = [("auto", "frobenius"), ("auto", KL), ("mu", KL), ("cd", "frobenius")]
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc, and forks")
needs_two_cpus = pytest.mark.skipif(os.process_cpu_count() < 2, reason="needs two CPUs")

# count_fit_cpus() fits with n_threads=2. In a process whose BLAS has no threads, it returns the number
# of threads and the number of CPUs that they may run on.
COUNT_FIT_CPUS = """
import os, numpy as np, fastnmf

def count_fit_cpus():
    X = np.random.default_rng(0).random((4000, 100))
    fastnmf.NMF(5, n_threads=2, tol=0.01, random_state=0).fit(X)
    thread_ids = [int(name) for name in os.listdir("/proc/self/task")]
    return len(thread_ids), min(2, len(set().union(*map(os.sched_getaffinity, thread_ids))))
"""


def fit(X, solver="auto", beta_loss=KL, n_threads=3):
    model = NMF(6, solver=solver, beta_loss=beta_loss, max_iter=10, random_state=0, n_threads=n_threads)
    return model.fit_transform(X)


class Interrupt(BaseException):
    """Stands in for KeyboardInterrupt, which would end the whole test session if it arrived late."""


def raise_interrupt(signal_number, frame):
    raise Interrupt


def wait_until(condition, timeout=10):
    deadline = time.monotonic() + timeout
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
    return condition()


@pytest.mark.parametrize(("solver", "beta_loss"), SOLVERS)
@pytest.mark.parametrize("is_sparse", [False, True], ids=["dense", "sparse"])
def test_thread_count_changes_only_rounding(is_sparse, solver, beta_loss):
    X = make_count_matrix(4200, 600) if is_sparse else make_low_rank_matrix(4200, 300, 6, 0.3)
    with simulate_cpus(64):
        results = {count: fit(X, solver, beta_loss, count) for count in (1, 2, 5, 64)}
    with simulate_cpus(64, openmp=True):
        openmp_result = fit(X, solver, beta_loss, 5)

    np.testing.assert_array_equal(openmp_result, results[5])
    tolerance = 1e-3 if solver == "auto" else 1e-9  # `auto` iterates in float32, with momentum
    for count in (2, 5, 64):
        assert np.linalg.norm(results[count] - results[1]) <= tolerance * np.linalg.norm(results[1])


@pytest.mark.parametrize("openmp", [True, False], ids=["openmp", "pool"])
def test_concurrent_fits_are_independent(openmp):
    inputs = [make_low_rank_matrix(2000, 60, seed=seed) for seed in range(6)]
    with simulate_cpus(openmp=openmp), ThreadPoolExecutor(3) as executor:
        np.testing.assert_array_equal(list(executor.map(fit, inputs)), list(map(fit, inputs)))


def test_sleeping_workers_wake_for_next_region():
    values = np.arange(2.0**22)
    with simulate_cpus():
        for delay in (0, 0.001, 0.002, 0.003, 0.02) * 4:  # around the time for which a worker spins
            time.sleep(delay)
            assert get_core(FLOAT64).compute_bitwise_max(values, 4) == values[-1]


@needs_linux
def test_precisions_share_workers_that_end_with_their_caller():
    values = np.ones(2**22)

    def get_started_thread_ids():
        initial_threads = set(os.listdir("/proc/self/task"))
        for precision in (FLOAT32, FLOAT64):
            get_core(precision).compute_bitwise_max(values, 4)
        return set(os.listdir("/proc/self/task")) - initial_threads

    with simulate_cpus():
        with ThreadPoolExecutor(1) as executor:
            worker_ids = executor.submit(get_started_thread_ids).result()
        assert len(worker_ids) == 3
        assert wait_until(lambda: worker_ids.isdisjoint(os.listdir("/proc/self/task")))


def test_parallel_seconds_count_only_parallel_regions():
    core, values = get_core(FLOAT64), np.ones(2**22)
    with simulate_cpus():
        core.compute_bitwise_max(values, 1)
        assert core.get_parallel_seconds() == 0
        core.compute_bitwise_max(values, 2)
        assert core.get_parallel_seconds() > 0


@needs_linux
@needs_two_cpus
def test_forked_and_forkserver_workers_use_their_cpus(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(f"""{COUNT_FIT_CPUS}
if __name__ == "__main__":
    import multiprocessing
    print(count_fit_cpus())
    for method in ("fork", "forkserver"):
        with multiprocessing.get_context(method).Pool(1) as pool:
            print(pool.apply_async(count_fit_cpus).get(60))
""")
    output = run_python(script, OPENBLAS_NUM_THREADS="1", PYTHONPATH=str(PACKAGE_DIRECTORY.parent))
    assert output.stdout.splitlines() == ["(2, 2)"] * 3, output.stderr


@needs_linux
@needs_two_cpus
@pytest.mark.parametrize(
    ("first_import", "variables"),
    [
        ("fastnmf", {"OMP_PROC_BIND": "true"}),
        ("sklearn", {"OMP_PLACES": "threads"}),  # its own OpenMP runtime pins the main thread first
        ("sklearn", {"OMP_PROC_BIND": "true", "FASTNMF_OPENMP": "0"}),
    ],
)
def test_fit_uses_its_cpus_under_openmp_binding(first_import, variables):
    code = f"import {first_import}\n{COUNT_FIT_CPUS}\nprint(count_fit_cpus())"
    output = run_python("-c", code, OPENBLAS_NUM_THREADS="1", **variables)
    assert output.stdout.strip() == "(2, 2)", output.stderr


@pytest.mark.parametrize("openmp", [True, False], ids=["openmp", "pool"])
@pytest.mark.parametrize("parameters", [{"solver": s, "beta_loss": b} for s, b in SOLVERS] + [{"n_init": 3}])
def test_interrupt_stops_fit(parameters, openmp):
    """The timer can fire only because the fit has released the GIL."""
    X = make_low_rank_matrix(2000, 100, noise=0.3)
    model = NMF(8, tol=0, max_iter=10**9, n_threads=2, **parameters)
    if os.name == "posix":
        timer = threading.Timer(0.1, signal.pthread_kill, [threading.main_thread().ident, signal.SIGINT])
    else:
        timer = threading.Timer(0.1, signal.raise_signal, [signal.SIGINT])
    previous_handler = signal.signal(signal.SIGINT, raise_interrupt)
    try:
        with simulate_cpus(openmp=openmp):
            timer.start()
            with pytest.raises(Interrupt):
                model.fit(X)
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous_handler)
    assert not hasattr(model, "components_")
