"""Labels are never data, data is never a label, and an ambiguous column is an error with correct advice."""

import re
import shlex

import numpy as np
import pytest
from numpy.testing import assert_array_equal

X = np.array([[12, 40, 7], [3, 18, 25], [31, 2, 9], [8, 27, 14], [22, 5, 36], [17, 33, 1]])
DATA = {"a": X[:, 0], "b": X[:, 1], "c": X[:, 2]}
GENES = ["Abx1", "Brq2", "Cdw3", "Dlv4", "Efz5", "Fgy6"]
IDS = [7301, 7690, 7302, 7415, 7300, 7877]
AXIS = [210.5, 213.6, 216.8, 219.9, 223.0, 226.1]
REALS = [0.41, 0.52, 0.38, 0.61, 0.44, 0.5]
GROUPS = list("uuvvww")
GRID = {"x": [0, 1, 2, 0, 1, 2], "y": [-1, -1, -1, 1, 1, 1]}
SPECTRA = {str(400 + 2 * index): X[:, index % 3] for index in range(12)}


def format_table(columns):
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    return "".join(",".join(map(str, row)).replace("~", "") + "\n" for row in rows)  # ~ repeats a heading


@pytest.mark.parametrize(
    ("columns", "expected_name"),
    [
        ({"Probe Set ID": IDS} | DATA, "7301"),
        ({"entrezgene": IDS} | DATA, "7301"),
        ({"sampleID": IDS} | DATA, "7301"),
        ({"label": [1, 0, 2, 1, 0, 2]} | DATA, "1"),
        ({"gene": GENES, "id": IDS} | DATA, "Abx1"),
        ({"gene": GENES, "Length": IDS} | DATA, "Abx1"),
        ({"Name": GENES, "Length": IDS, "EffectiveLength": REALS} | DATA, "Abx1"),
        ({"gene": GENES} | DATA | {"Entrez ID": IDS, "biotype": GROUPS, "gene_length": IDS}, "Abx1"),
        ({"Name": GENES, "Description": ["na"] * 6} | DATA, "Abx1"),
        ({"accession": IDS, "symbol": GENES} | DATA, "7301"),
        ({"Unnamed: 0": range(6), "gene": GENES} | DATA, "Abx1"),
        ({"chr": [1, 1, 1, 2, 2, "X"], "start": IDS, "end": IDS} | DATA, "1 7301"),
        ({"row ID": IDS, "row m/z": REALS, "row retention time": REALS} | DATA, "7301"),
        ({"mz": AXIS, "rt": REALS} | DATA, "210.5"),
        ({"site": GENES, "Latitude": REALS, "Longitude": [-3.1] * 6} | DATA, "Abx1"),
        ({"site": GENES, "lat": REALS, "long": REALS} | DATA, "Abx1"),
        ({"X (µm)": GRID["x"], "Y (µm)": GRID["y"]} | DATA, "0 -1"),
        ({"Wellenlänge [nm]": AXIS} | DATA, "210.5"),
        ({"Raman Shift (cm-1)": [-20, 3, 1, 9, 12, 14]} | DATA, "-20"),
        ({"Frame": [1, 1, 1, 2, 2, 2], "Sub Frame": [0, 1, 2] * 2} | DATA, "1 0"),
        (DATA | {"Time (s)": AXIS}, "210.5"),
        (DATA | {"ID": IDS}, "7301"),
        ({"site": GENES} | DATA | {"latitude": REALS}, "Abx1"),
        ({"Sample": range(6), "Time": AXIS} | DATA, "0"),
        ({"Time": [0, 0, 0.1, 0.1, 0.2, 0.2]} | DATA, "0"),
        ({"Wavelength": AXIS, "a": X[:, 0], "Wavelength~": AXIS, "b": X[:, 1], "c": X[:, 2]}, "210.5"),
    ],
    ids=lambda value: ",".join(value) if isinstance(value, dict) else "",
)
def test_label_columns_are_not_data(read_text, columns, expected_name):
    matrix = read_text(format_table(columns))
    assert_array_equal(matrix.values, X)
    assert (matrix.row_names[0], matrix.column_names) == (expected_name, list(DATA))


@pytest.mark.parametrize("headings", [["x", "y"], ["", "~"], ["X [um]", "Y [um]"]])
def test_map_coordinates_name_the_spectra(read_text, headings):
    matrix = read_text(format_table(dict(zip(headings, GRID.values(), strict=True)) | SPECTRA))
    assert matrix.column_names == list(SPECTRA)
    assert matrix.row_names[:2] == ["0 -1", "1 -1"]


