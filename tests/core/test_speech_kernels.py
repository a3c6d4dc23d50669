import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

from fastnmf._runtime import get_core

TOLERANCES = {np.float32: 2e-5, np.float64: 1e-11}
pytestmark = [pytest.mark.usefixtures("target"), pytest.mark.parametrize("dtype", TOLERANCES)]


def make_chain(rng, state_count):
    """Return a chain's columns, its initial and transition log probabilities, and their dense matrix."""
    transitions = np.where(rng.random((3, state_count)) < [[0], [0.1], [0.5]], -np.inf, -rng.random())
    transitions -= rng.random(transitions.shape)
    matrix = np.full((state_count, state_count), -np.inf)
    for step in range(3):
        targets = np.arange(step, state_count)
        matrix[targets - step, targets] = transitions[step, step:]
    initial = np.where(np.arange(state_count) % 7 == 0, -rng.random(state_count), -np.inf)
    return rng.integers(4, size=state_count), initial, transitions, matrix


@given(
    seed=st.integers(0, 1000),
    frame_count=st.integers(0, 20),
    feature_count=st.integers(1, 9),
    gaussian_count=st.integers(1, 4),
)
def test_mixture_log_densities_match_numpy(dtype, seed, frame_count, feature_count, gaussian_count):
    rng = np.random.default_rng(seed)
    frames = rng.normal(0, 3, (frame_count, feature_count)).astype(dtype)
    parameters = rng.normal(size=(2, gaussian_count, 1 + 2 * feature_count, 16)).astype(dtype)
    deviations = frames[:, None, None, :, None] * parameters[:, :, 1::2] + parameters[:, :, 2::2]
    expected = logsumexp(parameters[:, :, 0] - np.square(deviations).sum(axis=3), axis=2).reshape(-1, 32)
    compute_log_densities = get_core(np.dtype(dtype)).compute_mixture_log_densities

    actual = compute_log_densities(frames, parameters)

    assert_allclose(actual, expected, rtol=TOLERANCES[dtype], atol=TOLERANCES[dtype])
    assert_array_equal(compute_log_densities(frames[3:], parameters), actual[3:])


@given(seed=st.integers(0, 1000), state_count=st.integers(1, 35))
def test_forward_variables_match_numpy(dtype, seed, state_count):
    rng = np.random.default_rng(seed)
    columns, initial, transitions, matrix = make_chain(rng, state_count)
    log_likelihoods = rng.normal(-50, 10, (12, 4)).astype(dtype)
    spans = [(0, 12), (5, 6), (3, 9)]

    actual = get_core(np.dtype(dtype)).compute_forward_variables(
        log_likelihoods, spans, columns, initial, transitions
    )

    for variables, (start, stop) in zip(actual, spans, strict=True):
        expected = initial + log_likelihoods[start, columns]
        for row in log_likelihoods[start + 1 : stop]:
            expected = np.logaddexp.reduce(expected[:, np.newaxis] + matrix) + row[columns]
        assert_allclose(np.where(variables < -1e29, -np.inf, variables), expected, rtol=TOLERANCES[dtype])


@given(seed=st.integers(0, 1000), state_count=st.integers(1, 12), frame_count=st.integers(1, 20))
def test_alignment_has_the_maximum_likelihood(dtype, seed, state_count, frame_count):
    rng = np.random.default_rng(seed)
    columns, initial, transitions, matrix = make_chain(rng, state_count)
    log_likelihoods, final = rng.normal(size=(frame_count, 4)).astype(dtype), -rng.random(state_count)
    expected = initial + log_likelihoods[0, columns]
    for row in log_likelihoods[1:]:
        expected = (expected[:, np.newaxis] + matrix).max(axis=0) + row[columns]

    path = get_core(np.dtype(dtype)).align_chain(log_likelihoods, columns, initial, transitions, final)

    emitted = log_likelihoods[np.arange(frame_count), columns[path]].sum(dtype=np.float64)
    actual = initial[path[0]] + matrix[path[:-1], path[1:]].sum() + emitted + final[path[-1]]
    assert actual == pytest.approx((expected + final).max())


@pytest.mark.parametrize(
    ("spans", "columns", "message"),
    [([(0, 6)], [0], "from 0 to 5"), ([(2, 2)], [0], "start < stop"), ([(0, 5)], [2], "from 0 to 1")],
)
def test_forward_rejects_indices_out_of_range(dtype, spans, columns, message):
    with pytest.raises(ValueError, match=message):
        get_core(np.dtype(dtype)).compute_forward_variables(np.zeros((5, 2), dtype), spans, columns, 0, 0)
