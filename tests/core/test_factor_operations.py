"""The parallel methods of Factor, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastnmf._runtime import FLOAT32, FLOAT64, get_core

SHAPES = [(1, 1), (63, 3), (130, 17), (9001, 21)]  # the last has several partitions


@pytest.fixture(params=[FLOAT32, FLOAT64], ids=str)
def core(request, target):
    return get_core(request.param)


def make_factor(core, shape, thread_count=3):
    values = np.random.default_rng(0).standard_normal(shape).astype(core.REAL_DTYPE)
    factor = core.Factor(*shape, thread_count=thread_count)
    factor.set_values(values)
    return factor, values.astype(np.float64)


def assert_close(core, actual, expected):
    assert_allclose(
        actual, expected, atol=50 * np.finfo(core.REAL_DTYPE).eps * np.abs(expected).max(), rtol=0
    )


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("dtype", [FLOAT32, FLOAT64], ids=str)
@pytest.mark.parametrize("transposed", [False, True])
def test_get_values_scales_and_converts(core, shape, dtype, transposed):
    factor, values = make_factor(core, shape)
    scales = np.arange(1.0, shape[1] + 1)

    expected = (values * scales * 0.3).astype(dtype)
    actual = factor.get_values(dtype, scales, 0.3, transposed=transposed)

    assert actual.flags.c_contiguous
    assert_array_equal(actual, expected.T if transposed else expected, strict=True)


def test_get_values_keeps_subnormal_results(core):
    factor, values = make_factor(core, (70, 2))

    assert_array_equal(factor.get_values(FLOAT32, scale=1e-41), (values * 1e-41).astype(np.float32))


@pytest.mark.parametrize("shape", SHAPES)
def test_reductions_match_numpy(core, shape):
    factor, values = make_factor(core, shape)

    assert_close(core, factor.compute_gram(), values.T @ values)
    assert_close(core, factor.compute_moments(), [values.sum(axis=0), (values**2).sum(axis=0)])
    assert_close(
        core,
        factor.compute_signed_squares(),
        [(np.maximum(sign * values, 0) ** 2).sum(axis=0) for sign in (1, -1)],
    )
    assert_array_equal(factor.compute_component_max(), values.max(axis=0, initial=0))


@pytest.mark.parametrize("shape", SHAPES)
def test_transformations_match_numpy(core, shape):
    factor, values = make_factor(core, shape)
    matrix = np.random.default_rng(1).standard_normal((shape[1], 7))

    product = factor.multiply(matrix)
    product.scale_components(np.arange(7))
    product.square_entries()

    expected = (values @ matrix * np.arange(7)) ** 2
    assert_close(core, product.get_values(), expected)
    assert_close(core, product.compute_moments()[0], expected.sum(axis=0))  # so the padding is still zero


def test_copies_are_independent_and_convert_precision(core):
    factor, values = make_factor(core, SHAPES[-1])
    copy, single_precision = factor.copy(), get_core(FLOAT32).Factor(*factor.shape, thread_count=2)

    single_precision.set_panels(factor.panels)
    factor.scale_components(0)

    assert_array_equal(copy.get_values(), values)
    assert_array_equal(single_precision.get_values(), values.astype(np.float32))


def test_reductions_are_independent_of_thread_count(core):
    (serial, _), (parallel, _) = (make_factor(core, SHAPES[-1], thread_count) for thread_count in (1, 64))

    assert_array_equal(parallel.compute_gram(), serial.compute_gram())
    assert_array_equal(parallel.compute_moments(), serial.compute_moments())


def test_mismatched_operands_are_rejected(core):
    factor = core.Factor(70, 3)

    with pytest.raises(ValueError, match="3 rows"):
        factor.multiply(np.ones((4, 2)))
    with pytest.raises(ValueError, match="panels of shape"):
        factor.set_panels(core.Factor(7, 3).panels)
    with pytest.raises(ValueError, match="float32 or float64"):
        factor.get_values(np.int32)
