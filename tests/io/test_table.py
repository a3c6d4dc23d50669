import bz2
import csv
import gzip
import lzma

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from fastnmf.io import read_matrix

CLEAN = "town,May,June,July\nBonn,1.5,2,1234.25\n東京,0.25,3,7\nZürich,4,0,12.5\n"
VALUES = [[1.5, 2, 1234.25], [0.25, 3, 7], [4, 0, 12.5]]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


DIALECTS = {
    "clean": CLEAN,
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": GERMAN,
    "tabs and decimal commas": GERMAN.replace(";", "\t"),
    "quoted decimal commas": "\n".join('"' + line.replace(";", '","') + '"' for line in GERMAN.split()),
    "thousands commas": CLEAN.replace("1234.25", '"1,234.25"'),
    "thousands points": GERMAN.replace("1234,25", "1.234,25"),
    "thousands spaces": GERMAN.replace("1234,25", "1\u00a0234,25"),
    "spaces": CLEAN.replace(",", " , "),
    "empty rows": "\n" + CLEAN.replace("\n", "\n,,,\n  \n"),
    "empty outer columns": "".join(f",{line},\n" for line in CLEAN.split()),
    "title": "Rain\n" + CLEAN,
    "padded title": "Rain,,,\n,,,\n" + CLEAN,
    "title with commas": "Rain, by town, in mm, per month\n\n" + CLEAN,
    "title with commas over semicolons": "Rain, by town, 2024\n" + GERMAN,
    "export details": "Year,2024\nSource,weather office\n" + CLEAN,
    "group headings": "Place,Rain,,\n" + CLEAN,
    "separator line": "sep=;\n" + GERMAN,
    "decomposed accents": CLEAN.replace("ü", "u\u0308"),
    "spaces only": CLEAN.replace(",", "   "),
    "aligned with decimal commas": "".join(f"  {line}  \n" for line in GERMAN.replace(";", " ").split("\n")),
    "title over spaces": "Rain by town in mm per month\n" + CLEAN.replace(",", " "),
    "padded quotes": CLEAN.replace("Bonn,", ' "Bonn" ,'),
    "comments": '# rain, "raw\n' + CLEAN.replace("7\n", "7\n# checked,1\n") + "// end\n",
    "commented header": "# exported\n#" + CLEAN,
    "commented header over spaces": "# " + CLEAN.replace(",", " "),
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "padding bytes": CLEAN + "\0\0\0",
    "names last": "".join("{1},{0}\n".format(*line.split(",", 1)) for line in CLEAN.split()),
}


@pytest.mark.parametrize("text", DIALECTS.values(), ids=DIALECTS)
def test_every_dialect_gives_the_same_table(read_text, text):
    matrix = read_text(text)
    assert matrix.values.tolist() == VALUES
    assert matrix.row_names == ["Bonn", "東京", "Zürich"]
    assert matrix.column_names == ["May", "June", "July"]
    assert (matrix.row_heading, matrix.notes) == ("town", [])


