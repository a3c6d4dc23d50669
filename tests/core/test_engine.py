"""The engine's own interface: long rows, sufficient statistics, remote rows and invalid arguments."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp

from fastnmf._core_types import LossSpec, UpdateRule, UpdateSpec
from fastnmf._runtime import FLOAT64, get_core

from ..reference import (
    assert_close,
    make_count_matrix,
    make_initial_factors,
    make_low_rank_matrix,
    run_reference_solver,
)

pytestmark = pytest.mark.usefixtures("target")
LOSS_SPECS = {2: LossSpec("frobenius", 2), 1: LossSpec("kullback-leibler", 1), 1.5: LossSpec("beta", 1.5)}
RANK = 3


def make_factor(values):
    factor = get_core(FLOAT64).Factor(*values.shape)
    factor.set_values(values)
    return factor


def make_engine(X, W, H, beta):
    core = get_core(FLOAT64)
    matrix = X if isinstance(X, RowChunks) else core.Matrix(X)
    return core.FactorizationEngine(matrix, make_factor(W), make_factor(H.T), LOSS_SPECS[beta])


class RowChunks:
    """RemoteRows that holds two chunks of X, and pickles what passes between them and the engine."""

    is_weighted = False

    def __init__(self, X, W, H, beta):
        self.shape = X.shape
        self.engines = [make_engine(X[rows], W[rows], H, beta) for rows in (slice(70), slice(70, None))]

    def update_row_factor(self, update, column_factor):
        results = []
        for engine in self.engines:
            engine.column_factor.set_values(column_factor)
            engine.prepare_updates()
            result = engine.update_row_factor(pickle.loads(pickle.dumps(update)))
            results.append(pickle.loads(pickle.dumps(replace(result, statistics=engine.get_statistics()))))
        return results[0] + results[1]


@pytest.mark.parametrize(("solver", "beta"), [("cd", 2), ("mu", 2), ("mu", 1), ("mu", 1.5)])
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_rows_packed_in_several_column_blocks_match_reference(container, solver, beta):
    X = make_low_rank_matrix(70, 4500, noise=0.3) + 0.1
    W, H = make_initial_factors(X.shape, RANK)
    engine = make_engine(container(X), W, H, beta)

    engine.prepare_updates()
    engine.run_updates(UpdateRule.HALS if solver == "cd" else UpdateRule.MULTIPLICATIVE, 2)

    expected_W, expected_H = run_reference_solver(X, W, H, solver, beta, 2)
    assert_close(engine.row_factor.get_values(), expected_W, 1e-10)
    assert_close(engine.column_factor.get_values(), expected_H.T, 1e-10)


@pytest.mark.parametrize("beta", LOSS_SPECS)
@pytest.mark.parametrize("is_sparse", [False, True], ids=["dense", "sparse"])
def test_remote_rows_match_reference(is_sparse, beta):
    X = make_count_matrix(150, 90) if is_sparse else make_low_rank_matrix(150, 90, noise=0.3) + 0.1
    W, H = make_initial_factors(X.shape, RANK)
    engine = make_engine(RowChunks(X, W, H, beta), W[:0], H, beta)

    engine.prepare_updates()
    engine.run_updates(UpdateRule.MULTIPLICATIVE, 3)

    assert_close(engine.column_factor.get_values(), run_reference_solver(X, W, H, "mu", beta, 3)[1].T, 1e-10)


def test_error_of_remote_rows_stops_solver():
    X = make_low_rank_matrix(150, 90)
    W, H = make_initial_factors(X.shape, RANK)
    chunks = RowChunks(X, W, H, 2)
    chunks.engines.clear()
    with pytest.raises(IndexError):
        make_engine(chunks, W[:0], H, 2).run_accelerated_solver(10**9, 0)


def test_engine_rejects_arguments_that_would_access_invalid_memory():
    X = make_low_rank_matrix(20, 10)
    W, H = make_initial_factors(X.shape, RANK)
    engine = make_engine(X, W, H, 2)

    with pytest.raises(ValueError, match="Expected factors of shapes"):
        make_engine(X, W[1:], H, 2)
    with pytest.raises(ValueError, match="Expected a factor of shape"):
        engine.row_factor.set_values(W[1:])
    with pytest.raises(ValueError, match="at most 3 buffers"):
        engine.update_row_factor(UpdateSpec(target_buffer=3))
    with pytest.raises(ValueError, match="must be non-negative"):
        engine.update_column_factor(UpdateSpec(source_buffer=-1))
    with pytest.raises(ValueError, match="row_losses must be"):
        engine.compute_loss(np.empty(19))
    with pytest.raises(ValueError, match="max_iter must be at least 1"):
        engine.run_accelerated_solver(0, 0)
