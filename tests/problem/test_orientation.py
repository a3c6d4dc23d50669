"""The oriented copies of a sparse InputMatrix."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from fastnmf._problem.matrix import InputMatrix
from fastnmf._runtime import FLOAT32, FLOAT64

X = sp.random_array((30, 50), density=0.1, format="csr", rng=0)


@pytest.mark.parametrize("scale", [1e-310, 1e-100, 1, 1e100, 1e308])
@pytest.mark.parametrize(("precision", "tolerance"), [(FLOAT32, 3e-7), (FLOAT64, 1e-15)])
def test_transposed_rows_keep_their_scale(scale, precision, tolerance):
    scaled_X, indices = X * scale, np.array([7, 3, 49])
    matrix = InputMatrix(scaled_X, scaled_X.max())

    rows = matrix.take_rows(indices, True, precision)
    halved = matrix.scale_axes(np.full(50, 0.5), np.ones(30), precision, True)

    assert_allclose(rows.X.toarray(), scaled_X.toarray().T[indices], rtol=tolerance)
    assert_allclose(halved.X.toarray(), scaled_X.toarray() / 2, rtol=tolerance)


def test_only_the_other_orientation_is_copied_and_only_once():
    matrix = InputMatrix(X, X.max())

    transposed = matrix.get_oriented(True, FLOAT32).X

    assert transposed.dtype == FLOAT32
    assert matrix.get_oriented(True, FLOAT32).X is transposed
    assert matrix.get_oriented(False, FLOAT32).X is X


@pytest.mark.parametrize(("density", "is_sparse"), [(0.1, True), (0.5, False)])
def test_multiplied_rows_take_the_smaller_form(density, is_sparse):
    sample = sp.random_array((30, 50), density=density, format="csr", rng=0)

    actual = InputMatrix(sample, 1.0).multiply_rows(np.arange(30.0), 2.0, FLOAT32)

    assert actual.is_sparse == is_sparse
    assert_allclose(
        sp.csr_array(actual.X).toarray(), sample.toarray() * np.arange(30)[:, None] / 2, rtol=1e-7
    )