@pytest.mark.parametrize(
    ("text", "row_names", "column_names"),
    [
        ("1,5\n3,4\n", None, None),
        ("Title\n1,5\n3,4\n", None, None),
        ("# my data\n1 5\n3 4\n", None, ["my", "data"]),
        ("# some more data\n1 5\n3 4\n% end\n", None, None),
        ("ID_1,1,5\nID_2,3,4\n", ["ID_1", "ID_2"], None),
        ("n,a,b\n#1,1,5\n#2,3,4\n", ["#1", "#2"], ["a", "b"]),
        ("n,a,b\n% fat,1,5\nsalt,3,4\n", ["% fat", "salt"], ["a", "b"]),
        ('n\ta\tb\n2"-O\t1\t5\n3 "x" y\t3\t4\n', ['2"-O', '3 "x" y'], ["a", "b"]),
        ("# biom\n#OTU ID\t101\t102\nx\t1\t5\ny\t3\t4\n", ["x", "y"], ["101", "102"]),
        ("Range,400\nid,a,b\n0,1,5\n1,3,4\n", ["0", "1"], ["a", "b"]),
        ("Wavenumber (1/cm) a b\n400 1 5\n410 3 4\n", ["400", "410"], ["a", "b"]),
        ("Wavenumber,400,410\nx,1,5\ny,3,4\n", ["x", "y"], ["400", "410"]),
        ("n,a,b\n,kg,cm\nx,1,5\ny,3,4\n", ["x", "y"], ["a", "b"]),
        ("group,u,u\nn,a,b\nx,1,5\ny,3,4\n", ["x", "y"], ["a", "b"]),
        ("n,a,b\nx,1,5\ny,3,4\n\nSource: weather office,,\n>>>End<<<\n", ["x", "y"], ["a", "b"]),
        ("n,t,a,b\nN_unmapped,,9,\nx,u,1,5\ny,v,3,4\n", ["x", "y"], ["a", "b"]),
        ("n,a,b\nx,1,5\ny,3,4\nno_feature,9,9\nambiguous,9,9\n", ["x", "y"], ["a", "b"]),
        ("n,a,b\nambiguous,1,5\nclear,3,4\n", ["ambiguous", "clear"], ["a", "b"]),
        ("a\tb\t\n71\t1\t5\t\n17\t3\t4\t\n", ["71", "17"], ["a", "b"]),
        ("id,a,b\ns,-,-\n0,1,5\n1,3,4\n", ["0", "1"], ["a", "b"]),
        ("n,a,b\nx,1,5\ny,3,4\n__no_feature,1,1\nTotal,5,10\n", ["x", "y"], ["a", "b"]),
        ("chr1\t10\t20\t1\t5\nchr1\t20\t30\t3\t4\n", ["chr1 10", "chr1 20"], None),
        ("#Wavenumber\t\t#a\t\t#b\n9\t1\t5\n8\t3\t4\n", ["9", "8"], ["#a", "#b"]),
        ("Sample,a,b\nLabel,0,1\nx,1,5\ny,3,4\n", ["x", "y"], ["a", "b"]),
        ("Symbol,20.5,10\nx,1,5\ny,3,4\n", ["x", "y"], ["20.5", "10"]),
        ("n, a, b\n% fat, 1, 5\nsalt, 3, 4\n", ["% fat", "salt"], ["a", "b"]),
        ("a b\nx 1 5\ny 3 4\n", ["x", "y"], ["a", "b"]),
        ('"a" "b"\n"71" 1 5\n"17" 3 4\n', ["71", "17"], ["a", "b"]),
        ("n,k,a,b\nx,1;2;3;4;5;6;7,1,5\ny,1;2;3;4;5;6;7,3,4\n", ["x", "y"], ["a", "b"]),
        ("a,b\n1,5\n3,4\n", None, ["a", "b"]),
        (",a,b\n0,1,5\n1,3,4\n", ["0", "1"], ["a", "b"]),
        (",0,1\n0,1,5\n1,3,4\n", ["0", "1"], ["0", "1"]),
        (",2019,2020\nx,1,5\ny,3,4\n", ["x", "y"], ["2019", "2020"]),
        ("sample,400,410\n17,1,5\n12,3,4\n", ["17", "12"], ["400", "410"]),
        ("Patient ID,a,b\n17,1,5\n12,3,4\n", ["17", "12"], ["a", "b"]),
        ("agent,a,b\n007,1,5\n008,3,4\n", ["007", "008"], ["a", "b"]),
        ("country,a,b\nNA,1,5\nDE,3,4\n", ["NA", "DE"], ["a", "b"]),
        ("day,a,b\n2024-01-01,1,5\n2024-01-02,3,4\n", ["2024-01-01", "2024-01-02"], ["a", "b"]),
        ("well,a,b\n1_1,1,5\n1_2,3,4\n", ["1_1", "1_2"], ["a", "b"]),
        ("taxon,a,b\nk;p;c,1,5\nk;p;d,3,4\n", ["k;p;c", "k;p;d"], ["a", "b"]),
        ('"a"\t"b"\n"1"\t1\t5\n"2"\t3\t4\n', ["1", "2"], ["a", "b"]),
    ],
)
def test_names_are_distinguished_from_data(read_text, text, row_names, column_names):
    matrix = read_text(text)
    assert (matrix.row_names, matrix.column_names) == (row_names, column_names)
    assert matrix.values.tolist() == [[1, 5], [3, 4]]


