import itertools
import multiprocessing
import os

import dask
import dask.array as da
import distributed
import numpy as np
import pytest
import scipy.sparse as sp
import sparse
from sklearn.base import clone

from fastnmf import NMF, MiniBatchNMF
from fastnmf._backends.cpu_chunk import CpuChunkBackend
from fastnmf._backends.dask import validate_dask_array

from ..reference import (
    KL,
    LOSSES,
    assert_close,
    compute_divergence,
    compute_relative_error,
    make_count_matrix,
    make_initial_factors,
    make_low_rank_matrix,
)
from .contract import BackendContract

X = make_low_rank_matrix(900, 40, 8, 0.3)


@pytest.fixture
def synchronous_scheduler():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.mark.usefixtures("synchronous_scheduler")
class TestDaskBackend(BackendContract):
    @staticmethod
    def create_matrix(X, config, weights):
        X_dask = da.from_array(X.toarray() if sp.issparse(X) else X, ((1, 0, 149), -1))
        return validate_dask_array(
            X_dask.map_blocks(sp.csr_array) if sp.issparse(X) else X_dask, config, weights, 1
        )


def fit_and_compare(X_dask, X, weights=None, **parameters):
    """Assert that a Dask fit has the error of a fit in one process. Return the model and its W."""
    model = NMF(5, random_state=0, **parameters)
    expected = clone(model).fit(X, weights=weights).reconstruction_err_
    W = model.fit_transform(X_dask, weights=weights)
    assert isinstance(W, da.Array)
    assert model.reconstruction_err_ == pytest.approx(expected, rel=1e-3)
    assert_close(
        model.transform(X_dask, weights=weights).compute(), model.transform(X, weights=weights), 1e-4
    )
    return model, W


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(
    ("X", "chunks"),
    [(X, (250, 15)), (make_low_rank_matrix(6000, 30, 8, 0.3).astype("f4"), (600, -1))],
    ids=["tiles", "long"],
)
def test_dense_chunks_match_one_process(X, chunks, loss):
    model, W = fit_and_compare(da.from_array(X, chunks), X, beta_loss=loss)
    assert W.dtype == W.compute().dtype == model.components_.dtype == X.dtype
    expected = compute_divergence(X, W.compute(), model.components_, loss)
    assert model.reconstruction_err_**2 / 2 == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("convert", [sp.csr_array, sp.csc_array, sparse.COO])
def test_sparse_chunks_of_unequal_density_match_one_process(convert):
    X = sp.vstack([make_count_matrix(300, 80, 0.05), make_count_matrix(300, 80, 0.5)]).tocsr()
    fit_and_compare(da.from_array(X.toarray(), (200, -1)).map_blocks(convert), X, beta_loss=KL)


@pytest.mark.parametrize(
    "parameters",
    [
        {"fixed_components": X[:2]},
        {"fixed_components": X[:5]},
        {"alpha_W": 0.01},
        {"n_init": 3, "init": "random", "alpha_W": 0.001},
        {"weights": np.linspace(0, 2, 900)[:, None]},
        {"weights": np.linspace(0, 2, 40)[None]},
    ],
    ids=["some fixed", "all fixed", "penalty", "restarts", "row weights", "feature weights"],
)
def test_parameters_match_one_process(parameters):
    fit_and_compare(da.from_array(X, (450, -1)), X, **parameters)


def test_missing_values_and_dask_weights_match_one_process():
    is_observed = np.ones(X.shape, bool)
    is_observed[:100, ::3] = False
    X_missing = np.where(is_observed, X, np.nan)
    fit_and_compare(da.from_array(X_missing, (450, -1)), X_missing, missing="ignore")
    model = NMF(5, random_state=0)
    expected = model.fit(X, weights=is_observed).components_
    model.fit(da.from_array(X, (450, -1)), weights=da.from_array(is_observed, (70, 9)))
    assert_close(model.components_, expected, 1e-9)


