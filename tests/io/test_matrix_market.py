import gzip
import io

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from numpy.testing import assert_array_equal

BANNER = "%%MatrixMarket matrix coordinate integer general\n"
CLEAN = f"{BANNER}% comment\n2 3 2\n1 1 100000\n2 3 7\n"
EXPECTED = [[100000, 0, 0], [0, 0, 7]]


def to_dense(values):
    return values.toarray() if scipy.sparse.issparse(values) else values


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.removesuffix("\n") + " ",
        CLEAN.replace("100000", "1e+05"),
        CLEAN.replace("2 3 7", "2e0 3.0 7,0"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", " \n\n  "),
        CLEAN.replace(" ", "\t"),
        CLEAN.upper() + "% end é",
    ],
)
def test_dialects_give_the_same_matrix(read_text, text):
    assert read_text(gzip.compress(text.encode()), "x.MTX.GZ").values.toarray().tolist() == EXPECTED


@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric"])
@pytest.mark.parametrize(
    ("convert", "field"),
    [(np.asarray, "real"), (scipy.sparse.coo_array, "real"), (scipy.sparse.coo_array, "pattern")],
)
def test_result_matches_scipy(read_text, convert, field, symmetry):
    X = np.random.default_rng(0).poisson(1, (4, 4)) / 3
    X = {"general": X[:3], "symmetric": X + X.T, "skew-symmetric": X - X.T}[symmetry]
    file = io.BytesIO()
    scipy.io.mmwrite(file, convert(X), field=field, symmetry=symmetry)
    expected = scipy.io.mmread(io.BytesIO(file.getvalue()), spmatrix=False)
    assert_array_equal(to_dense(read_text(file.getvalue(), "x.mtx").values), to_dense(expected))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("2 3 7\n", ""), "declares 2 entries, but has 1"),
        (CLEAN + "1 2 1\n", "declares 2 entries, but has 3"),
        (CLEAN.replace("2 3 7", "2 3"), "fewer numbers"),
        (CLEAN.replace("2 3 7", "2 3 7 1"), "not 'row column value'"),
        (CLEAN.replace("2 3 7", "2 3 7x"), "7x"),
        (CLEAN.replace("2 3 7", "0 3 7"), "row index 0 is not an integer from 1 to 2"),
        (CLEAN.replace("2 3 7", "2 2.5 7"), "column index 2.5"),
        (CLEAN.replace("2 3 7", "2 3 1,000"), "1,000"),
        (CLEAN.replace("integer", "complex"), "banner"),
        (CLEAN.replace("general", "symmetric"), "declared symmetric"),
        (BANNER.replace("coordinate", "array") + "999999999 999999999\n1\n", "but has 1"),
    ],
)
def test_invalid_file_error_names_the_cause(read_text, text, message):
    with pytest.raises(ValueError, match=rf"x\.mtx.*{message}"):
        read_text(text, "x.mtx")


def test_fuzzed_entries_match_python_or_are_rejected(read_text):
    random = np.random.default_rng(0)
    accepted_count = 0
    for _ in range(150):
        characters = list("1 1 10\n2 3 7\n")
        for index in random.integers(len(characters), size=random.integers(1, 3)):
            characters[index] = ["", *" \n\t\0.e-+x1270", " \n"][random.integers(15)]
        body = "".join(characters)
        try:
            actual = read_text(f"{BANNER}2 3 2\n{body}", "x.mtx").values.toarray()
        except ValueError:
            continue
        expected = np.zeros((2, 3))
        for row, column, value in (map(float, line.split()) for line in body.split("\n") if line.strip()):
            expected[int(row) - 1, int(column) - 1] += value
        assert_array_equal(actual, expected, repr(body))
        accepted_count += 1
    assert accepted_count > 10