def test_ambiguous_numeric_header_requires_the_option(read_text):
    text = "country,2019,2020\nx,1,5\ny,3,4\n"
    with pytest.raises(ValueError, match=r"row 1: .*--header or --no-header"):
        read_text(text)
    assert read_text(text, header=True).column_names == ["2019", "2020"]
    assert read_text(text, header=False).values.shape == (3, 2)
    with pytest.raises(ValueError, match="--header"):
        read_text("400,410,420,430,440\n3,1,4,1,5\n")


@pytest.mark.parametrize("corner", ["", "0", "nan"])
def test_advice_for_two_axes_leads_to_the_matrix(read_text, corner):
    text = f"{corner},7,3,5,9,2\n" if corner != "0" else "0,400,410,420,430,440\n"
    text += "".join(f"{time},{time % 3},1,4,1,5\n" for time in range(10, 70, 10))
    with pytest.raises(ValueError, match="--header"):
        read_text(text, allow_missing=True)
    assert read_text(text, header=True, row_names=True).values.shape == (6, 5)


@pytest.mark.parametrize(
    ("text", "first_row"),
    [
        ("a;b\n1,234;2\n", [1.234, 2]),
        ("a\tb\n1.234\t2\n", [1.234, 2]),
        ("a;b\n1.234;2\n1;0.5\n", [1.234, 2]),
        ("a;b\n1.234;2\n1;0,5\n", [1234, 2]),
        ("a\tb\n1,234\t2\n1\t1,000,000\n", [1234, 2]),
        ("a;b\n1.2340;2\n", [1.234, 2]),
    ],
)
def test_the_whole_file_decides_the_decimal_separator(read_text, text, first_row):
    assert read_text(text).values[0].tolist() == first_row


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a;b\n1.234;2\n", r"row 2, column 1 \('a'\): '1.234' is ambiguous"),
        ("a\tb\n2\t1,234\n", r"row 2, column 2 \('b'\): '1,234' is ambiguous"),
        ("a;b\n1.5;2\n1;2,5\n", r"row 3, column 2 \('b'\): '2,5' does not use the decimal point"),
        ("a,b\n1,5,2\n3,5,4\n", "row 2: it has 3 cells, but there are 2 columns"),
        ("a,b\n1,2\n3\n", r"row 3, column 2 \('b'\): the row ends"),
        ('n,a\n"x,1\ny,2\n', "row 2: .*quotation marks"),
        ("n,a,b\nw,n.d.,n.d.\nx,1,2\n", "row 2, .*'n.d.' is not a number"),
        ("a,b\n1,2\n#N/A,3\n", "row 3, column 1 .*empty or NA"),
        ("n,a,b\nx,1,2\nsecond part\ny,3,4\n", "row 3: the row holds text"),
        ("n,a,b\nx,1,2\ny,3,4\nz", "row 4, column 2 .*the row ends"),
        ("My data\n1 5 2\n3 4 7\n", "row 2: it has 3 cells, but there are 2 columns"),
        ("Gene ID a b\n17 1 5\n12 3 4\n", "row 1: it has 4 words"),
        (CLEAN.encode("utf-16-le")[:40], "control characters"),
        ("n,a\nx,oops\ny,2\nz,3\n", "row 2, .*'oops' is not a number"),
        ("oops,1\n2,3\n4,5\n", "row 1, column 1: 'oops' is not a number"),
        ("a,b\n12%,1\n15%,2\n", "row 2, .*'12%' is not a number"),
        ("n,a,b\n" + "x,1,low\n" * 300 + "x,1,2\n", r"row 302, column 3 \('b'\): 2 is a number"),
        ("n,a,b\nx,1,2\ny,3,4\nNew York,5", "row 4, column 3 .*the row ends"),
        ("a,b\n", "holds no numbers"),
        ("\n\n", "is empty"),
        (CLEAN.encode("utf-16"), "is not UTF-8"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_invalid_table_error_names_the_cause(read_text, text, message):
    with pytest.raises(ValueError, match=rf"table\.CSV.*{message}"):
        read_text(text)


@pytest.mark.parametrize(
    ("cell", "problem"),
    [
        ("", "the cell is empty"),
        ("-2", "-2 is negative"),
        ("NaN", "the cell is empty or NA"),
        ("inf", "inf is not finite"),
        ("1_0", "'1_0' is not a number"),
        ("#DIV/0!", "'#DIV/0!' is not a number"),
    ],
)
def test_invalid_cell_error_has_spreadsheet_coordinates(read_text, cell, problem):
    with pytest.raises(ValueError, match=rf"row 4, column 3 \('June'\): {problem}"):
        read_text("Rain\n\n" + CLEAN.replace(",2,", f",{cell},"))


def test_allow_missing_accepts_missing_values_but_not_invalid_ones(read_text):
    matrix = read_text(",2,\nNA,,6\n1,n/a,3\n", allow_missing=True)
    np.testing.assert_array_equal(matrix.values, [[np.nan, 2, np.nan], [np.nan, np.nan, 6], [1, np.nan, 3]])
    with pytest.raises(ValueError, match="'x' is not a number"):
        read_text("a,b\n1,\n2,x\n3,4\n", allow_missing=True)
    with pytest.raises(ValueError, match="-1 is negative"):
        read_text("a,b\n1,2\nnan,-1\n", allow_missing=True)


def test_remarks_and_totals_are_left_out_with_a_note(read_text):
    matrix = read_text("n,a,b,Total,Remarks\nx,1,5,6,fine\ny,3,4,7,\nTotal,4,9,13,\n")
    assert matrix.values.tolist() == [[1, 5], [3, 4]]
    assert [note.split("'")[1] for note in matrix.notes] == ["Remarks", "Total", "Total"]
    assert read_text("firm,a,b\nShell,1,5\nBP,3,4\nTotal,2,2\n").row_names == ["Shell", "BP", "Total"]


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    values=arrays(float, array_shapes(min_dims=2, max_dims=2), elements=st.floats(0, 1e300)),
    delimiter=st.sampled_from(",;\t"),
    name=st.text(st.sampled_from('ab é字.,;\t"\n'), max_size=6).map(lambda text: f"<{text}>"),
)
def test_any_written_table_reads_back_exactly(tmp_path_factory, values, delimiter, name):
    path = tmp_path_factory.mktemp("table") / "table.csv"
    row_names = [f"{name}{index}" for index in range(len(values))]
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=delimiter)
        writer.writerow(["name", *(f"c{index}" for index in range(values.shape[1]))])
        for row_name, row in zip(row_names, values, strict=True):
            writer.writerow(
                [row_name, *(f"{x:.17e}".replace(".", ",") if delimiter == ";" else x for x in row)]
            )
    matrix = read_matrix(path)
    np.testing.assert_array_equal(matrix.values, values)
    assert matrix.row_names == row_names


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252", "utf-8"])
def test_encoding_is_passed_to_the_decoder(read_text, encoding):
    assert read_text("n,a\nZürich,1\n".encode(encoding), encoding=encoding).row_names == ["Zürich"]
    with pytest.raises(ValueError, match="'hex' is not a text encoding"):
        read_text(CLEAN, encoding="hex")


