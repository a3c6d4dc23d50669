"""The compiled rotation and selection behind the candidates, against NumPy."""

import numpy as np
import pytest
import scipy.linalg
from scipy.stats import ortho_group

from fastnmf._runtime import FLOAT32, FLOAT64, get_core

from ..reference import assert_close


@pytest.mark.parametrize("precision", [FLOAT32, FLOAT64], ids=str)
@pytest.mark.parametrize(("length", "rank"), [(5, 1), (23, 4), (300, 17)])
def test_varimax_recovers_vectors_of_disjoint_support(length, rank, precision):
    random = np.random.default_rng(rank)
    expected = np.equal.outer(np.arange(length) % rank, np.arange(rank)) * random.uniform(1, 2, (length, 1))
    expected /= np.linalg.norm(expected, axis=0)
    mixed = expected @ ortho_group.rvs(rank, random_state=0) if rank > 1 else expected
    rotation = get_core(precision).compute_varimax_rotation(mixed)
    assert_close(rotation.T @ rotation, np.eye(rank), 1e-5)
    assert np.abs(expected.T @ mixed @ rotation).max(axis=1).min() > 0.999


@pytest.mark.parametrize("precision", [FLOAT32, FLOAT64], ids=str)
@pytest.mark.parametrize("shape", [(1, 1), (9, 3), (200, 12)])
def test_successive_projection_matches_pivoted_qr(shape, precision):
    points = np.random.default_rng(0).normal(size=shape)
    expected = scipy.linalg.qr(points.T, mode="r", pivoting=True)[1][: shape[1]]
    np.testing.assert_array_equal(get_core(precision).select_extreme_points(points, shape[1]), expected)


def test_successive_projection_of_zeros_returns_valid_indices():
    np.testing.assert_array_equal(get_core(FLOAT64).select_extreme_points(np.zeros((3, 2)), 2), [0, 0])
