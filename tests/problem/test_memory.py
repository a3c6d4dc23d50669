import os
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp

from fastnmf import NMF, MiniBatchNMF, non_negative_factorization
from fastnmf._problem import memory

pytestmark = pytest.mark.skipif(not hasattr(os, "sysconf"), reason="Windows does not overcommit memory")


@pytest.fixture
def write_cgroups(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "_CGROUP_MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)

    def write_files(membership, limits):
        for name, text in {"cgroup": membership, **limits}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return write_files


@pytest.mark.parametrize("estimator", [NMF, MiniBatchNMF])
def test_oversized_factors_are_rejected_with_their_size(X, estimator):
    with pytest.raises(MemoryError, match=r"[\d,.]+ GB.*Lower n_components"):
        estimator(10**7).fit(X)


@pytest.mark.parametrize(
    "fit",
    [
        NMF().fit,
        NMF(2).fit,
        MiniBatchNMF(2).partial_fit,
        NMF(1).fit([[1]]).transform,
        lambda X: non_negative_factorization(X, H=[[1]], update_H=False),
    ],
)
def test_huge_sparse_shape_is_rejected_before_conversion(write_cgroups, fit):
    write_cgroups("0::/", {"memory.max": 10**10})
    X = sp.coo_array(([1.0], ([5], [7])), shape=(10**9, 10**9))
    tracemalloc.start()
    try:
        with pytest.raises(MemoryError, match="1000000000 x 1000000000"):
            fit(X)
        assert tracemalloc.get_traced_memory()[1] < 1e7
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("membership", "limits"),
    [
        ("0::/", {"memory.max": 300_000_000}),
        ("0::/job/step", {"job/memory.max": 300_000_000, "job/step/memory.max": "max"}),
        ("5:cpu,cpuacct:/\n4:memory:/docker/abc", {"memory/memory.limit_in_bytes": 300_000_000}),
    ],
    ids=["container", "batch job", "version 1"],
)
def test_memory_guard_obeys_cgroup_limit(write_cgroups, membership, limits):
    write_cgroups(membership, limits)
    with pytest.raises(MemoryError, match=r"may use 0\.3 GB"):
        NMF(100).fit(np.broadcast_to(1.0, (200_000, 2)))


def test_memory_limit_without_cgroups_is_physical_memory(write_cgroups):
    assert memory.get_memory_limit() == os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
