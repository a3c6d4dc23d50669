"""Loading the core, the thread count, and the BLAS limit."""

import shutil
import sys
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from fastnmf import NMF, _runtime
from fastnmf.model_selection import ConsensusNMF

from ..reference import LOSSES, make_low_rank_matrix
from ..threads import simulate_cpus
from .processes import PACKAGE_DIRECTORY, run_python

SHOW_CONFIG = "import fastnmf; fastnmf.show_config()"


def fit(X, **parameters):
    return NMF(4, tol=0.01, random_state=0, **parameters).fit_transform(X)


def get_blas_thread_counts():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


@pytest.fixture
def blas_thread_count():
    """Give the BLAS two threads, with no Python thread in control of that setting. Accelerate has none."""
    fit(make_low_rank_matrix())  # loads every library that a fit uses
    if not get_blas_thread_counts():
        pytest.skip("threadpoolctl cannot control this BLAS")
    limiter = threadpool_limits(2, "blas")
    with threadpool_limits(None):
        pass
    yield 2
    with limiter:
        pass


def test_environment_selects_target_and_threads():
    slowest_target = _runtime.get_runnable_targets()[0]
    output = run_python(
        "-c", SHOW_CONFIG, FASTNMF_ISA=slowest_target, FASTNMF_OPENMP="0", OMP_NUM_THREADS="3"
    )
    assert f"instruction set: {slowest_target} " in output.stdout
    assert "OpenMP: no" in output.stdout
    assert "threads: 3" in output.stdout


def test_unknown_target_is_rejected():
    with pytest.raises(ImportError, match="FASTNMF_ISA is 'sse9'"):
        _runtime.select_target("sse9")


def test_unbuilt_checkout_names_build_command(tmp_path):
    shutil.copytree(PACKAGE_DIRECTORY, tmp_path / "fastnmf", ignore=shutil.ignore_patterns("*.so", "*.pyd"))
    # The finder of an editable install would supply the missing modules.
    code = "import sys; sys.meta_path[:] = [f for f in sys.meta_path if 'Editable' not in repr(f)]"
    assert "run `make`" in run_python("-c", f"{code}; import fastnmf", cwd=tmp_path).stderr


def test_import_loads_no_optional_library():
    optional = {"librosa", "hmmlearn", "matplotlib", "dask"}
    code = f"import sys, fastnmf; fastnmf.NMF; print({optional} & set(sys.modules))"
    assert run_python("-c", code).stdout.strip() == "set()"


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="needs free-threaded Python")
def test_import_leaves_gil_disabled():
    assert not sys._is_gil_enabled()


def test_thread_count_follows_threadpoolctl_and_usable_cpus(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    with simulate_cpus(4):
        with threadpool_limits(3, "openmp"):
            assert _runtime.get_thread_count() == 3
            assert _runtime.get_thread_count(4) == 4
        with threadpool_limits(8, "openmp"):
            assert _runtime.get_thread_count() == 4
        assert _runtime.get_thread_count(9) == 4


@pytest.mark.parametrize("beta_loss", LOSSES)
@pytest.mark.usefixtures("blas_thread_count")
def test_fit_restores_thread_limits_and_float_mode(beta_loss):
    expected, subnormal = threadpool_info(), np.float32(1e-40)
    fit(make_low_rank_matrix(3000, 100), beta_loss=beta_loss)
    assert threadpool_info() == expected
    assert (subnormal * np.float32(2)).view(np.uint32) == 2 * subnormal.view(np.uint32) != 0


def test_last_of_overlapping_blas_limits_restores_setting(blas_thread_count):
    first_limit, second_limit = _runtime.limit_blas_threads(), _runtime.limit_blas_threads()
    with ThreadPoolExecutor(1) as first_thread, ThreadPoolExecutor(1) as second_thread:
        first_thread.submit(first_limit.__enter__).result()
        second_thread.submit(second_limit.__enter__).result()
        first_thread.submit(first_limit.__exit__, None, None, None).result()
        assert second_thread.submit(get_blas_thread_counts).result() == {1}
        second_thread.submit(second_limit.__exit__, None, None, None).result()
        assert get_blas_thread_counts() == {blas_thread_count}


def test_concurrent_fits_restore_blas_setting(blas_thread_count):
    with ThreadPoolExecutor(3) as executor:
        list(executor.map(fit, [make_low_rank_matrix(1000, 80, seed=seed) for seed in range(9)]))
        assert get_blas_thread_counts() == {blas_thread_count}


def test_overlapping_consensus_fits_restore_blas_setting(blas_thread_count):
    first_started, second_started = threading.Event(), threading.Event()
    counts_during_second_fit = set()

    def wait_for_second_fit(completed, total):
        first_started.set()
        assert second_started.wait(60)

    def wait_for_first_fit(completed, total):
        second_started.set()
        first_fit.result(60)
        counts_during_second_fit.update(get_blas_thread_counts())

    X = make_low_rank_matrix()
    with ThreadPoolExecutor(1) as executor:
        first_fit = executor.submit(
            ConsensusNMF(2, n_init=3, random_state=0).fit, X, progress=wait_for_second_fit
        )
        assert first_started.wait(60)
        ConsensusNMF(2, n_init=3, random_state=0).fit(X, progress=wait_for_first_fit)

    assert counts_during_second_fit == {1}
    assert get_blas_thread_counts() == {blas_thread_count}


def test_other_thread_can_limit_blas_after_fit(blas_thread_count):
    def get_limited_counts():
        with threadpool_limits(1, "blas"):
            return get_blas_thread_counts()

    fit(make_low_rank_matrix(1000, 80))
    with ThreadPoolExecutor(1) as executor:
        assert executor.submit(get_limited_counts).result() == {1}
    assert get_blas_thread_counts() == {blas_thread_count}


def test_blas_limit_does_not_restore_other_threads_temporary_setting(blas_thread_count):
    limit_entered, exit_requested = threading.Event(), threading.Event()

    def hold_temporary_limit():
        with threadpool_limits(3, "blas"):
            limit_entered.set()
            exit_requested.wait()

    thread = threading.Thread(target=hold_temporary_limit)
    thread.start()
    limit_entered.wait()
    with _runtime.limit_blas_threads():
        exit_requested.set()
        thread.join()
    assert get_blas_thread_counts() == {blas_thread_count}