@pytest.mark.parametrize(("suffix", "module"), [(".gz", gzip), (".BZ2", bz2), (".xz", lzma)])
def test_compressed_table_is_read_and_truncation_is_an_error(read_text, suffix, module):
    data = module.compress(CLEAN.encode())
    assert read_text(data, f"table.csv{suffix}").values.tolist() == VALUES
    with pytest.raises(ValueError, match="truncated or corrupt"):
        read_text(data[:-9], f"table.csv{suffix}")


def test_clipping_is_advised_only_for_noise(read_text):
    noisy = "a,b\n-0.1,5\n9,4\n"
    with pytest.raises(ValueError, match="--clip-negative"):
        read_text(noisy)
    with pytest.raises(ValueError, match=r"-2 is negative\. NMF requires values >= 0\.$"):
        read_text("a,b\n-2,1\n2,-1\n")
    matrix = read_text(noisy, clip_negative=True)
    assert matrix.values.tolist() == [[0, 5], [9, 4]]
    assert matrix.notes == ["Set 1 negative values to 0. The lowest was -0.1."]


def test_blocks_share_row_numbers_quotes_and_the_decimal_separator(read_text, monkeypatch):
    monkeypatch.setattr("fastnmf.io.text._BLOCK_LENGTH", 50)
    text = "n\ta\tb\n" + '"x\ny"\t1.250\t2\n' * 40
    matrix = read_text(text + "z\t1\t0,5\n\n\n")
    assert matrix.values.tolist() == [[1250, 2]] * 40 + [[1, 0.5]]
    assert matrix.row_names == ["x\ny"] * 40 + ["z"]
    with pytest.raises(ValueError, match=r"row 42, column 3 \('b'\): 'x' is not a number"):
        read_text(text + "z\t1\tx\n")


