import numpy as np
import pytest

from fastnmf import activation_features

from ..reference import assert_close

H = np.random.default_rng(0).gamma(0.3, size=(4, 40))


@pytest.mark.parametrize("solver", ["auto", "mu"])
def test_features_are_normalized_activation_norms(solver):
    activations = [np.random.default_rng(length).random((length, 4)) * length for length in (1, 70, 9)]
    norms = np.array([np.linalg.norm(W, axis=0) for W in activations])
    actual = activation_features((W @ H for W in activations), H, solver=solver)
    assert_close(actual, norms / norms.sum(axis=1, keepdims=True), 0.01)


def test_silence_has_equal_features():
    np.testing.assert_array_equal(activation_features([np.zeros((3, 40))], H), [[0.25] * 4])


def test_no_sequences_give_no_rows():
    assert activation_features([], H).shape == (0, 4)


def test_sequence_with_wrong_feature_count_is_named():
    with pytest.raises(ValueError, match="Sequence 1 has 39 features"):
        activation_features([H, H[:, 1:]], H)
