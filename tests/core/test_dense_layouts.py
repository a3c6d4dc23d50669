"""Each way to read a dense X (in place, converted or packed), against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastnmf._core_types import LossSpec
from fastnmf._runtime import FLOAT32, FLOAT64, get_core

LAYOUTS = {
    "C": np.ascontiguousarray,
    "Fortran": np.asfortranarray,
    "padded rows": lambda X: np.pad(X, ((0, 0), (0, 5)), constant_values=99)[:, :-5],
    "reversed rows": lambda X: np.ascontiguousarray(X[::-1])[::-1],
    "strided columns": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
}
SHAPES = [(1, 130), (7, 300), (23, 21), (333, 100), (333, 131), (70, 9001)]


@pytest.mark.parametrize("precision", [FLOAT32, FLOAT64], ids=str)
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.uint8])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("has_axis_scales", [False, True])
def test_products_and_loss_match_numpy(target, precision, dtype, layout, has_axis_scales):
    core, generator, rank = get_core(precision), np.random.default_rng(0), 7
    tolerance = 200 * np.finfo(precision).eps
    for shape in SHAPES:
        X = generator.integers(1, 50, shape).astype(dtype)
        axis_scales = tuple(generator.random(length) for length in shape) if has_axis_scales else None
        matrix = core.Matrix(LAYOUTS[layout](X), 0.25, axis_scales=axis_scales)
        factors = (core.Factor(length, rank) for length in shape)
        engine = core.FactorizationEngine(matrix, *factors, LossSpec("frobenius", 2))
        A = X * 0.25 * (np.outer(*axis_scales) if axis_scales else np.float64(1))
        basis, row_losses = generator.random((shape[1], rank)), np.empty(shape[0])

        engine.compute_loss(row_losses)
        back_projection, gram = engine.project(basis)

        Y = A @ basis
        assert_allclose(row_losses, (A**2).sum(axis=1) / 2, rtol=tolerance)
        assert_allclose(engine.row_factor.get_values(), Y, rtol=tolerance)
        assert_allclose(back_projection, A.T @ Y, rtol=tolerance)
        assert_allclose(gram, Y.T @ Y, rtol=tolerance)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32, np.float64])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_gather_rows_matches_numpy(dtype, layout):
    core, generator = get_core(FLOAT64), np.random.default_rng(0)
    X = LAYOUTS[layout](generator.integers(100, size=(300, 131)).astype(dtype))

    for indices in (generator.integers(300, size=200), np.arange(0)):
        assert_array_equal(core.gather_rows(X, indices, 3), X[indices], strict=True)
    with pytest.raises(IndexError, match="300"):
        core.gather_rows(X, [300])