@pytest.mark.parametrize(
    "columns",
    [
        dict(zip("xyz", X.T, strict=True)),
        dict(zip("xyzw", [*X.T, REALS], strict=True)),
        dict(zip(["X-axis", "Y-axis", "Z-axis"], X.T, strict=True)),
        dict(zip(["length", "width", "height"], X.T, strict=True)),
        dict(zip(["time", "start", "end"], X.T, strict=True)),
        dict(zip(["lipid", "COVID", "acid"], X.T, strict=True)),
        dict(zip(["BID", "ID1", "ID2"], X.T, strict=True)),
        {"species": GENES, "length": IDS, "mass": REALS, "rt": AXIS},
        {"species": GENES, "long": IDS, "short": REALS},
        {"gene": GENES, "a": sorted(X[:, 0]), "b": X[:, 1]},
        {"doc": GENES, "cat": X[:, 0], "id": [0, 1, 0, 2, 1, 0], "index": X[:, 2], "name": IDS, "time": IDS},
        {"doc": GENES, "sample": [0, 0, 2, 0, 1, 0], "time": X[:, 1]},
        {"gene": GENES, "control": IDS, "1": X[:, 0], "10": X[:, 1], "100": X[:, 2]},
        {"a": np.arange(1, 7), "b": 2 * np.arange(1, 7)},
        dict(zip("abc", X.cumsum(axis=0).T, strict=True)),
        {"a": [1, 2, 9, 11], "b": [4, 1, 3, 2]},
        DATA | {"species": GROUPS},
        {"price": [100 * number for number in IDS]} | DATA,
        {"cell": GENES, "LAT": REALS, "LCK": IDS},
        {f"x{index}": X[:, index % 3] for index in range(1, 13)} | {"y": REALS},
    ],
    ids=",".join,
)
def test_plain_table_keeps_every_numeric_column(read_text, columns):
    expected = {name: cells for name, cells in columns.items() if not isinstance(cells[0], str)}
    matrix = read_text(format_table(columns))
    assert matrix.column_names == list(expected)
    assert_array_equal(matrix.values.T, list(expected.values()))


@pytest.mark.parametrize(
    ("labels", "data"),
    [
        ({"depth": AXIS}, DATA),
        ({"cluster": [1000 * number + 1 for number in IDS]}, DATA),
        ({"site": GENES, "hour": [22, 23, 0, 1, 2, 3]}, DATA),
        ({"u": [0, 1, 2, 0, 1, 2], "v": [5, 5, 5, 7, 7, 7]}, DATA),
        ({"dye": GENES, "peak wavelength": IDS}, DATA),
        ({"peak": [50.1, 51.7, 77, 91.2, 91.3, 180]}, DATA),
        ({"gene": GENES, "score": REALS, "biotype": GROUPS}, DATA),
        ({"well": GENES, "batch": [1, 1, 2, 2, 3, 3]}, DATA),
        ({"cell": GENES, "x": REALS, "y": REALS}, DATA),
        ({"sample": GENES, "protein %": REALS, "moisture": REALS}, SPECTRA),
        ({"runner": GENES, "time": [9.6, 9.7, 9.71, 10.2, 10.3, 12]}, DATA),
    ],
    ids=",".join,
)
def test_ambiguous_column_is_an_error_and_each_advice_is_correct(read_text, labels, data):
    text = format_table(labels | data)
    with pytest.raises(ValueError, match="--") as error:
        read_text(text)
    message = str(error.value)
    if "--row-names" in message:
        advice = [{"row_names": True}, {"row_names": False}]
    else:
        advice = [
            {"exclude": shlex.split(re.search(r"--exclude (.*?)(\. |, with)", message)[1])},
            {"label_columns": int(re.search(r"--label-columns (\d+)", message)[1])},
        ]
    numeric_labels = [name for name, cells in labels.items() if not isinstance(cells[0], str)]
    actual = sorted((read_text(text, **options).column_names for options in advice), key=len)
    assert actual == [list(data), [*numeric_labels, *data]]


def test_columns_are_excluded_by_name_or_number(read_text):
    matrix = read_text(format_table({"gene": GENES, "é": ["<5"] * 6} | DATA), exclude=["e\u0301", "b"])
    assert matrix.column_names == ["a", "c"]
    assert read_text("1,5,2\n3,4,1\n", exclude="2").values.tolist() == [[1, 2], [3, 1]]
    with pytest.raises(ValueError, match=r"no column 'd' to exclude\. Its columns are 'a', 'b', 'c'"):
        read_text(format_table(DATA), exclude=["d"])


def test_each_column_that_is_left_out_has_a_note(read_text):
    matrix = read_text(format_table({"gene": GENES, "gene_id": IDS} | DATA | {"remark": GROUPS}))
    assert [note.split("'")[1] for note in matrix.notes] == ["gene_id", "remark"]
