import errno
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import soundfile
from numpy.testing import assert_allclose, assert_array_equal

import fastnmf

X = np.outer([1, 2, 3, 5], [2.0, 1, 4]) + np.outer([3, 0, 1, 1], [0, 2, 1])
NOISE = np.random.default_rng(0).gamma(0.3, size=(30, 20))


def read_output(name):
    table = pd.read_csv(f"out/{name}.csv", dtype=str)
    # Python's float() reads the digits back exactly, which pandas's own parser does not promise.
    return table.set_index(table.columns[0]).map(float)


def read_factors():
    return read_output("W"), read_output("H")


def write_recording_with_silence(path):
    noise = np.random.default_rng(0).normal(0, 0.1, 4000)
    soundfile.write(path, np.concatenate([np.zeros(2000), noise, np.zeros(2000)]), 8000)


def test_table_gives_the_library_factors_with_its_names(run):
    index = pd.Index(["007", "=1+1", "東京", "d"], name="place")
    pd.DataFrame(X, index, ["a", "$\\b$", "@c"]).to_csv("x.csv")
    status, out, err = run("factorize", "x.csv", "--rank", 2, "--loss", "KL", "--seed", 3, "--out", "out")
    assert (status, err) == (0, "")
    assert "4 rows ('007' to 'd') by 3 columns" in out
    W, H = read_factors()
    model = fastnmf.NMF(2, beta_loss="kullback-leibler", random_state=3)
    assert_array_equal(W, model.fit_transform(X))
    assert_array_equal(H, model.components_)
    assert (W.index.name, *W.index) == ("place", "007", "'=1+1", "東京", "d")
    assert list(H.columns) == ["a", "$\\b$", "'@c"]
    assert list(H.index) == list(W.columns)
    assert Path("out/parts.png").read_bytes().startswith(b"\x89PNG")
    top = pd.read_csv("out/top_features.csv").groupby("part")["feature"].first()
    assert top.to_dict() == H.idxmax(axis=1).to_dict()
    saved = fastnmf.load("out/nmf_model.npz")
    assert_array_equal(saved.components_, H)
    assert list(saved.feature_names_in_) == ["a", "$\\b$", "@c"]


@pytest.mark.usefixtures("without_figures")
class TestOptions:
    @pytest.mark.parametrize("name", ["x.npy", "x.npz"])
    def test_arrays_get_numbered_rows_and_can_be_transposed(self, run, name):
        np.save("x.npy", X.T.astype(np.uint8))
        scipy.sparse.save_npz("x.npz", scipy.sparse.csc_array(X.T))
        assert run("factorize", name, "--rank", 2, "--transpose", "--out", "out").status == 0
        W, H = read_factors()
        assert list(W.index) == ["0", "1", "2", "3"]
        assert_allclose(W @ H, X, rtol=0.02)

    def test_missing_values_are_rejected_or_ignored(self, run):
        Path("x.csv").write_text("a,b,c\n2,1,4\n4,,8\n6,3,12\n")
        command = ["factorize", "x.csv", "--rank", 1, "--out", "out"]
        status, _, err = run(*command)
        assert status == 1
        assert "row 3, column 2 ('b'): the cell is empty" in err
        assert not Path("out").exists()
        assert run(*command, "--missing", "ignore").status == 0
        W, H = read_factors()
        assert (W @ H).loc["1", "b"] == pytest.approx(2, rel=0.02)

    @pytest.mark.parametrize(
        ("options", "parameters"),
        [
            ("--restarts 8", {"n_init": 8}),
            ("--solver mu --tol 1e-2", {"solver": "mu", "tol": 1e-2}),
            ("--alpha-w 0.01 --alpha-h 0 --l1-ratio 1", {"alpha_W": 0.01, "alpha_H": 0, "l1_ratio": 1}),
        ],
    )
    def test_model_options_reach_the_estimator(self, run, options, parameters):
        np.save("x.npy", NOISE)
        assert run("factorize", "x.npy", "--rank", 6, *options.split(), "--out", "out").status == 0
        assert_array_equal(
            read_output("H"), fastnmf.NMF(6, random_state=0, **parameters).fit(NOISE).components_
        )

    def test_unstored_entries_are_predicted(self, run):
        entries = "1 1 2\n1 2 1\n2 1 4\n2 3 0\n3 2 3\n3 1 6\n1 3 0\n"
        Path("x.mtx").write_text(f"%%MatrixMarket matrix coordinate real general\n3 3 7\n{entries}")
        assert run("factorize", "x.mtx", "--rank", 1, "--missing", "unstored", "--out", "out").status == 0
        W, H = read_factors()
        assert_allclose((W @ H).iloc[1], [4, 2, 0], atol=0.1)

    def test_input_options_reach_the_reader(self, run):
        Path("x.txt").write_text("größe 2019 2020 q\n7 -0.1 4 1\n9 3 1 1\n", encoding="cp1252")
        options = "--encoding cp1252 --header --label-columns 1 --exclude q --clip-negative --transpose"
        assert run("factorize", "x.txt", "--rank", 2, "--out", "out", *options.split()).status == 0
        W, H = read_factors()
        assert (list(W.index), list(H.columns)) == (["2019", "2020"], ["7", "9"])
        assert_allclose(W @ H, [[0, 3], [4, 1]], atol=0.05)

    def test_itakura_saito_gives_digital_silence_zero_activations(self, run):
        write_recording_with_silence("x.wav")
        assert run("factorize", "x.wav", "--rank", 2, "--loss", "is", "--out", "out").status == 0
        is_active = read_output("W").sum(axis=1) > 0
        assert list(is_active[["0.000", "0.500", "0.900"]]) == [False, True, False]

    def test_tenx_directory_has_cells_in_rows(self, run):
        shutil.copytree(Path(__file__).parents[1] / "io" / "data" / "tenx", "tenx")
        assert run("factorize", "tenx", "--rank", 2, "--out", "out").status == 0
        W, H = read_factors()
        assert (W.index[0], H.columns[0]) == ("AACGTT-1", "Abx1")


