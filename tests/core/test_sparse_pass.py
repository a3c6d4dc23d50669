"""The sparse pass, and the partitioning of every pass among threads, against a dense NumPy reference."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import xlogy

from fastnmf._core_types import LossSpec, UpdateRule, UpdateSpec
from fastnmf._runtime import FLOAT32, FLOAT64, get_core

LOSS_NAMES = {0: "itakura-saito", 1: "kullback-leibler", 1.5: "beta", 2: "frobenius"}


def make_sparse_matrix(shape, density, missing_fraction=0.0):
    """Row 0 is full, row 1 empty, and the others have about `density`."""
    generator = np.random.default_rng(0)
    is_stored = generator.random(shape, np.float32) < density
    is_stored[0], is_stored[1] = True, False
    X = sp.csr_array(is_stored, dtype=np.float64)
    X.data = np.where(generator.random(X.nnz) < missing_fraction, np.nan, generator.uniform(0.5, 2, X.nnz))
    return X


def make_factors(shape, rank):
    return [np.random.default_rng(length).uniform(0.1, 1, (length, rank)) for length in shape]


def create_transposable_matrix(core, X, weights=None, **options):
    def create_transpose():
        transposed_weights = None if weights is None else weights.T
        return core.Matrix(X.T.tocsr() if sp.issparse(X) else X.T, 1, transposed_weights, **options)

    return core.Matrix(X, 1, weights, create_transpose=create_transpose, **options)


def create_engine(core, matrix, F, G, beta, *, imputes_missing=False, thread_count=1):
    factors = [core.Factor(*values.shape) for values in (F, G)]
    for factor, values in zip(factors, (F, G), strict=True):
        factor.set_values(values)
    loss = LossSpec(LOSS_NAMES[beta], beta, 1e-12, imputes_missing=imputes_missing)
    engine = core.FactorizationEngine(matrix, *factors, loss, thread_count=thread_count)
    engine.prepare_updates()
    return engine


def compute_reference_loss(X, weights, Y, beta):
    X = np.where(weights > 0, X, Y)
    if beta == 0:
        losses = X / Y - np.log(X / Y) - 1
    elif beta == 1:
        losses = xlogy(X, X / Y) - X + Y
    else:
        losses = (X**beta - beta * X * Y ** (beta - 1) + (beta - 1) * Y**beta) / (beta * (beta - 1))
    return (weights * losses).sum()


def update_reference_factor(X, weights, F, G, beta, imputes_missing=False):
    """Return F after a multiplicative update. A row without weights becomes zero."""
    Y = np.maximum(F @ G.T, 1e-12)
    X = np.where(weights > 0, X, Y)
    weights = 1 if imputes_missing else weights
    return F * ((weights * X * Y ** (beta - 2)) @ G) / np.maximum((weights * Y ** (beta - 1)) @ G, 1e-300)


def assert_iteration_matches_reference(engine, X, weights, F, G, beta, imputes_missing=False):
    tolerance = 3e-5 if engine.row_factor.panels.dtype == FLOAT32 else 1e-11
    assert_allclose(engine.compute_loss(), compute_reference_loss(X, weights, F @ G.T, beta), rtol=tolerance)

    engine.run_updates(UpdateRule.MULTIPLICATIVE, 1)

    F = update_reference_factor(X, weights, F, G, beta, imputes_missing)
    G = update_reference_factor(X.T, weights.T, G, F, beta, imputes_missing)
    assert_allclose(engine.row_factor.get_values(), F, rtol=tolerance, atol=1e-10)
    assert_allclose(engine.column_factor.get_values(), G, rtol=tolerance, atol=1e-10)


@pytest.fixture(params=[FLOAT32, FLOAT64], ids=str)
def core(request, target):
    return get_core(request.param)


@pytest.mark.parametrize("rank", [1, 5, 10, 20, 33, 50])
@pytest.mark.parametrize("beta", [1, 2])
@pytest.mark.parametrize("missing_fraction", [0, 0.3])
def test_implicit_zeros_are_observed_and_nan_is_imputed(core, rank, beta, missing_fraction):
    X = make_sparse_matrix((150, 300), 0.05, missing_fraction)
    F, G = make_factors(X.shape, rank)
    matrix = core.Matrix(X, has_missing=missing_fraction > 0)
    engine = create_engine(core, matrix, F, G, beta, imputes_missing=True)

    X = X.toarray()
    assert_iteration_matches_reference(engine, X, 1.0 - np.isnan(X), F, G, beta, imputes_missing=True)


@pytest.mark.parametrize("rank", [1, 10, 33])
@pytest.mark.parametrize("beta", LOSS_NAMES)
@pytest.mark.parametrize("weights_shape", [None, (150, 1), (150, 300)])
def test_unstored_entries_are_ignored(core, rank, beta, weights_shape):
    X = make_sparse_matrix((150, 300), 0.05, 0.1)
    F, G = make_factors(X.shape, rank)
    weights = weights_shape and np.random.default_rng(1).integers(4, size=weights_shape, dtype=np.uint8)
    matrix = core.Matrix(X, 1, weights, 0.25, has_missing=True, ignores_unstored=True)
    engine = create_engine(core, matrix, F, G, beta)

    X = X.toarray()
    assert_iteration_matches_reference(
        engine, X, (X > 0) * (1.0 if weights is None else weights / 4), F, G, beta
    )


@pytest.mark.parametrize("beta", [1, 2])
def test_prefetching_pass_matches_reference(core, beta):
    X = make_sparse_matrix((40, 9000), 0.01)
    F, G = make_factors(X.shape, 16)

    engine = create_engine(core, core.Matrix(X), F, G, beta)

    assert_iteration_matches_reference(engine, X.toarray(), np.ones(X.shape), F, G, beta)


@pytest.mark.parametrize("thread_count", [3, 16, 64])
@pytest.mark.parametrize("kind", ["sparse", "unstored", "dense", "fortran", "weighted"])
@pytest.mark.parametrize("beta", [1, 2])
def test_many_threads_match_reference_with_bounded_statistics(thread_count, kind, beta):
    """At this shape, three threads have a copy of the statistics each, and more take the separate pass."""
    core, shape, rank = get_core(FLOAT64), (700, 2000), 100
    sparse_X = make_sparse_matrix(shape, 0.02)
    dense_X = sparse_X.toarray()
    X = {"sparse": sparse_X, "unstored": sparse_X, "fortran": np.asfortranarray(dense_X)}.get(kind, dense_X)
    weights = np.random.default_rng(1).random(shape) if kind == "weighted" else None
    matrix = create_transposable_matrix(core, X, weights, ignores_unstored=kind == "unstored")
    if weights is None:
        weights = 1.0 * (dense_X > 0) if kind == "unstored" else np.ones(shape)
    F, G = make_factors(shape, rank)

    engine = create_engine(core, matrix, F, G, beta, thread_count=thread_count)

    assert engine.statistics_bytes <= 8 * 1e6
    assert_iteration_matches_reference(engine, dense_X, weights, F, G, beta)


@pytest.mark.parametrize("thread_count", [2, 7, 64])
@pytest.mark.parametrize("shape", [(5000, 100), (700, 2000)])
def test_thread_count_determines_every_bit(thread_count, shape):
    core, X = get_core(FLOAT32), make_sparse_matrix(shape, 0.1)
    update, results = UpdateSpec(UpdateRule.HALS, inner_iteration_count=2, accumulate_statistics=True), []
    for _ in range(2):
        engine = create_engine(
            core, create_transposable_matrix(core, X), *make_factors(shape, 60), 2, thread_count=thread_count
        )
        engine.update_row_factor(update)
        engine.update_column_factor(update)
        results.append(engine.column_factor.get_values())

    assert_array_equal(*results)