def test_fit_reinitializes_zero_component():
    X, (W, H) = make_low_rank_matrix(), make_initial_factors((60, 30), 4)
    W[:, 2], H[2] = 0, 0
    model = NMF(init="custom", beta_loss=KL, tol=1e-3)
    W = model.fit_transform(da.from_array(X, (30, -1)), W=W, H=H)
    assert compute_relative_error(X, W.compute(), model.components_) < 0.02


@pytest.mark.parametrize(
    ("model", "name"), [(NMF(2, solver="mu"), "solver='mu'"), (MiniBatchNMF(2), "MiniBatchNMF")]
)
def test_unsupported_estimator_is_rejected(model, name):
    with pytest.raises(ValueError, match=name):
        model.fit(da.from_array(X))


def test_invalid_entry_is_named_by_global_row():
    X_corrupted = X.copy()
    X_corrupted[700, 3] = -1
    with pytest.raises(ValueError, match="row 700, column 3"):
        NMF(2).fit(da.from_array(X_corrupted, (300, -1)))


def fit_with_two_threads(X):
    with dask.config.set(scheduler="synchronous"):
        model = NMF(10, n_threads=2, tol=0, max_iter=3, random_state=0)
        model.fit(da.from_array(X)).transform(da.from_array(X)).compute()
    return model.reconstruction_err_


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_forked_child_with_two_threads_does_not_hang():
    X = make_low_rank_matrix(1000, 400, 12, 0.3)
    expected = fit_with_two_threads(X)  # starts the parent's OpenMP threads
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(fit_with_two_threads, (X,)).get(timeout=120) == pytest.approx(
            expected, rel=1e-3
        )


def create_cluster(**options):
    return distributed.LocalCluster(
        processes=False,
        threads_per_worker=1,
        host="127.0.0.1",
        protocol="tcp",
        dashboard_address=None,
        **options,
    )


@pytest.mark.parametrize("loss", LOSSES)
def test_spilling_worker_keeps_its_rows(loss):
    """With a spill target of a few bytes, every task reads its chunk and its rows of W from disk."""
    model, X_dask = NMF(5, beta_loss=loss, tol=0, max_iter=6, random_state=0), da.from_array(X, (450, -1))
    expected = model.fit_transform(X_dask).compute()
    thresholds = {"target": 1e-9, "spill": False, "pause": False, "terminate": False}
    with (
        dask.config.set({f"distributed.worker.memory.{name}": value for name, value in thresholds.items()}),
        create_cluster(n_workers=1, memory_limit="1GB") as cluster,
        distributed.Client(cluster) as client,
    ):
        W = model.fit_transform(X_dask)
        assert all(client.run(lambda dask_worker: len(dask_worker.data.disk)).values())
        np.testing.assert_array_equal(W.compute(), expected)


@pytest.mark.parametrize("loss", LOSSES)
def test_fit_recovers_rows_of_lost_worker(monkeypatch, loss):
    recovered_offsets, update_counter = [], itertools.count()
    recover_state, update_row_factor = CpuChunkBackend.recover_state, CpuChunkBackend.update_row_factor

    def record_recovery(backend):
        recovered_offsets.append(backend.row_offset)
        recover_state(backend)

    def close_worker_during_update(backend, *arguments):
        if next(update_counter) == 13:  # closing, unlike retiring, does not replicate the worker's data
            worker = distributed.get_worker()
            worker.loop.add_callback(worker.close)
        return update_row_factor(backend, *arguments)

    monkeypatch.setattr(CpuChunkBackend, "recover_state", record_recovery)
    monkeypatch.setattr(CpuChunkBackend, "update_row_factor", close_worker_during_update)
    model, (W, H) = NMF(init="custom", beta_loss=loss, tol=0, max_iter=25), make_initial_factors(X.shape, 3)
    expected = model.fit(X, W=W, H=H).reconstruction_err_
    with create_cluster(n_workers=2) as cluster, distributed.Client(cluster):
        model.fit(da.from_array(X, (450, -1)), W=W, H=H)
    assert recovered_offsets
    assert model.reconstruction_err_ == pytest.approx(expected, rel=0.01)