@pytest.mark.parametrize(
    ("error", "expected_status"), [(KeyboardInterrupt(), 130), (OSError(errno.ENOSPC, "No space left"), 1)]
)
def test_failure_in_the_last_output_keeps_all_earlier_outputs(run, monkeypatch, error, expected_status):
    def fail(*_, **__):
        raise error

    np.save("x.npy", X)
    Path("out").mkdir()
    expected = {"W.csv": "old W", "H.csv": "old H"}
    for name, text in expected.items():
        Path("out", name).write_text(text)
    monkeypatch.setattr("fastnmf._plotting.plot_factorization", fail)
    assert run("factorize", "x.npy", "--rank", 1, "--out", "out").status == expected_status
    assert {path.name: path.read_text() for path in Path("out").iterdir()} == expected


@pytest.mark.parametrize("output_directory", [".", "new/.."])
def test_input_is_never_overwritten(run, output_directory):
    Path("W.csv").write_text("1,2\n2,4\n")
    status, _, err = run("factorize", "W.csv", "--rank", 1, "--out", output_directory)
    assert status == 1
    assert "is an input" in err
    assert Path("W.csv").read_text() == "1,2\n2,4\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.csv --rank 1 --out out", "absent.csv: No such file"),
        ("negative.npy --rank 1 --out out", "negative.npy: "),
        ("negative.npy --rank 1 --out negative.npy", "negative.npy is not a directory"),
        ("negative.npy --rank 0 --out out", "--rank: expected an integer of at least 1"),
        ("negative.npy --rank 1 --tol nan --out out", "--tol: expected a number of at least 0"),
    ],
)
def test_invalid_input_ends_in_a_message(run, arguments, message):
    np.save("negative.npy", -X)
    status, _, err = run("factorize", *arguments.split())
    assert status != 0
    assert message in err.splitlines()[-1]


@pytest.mark.usefixtures("without_figures")
@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("missing.npy --rank 1", "--missing ignore"),
        ("eye.npy --rank 1 --loss is", "--loss"),
        ("eye.npy --rank 1 --loss kl --solver cd", "--solver auto"),
        ("eye.npy --rank 5000000000", "Lower --rank"),
        ("eye.npy --rank 2 --max-iter 1", "--max-iter"),
        ("eye.npy --rank 2 --missing unstored", "--missing ignore"),
        ("eye.npy --rank 2 --sheet a", "--sheet does not apply"),
        ("sound.raw --rank 1", "--raw-rate"),
        ("latin.csv --rank 1", "--encoding"),
    ],
)
def test_advice_names_options_and_not_python_parameters(run, arguments, advice):
    np.save("missing.npy", [[1, np.nan]])
    np.save("eye.npy", np.eye(9) + np.eye(9, k=1))
    Path("sound.raw").write_bytes(bytes(1000))
    Path("latin.csv").write_bytes(b"\xe9\n1\n")
    assert advice in run("factorize", *arguments.split(), "--out", "out").err
