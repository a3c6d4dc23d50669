import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastnmf import NMF
from fastnmf.model_selection import find_top_features, match_components

H = np.array([[1.0, 3, 0, 2], [0, 0, 5, 0]])


def test_top_features_are_positive_and_descending():
    actual = find_top_features(H, 2, list("abcd"))
    assert [list(features.items()) for features in actual] == [[("b", 3), ("d", 2)], [("c", 5)]]
    assert list(find_top_features(H)[0]) == [1, 3, 0]


def test_top_features_use_fitted_names():
    model = NMF(1).fit(pd.DataFrame(np.outer([1, 2], H[0]), columns=list("abcd")))
    assert list(find_top_features(model, 2)[0]) == ["b", "d"]
    with pytest.raises(ValueError, match="1 names, but the model has 4 features"):
        find_top_features(model, feature_names=["a"])


def test_match_pairs_components_of_different_ranks():
    match = match_components(H, np.vstack([7 * H[1], np.ones(4), H[0]]))
    assert_array_equal(match.second_indices, [2, 0])
    assert_allclose(match.cosines, 1)


def test_match_aligns_features_by_name():
    frame = pd.DataFrame(H, columns=list("abcd"))
    assert_allclose(match_components(frame, frame[list("dcab")]).cosines, 1)
    with pytest.raises(ValueError, match="same feature names"):
        match_components(frame, frame.rename(columns={"a": "e"}))
    with pytest.raises(ValueError, match="4 and 3 features"):
        match_components(H, H[:, :3])
