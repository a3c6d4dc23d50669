"""The validation scan against NumPy."""

import numpy as np
import pytest

from fastnmf._runtime import FLOAT64, get_core

from ..threads import simulate_cpus

pytestmark = pytest.mark.usefixtures("target")
LAYOUTS = {
    "c_order": lambda X: X,
    "transposed": lambda X: X.T,
    "vector": lambda X: X.reshape(-1),
    "long_rows": lambda X: X.reshape(3, -1)[:, 1:],
    "strided": lambda X: X[::-1, ::2],
    "one_column": lambda X: X.reshape(-1, 3)[:, :1],
}


@pytest.mark.parametrize("dtype", get_core(FLOAT64).STORAGE_DTYPES, ids=str)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_scan_finds_maximum_at_any_index(layout, dtype):
    values, random = LAYOUTS[layout](np.ones((1503, 701), dtype)), np.random.default_rng(0)
    with simulate_cpus():
        for expected, index in enumerate([0, values.size - 1, *random.integers(values.size, size=3)], 2):
            values.flat[index] = expected
            assert get_core(FLOAT64).compute_bitwise_max(values, 3) == expected


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("invalid_value", [-(2.0**-100), np.inf, -np.inf, np.nan])
def test_scan_returns_invalid_value(invalid_value, dtype):
    values = np.full((1503, 701), np.finfo(dtype).max)
    values[700, 3] = invalid_value
    with simulate_cpus():
        np.testing.assert_equal(get_core(FLOAT64).compute_bitwise_max(values, 3), invalid_value)


def test_scan_handles_empty_and_broadcast_arrays():
    assert get_core(FLOAT64).compute_bitwise_max(np.empty(0)) == 0
    assert get_core(FLOAT64).compute_bitwise_max(np.broadcast_to([1.0, 3.0, 2.0], (5, 3))) == 3
