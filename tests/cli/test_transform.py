from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastnmf

from .test_factorize import read_output, write_recording_with_silence

H = pd.DataFrame([[1.0, 0, 2, 1], [0, 3, 1, 2]], columns=list("abcd"))
W = pd.DataFrame([[1.0, 0], [0, 2], [3, 1]], index=pd.Index(["x", "y", "z"], name="cell"))
X = W @ H


@pytest.fixture
def transform(run):
    """Return a function that applies a model whose components are H to a frame."""
    fastnmf.save(fastnmf.NMF(2, fixed_components=H.to_numpy()).fit(X), "model.npz")

    def transform(frame, *options):
        frame.to_csv("x.csv")
        return run("transform", "model.npz", "x.csv", "--out", "out/W.csv", *options)

    return transform


@pytest.mark.parametrize(
    ("frame", "options"),
    [
        (X, []),
        (X[list("dbac")].assign(e=[9, 1, 5]), []),
        (X.T.iloc[::-1], ["--transpose"]),
        (X[list("dab")], ["--missing", "ignore"]),
        (X.mask(X == 7), ["--missing", "ignore"]),
    ],
    ids=["same", "reordered", "transposed", "absent column", "missing value"],
)
def test_columns_are_matched_by_name(transform, frame, options):
    status, _, err = transform(frame, *options)
    assert (status, err) == (0, "")
    assert_allclose(read_output("W"), W, atol=1e-2)
    assert list(read_output("W").index) == ["x", "y", "z"]


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (X[list("dab")], "lacks 1 of the model's 4 columns, such as 'c'"),
        (X.T, "--transpose"),
        (X[list("abcda")], "several columns are named 'a'"),
    ],
)
def test_columns_that_do_not_match_are_an_error(transform, frame, message):
    status, _, err = transform(frame)
    assert status == 1
    assert message in err
    assert not Path("out").exists()


@pytest.mark.usefixtures("transform")
def test_array_is_matched_by_position(run):
    np.save("x.npy", X)
    assert "by position" in run("transform", "model.npz", "x.npy", "--out", "out/W.csv").out
    assert_allclose(read_output("W"), W, atol=1e-2)
    np.save("x.npy", X.T)
    assert "3 columns, but the model has 4" in run("transform", "model.npz", "x.npy", "--out", "W.csv").err


@pytest.mark.usefixtures("without_figures")
def test_transform_repeats_factorize_on_a_recording_with_silence(run):
    write_recording_with_silence("x.wav")
    assert run("factorize", "x.wav", "--rank", 1, "--loss", "is", "--out", "out").status == 0
    assert run("transform", "out/nmf_model.npz", "x.wav", "--out", "out/again.csv").status == 0
    assert_allclose(read_output("again"), read_output("W"), rtol=0.01)