def test_gct_annotation_is_skipped_and_its_row_count_is_checked(read_text):
    text = "#1.3\n2\t2\t1\t1\nid\tgc\ta\tb\ndose\tna\t10\t20\n7\t0.4\t1\t5\n9\t0.5\t3\t4\n"
    matrix = read_text(text, "x.gct")
    assert (matrix.values.tolist(), matrix.row_names) == ([[1, 5], [3, 4]], ["7", "9"])
    with pytest.raises(ValueError, match="declares 3 rows, but has 2"):
        read_text(text.replace("\n2\t2", "\n3\t2"), "x.gct")


@pytest.mark.parametrize("seed", range(4))
def test_fuzzed_table_gives_a_valid_matrix_or_an_error_that_names_the_file(read_text, seed):
    random = np.random.default_rng(seed)
    tokens = [*',;\t "\n\n#.-1', "", "2.5", "NA", "id", "x", "1e999", "\r", "é", "#1.2\n", "Total", "a b"]
    for _ in range(40):
        characters = list(random.choice(list(DIALECTS.values())))
        for index in random.integers(len(characters), size=random.integers(1, 12)):
            characters[index] = tokens[random.integers(len(tokens))]
        text = "".join(characters[: random.integers(1, 2 * len(characters))])
        header, row_names = random.choice([None, None, True, False], size=2)
        try:
            matrix = read_text(text, header=header, row_names=row_names)
        except ValueError as error:
            message = str(error)
        else:
            message = "table.CSV"
            assert 0 <= matrix.values.min() <= matrix.values.max() < np.inf, text
            assert matrix.row_names is None or len(matrix.row_names) == len(matrix.values), text
            assert matrix.column_names is None or len(matrix.column_names) == matrix.values.shape[1], text
        assert "table.CSV" in message, text


@pytest.mark.parametrize("delimiter", ",;\t ")
def test_frames_and_cells_give_the_same_result(read_text, monkeypatch, delimiter):
    def read_or_fail(text, max_frame_columns):
        monkeypatch.setattr("fastnmf.io.body._MAX_FRAME_COLUMNS", max_frame_columns)
        try:
            matrix = read_text(text, allow_missing=True)
        except ValueError as error:
            return str(error)
        return repr((matrix.values.tolist(), matrix.row_names, matrix.notes))

    monkeypatch.setattr("fastnmf.io.text._read_head", lambda file: file.readline() + file.readline())
    cells = [
        "",
        "NA",
        "nan",
        " 2",
        "2 ",
        "2.5",
        "2,5",
        "1e3",
        "1e",
        "-1",
        "inf",
        "x",
        '"7"',
        '""',
        "1_0",
        "0x1",
        "+",
    ]
    rows = [["y", "1", cell, "3", "u"] for cell in cells] + [["y", "1", "2", cell, ""] for cell in cells[:2]]
    rows += [[], ["y", "1"], ["", "", "", "", ""], ["NA", "1", "2", "3", "4"], ["# y", "1", "2", "3", "u"]]
    rows += [["y", "1", "2", "3"], ["y", "1", "2", "3", "u", "v"], ['a"b', "1", "2", "3", "u"]]
    for row in rows:
        lines = [["n", "a", "b", "c", "k"], ["x", "4", "1", "6", "u"], row, ["z", "9", "8", "9", "u"]]
        text = "".join(delimiter.join(line) + "\n" for line in lines)
        assert read_or_fail(text, 5) == read_or_fail(text, 0), row


@pytest.mark.parametrize("text", ["Sample 1\n5\n3\n", ",Sample 1\n0,5\n1,3\n", "n;Sample 1\nx;5\ny;3\n"])
def test_table_may_have_one_column(read_text, text):
    matrix = read_text(text)
    assert (matrix.values.tolist(), matrix.column_names) == ([[5], [3]], ["Sample 1"])
