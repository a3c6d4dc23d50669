"""Made-up files in the forms that real tools write. All of them hold the same 6 x 3 matrix."""

import gzip
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastnmf.io import read_matrix

DATA_DIRECTORY = Path(__file__).with_name("data")
X = np.array([[12, 40, 7], [3, 18, 25], [31, 2, 9], [8, 27, 14], [22, 5, 36], [17, 33, 1]])
SAMPLES = ["s_a", "s_b", "s_c"]
# The first row's name, and the column names.
EXPECTED_NAMES = {
    "counts.tsv.gz": ("Abx1", SAMPLES),
    "document_terms.csv": ("d0", ["2019", "10", "kettle"]),
    "emg_time.csv": ("0.000000", SAMPLES),
    "expression.gct": ("Abx1", SAMPLES),
    "featurecounts.txt": ("Abx1", SAMPLES),
    "featurecounts_exons.txt": ("Abx1", SAMPLES),
    "ftir_descending.csv": ("4000", SAMPLES),
    "geneid.tsv": ("7301442", SAMPLES),
    "htseq.tsv": ("Abx1", SAMPLES),
    "id_ref.tsv": ("7301442", SAMPLES),
    "mutation_catalogue.csv": ("C>A ACA", SAMPLES),
    "pandas_index.csv": ("Abx1", SAMPLES),
    "r_numeric_row_names.tsv": ("7301442", SAMPLES),
    "r_write_table.txt": ("Abx1", SAMPLES),
    "raman_axis.txt": ("210.512", SAMPLES),
    "raman_units.txt": ("400", SAMPLES),
    "savetxt.txt": (None, None),
    "savetxt_integers.txt": (None, None),
    "series_matrix.txt": ("7301442_at", SAMPLES),
    "spectra_in_rows.csv": (None, ["4000", "3998", "3996", "3994", "3992", "3990"]),
    "symbol_and_entrez.tsv": ("Abx1", SAMPLES),
    "two_axes.txt": ("0", ["1810.4", "1808.5", "1806.7"]),
}
EXPECTED_VALUES = {"savetxt_integers.txt": X + 200, "spectra_in_rows.csv": X.T}
AMBIGUOUS_HEADERS = ["document_terms.csv", "spectra_in_rows.csv"]
VARIATIONS = {
    "unchanged": lambda text: text,
    "crlf and bom": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "no final newline": str.rstrip,
    "blank lines": lambda text: text.replace("\n", "\n\n"),
    "upper case": str.upper,
    "title": lambda text: text if text.startswith("#1.2") else f"Données exportées\n\n{text}",
}


@pytest.mark.parametrize("variation", VARIATIONS)
@pytest.mark.parametrize("name", EXPECTED_NAMES)
def test_file_gives_the_matrix_and_its_names(read_text, name, variation):
    data = (DATA_DIRECTORY / name).read_bytes()
    text = (gzip.decompress(data) if name.endswith(".gz") else data).decode()
    data = VARIATIONS[variation](text).encode()
    data = gzip.compress(data) if name.endswith(".gz") else data

    matrix = read_text(data, name.upper(), header=True if name in AMBIGUOUS_HEADERS else None)

    assert_array_equal(matrix.values, EXPECTED_VALUES.get(name, X))
    actual_names = (matrix.row_names and matrix.row_names[0], matrix.column_names)
    assert repr(actual_names).casefold() == repr(EXPECTED_NAMES[name]).casefold()
    assert matrix.row_names is None or len(set(matrix.row_names)) == len(X)


@pytest.mark.parametrize("name", AMBIGUOUS_HEADERS)
def test_ambiguous_header_error_names_the_option(name):
    with pytest.raises(ValueError, match="--header or --no-header"):
        read_matrix(DATA_DIRECTORY / name)
