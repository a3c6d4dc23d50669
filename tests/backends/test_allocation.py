"""A fit allocates the factors and small blocks."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp

from fastnmf import NMF, MiniBatchNMF, non_negative_factorization

from ..reference import KL, assert_close, make_low_rank_matrix

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
OPTIONS = [{}, {"beta_loss": KL}, {"solver": "cd"}, {"solver": "mu", "beta_loss": KL}]


def measure_peak_bytes(model, X):
    tracemalloc.start()
    try:
        model.fit(X).transform(X)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.fixture(scope="module")
def memory_map(tmp_path_factory):
    path = tmp_path_factory.mktemp("mapped") / "X.npy"
    np.save(path, make_low_rank_matrix(16_000, 1000).astype(np.float32))
    return np.load(path, mmap_mode="r")


@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.parametrize("options", [*OPTIONS, {"missing": "ignore"}, {"n_init": 2}], ids=str)
def test_memory_map_is_not_copied(memory_map, options, wide):
    model = NMF(4, max_iter=3, n_threads=2, **options)
    assert measure_peak_bytes(model, memory_map.T if wide else memory_map) < memory_map.nbytes / 6


def test_mini_batches_do_not_copy_memory_map(memory_map):
    assert measure_peak_bytes(MiniBatchNMF(4, max_iter=1, n_threads=2), memory_map) < memory_map.nbytes / 6


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_sparse_input_is_never_made_dense(options):
    random = np.random.default_rng(0)
    X = sp.csr_array((np.ones(100_000), random.integers(30_000, size=(2, 100_000))))
    assert measure_peak_bytes(NMF(4, max_iter=3, n_threads=2, **options), X) < 40e6


@pytest.mark.parametrize("order", ["C", "F"])
def test_offsets_beyond_int32_are_read(tmp_path, order):
    """The file is sparse, so only the entries that are written use disk space."""
    file_array = np.memmap(tmp_path / "X", np.uint8, "w+", shape=(70, 2**25))
    file_array[:, :20] = small = np.random.default_rng(0).integers(1, 200, (70, 20))
    X, small = (file_array[:, :20], small) if order == "C" else (file_array[:, :20].T, small.T)
    actual, expected = (non_negative_factorization(Y, n_components=3, random_state=0)[0] for Y in (X, small))
    assert_close(actual, expected, 1e-9)
