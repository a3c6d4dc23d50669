import datetime
import gzip
import shutil
from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
import pytest
import scipy.io
import scipy.sparse
import soundfile

from fastnmf.io import read_matrix

X = np.array([[1.0, 0, 2], [0, 3, 0]])


def test_npy_is_memory_mapped(tmp_path):
    np.save(tmp_path / "x.npy", X)
    values = read_matrix(tmp_path / "x.npy").values
    assert isinstance(values, np.memmap)
    np.testing.assert_array_equal(values, X)


@pytest.mark.parametrize(("name", "write"), [("x.npz", scipy.sparse.save_npz), ("x.mtx", scipy.io.mmwrite)])
def test_sparse_files_stay_sparse(tmp_path, name, write):
    write(tmp_path / name, scipy.sparse.csr_array(X))
    np.testing.assert_array_equal(read_matrix(tmp_path / name).values.toarray(), X)


def test_npz_of_dense_arrays_must_hold_one(tmp_path):
    np.savez(tmp_path / "one.npz", X=X)
    np.testing.assert_array_equal(read_matrix(tmp_path / "one.npz").values, X)
    np.savez(tmp_path / "two.npz", X=X, Y=X)
    with pytest.raises(ValueError, match=r"two\.npz.*2 arrays \(X, Y\)"):
        read_matrix(tmp_path / "two.npz")


def test_audio_becomes_a_spectrogram_with_times_and_frequencies(tmp_path):
    soundfile.write(tmp_path / "tone.WAV", 0.5 * np.sin(2 * np.pi * 1000 * np.arange(8000) / 8000), 8000)
    matrix = read_matrix(tmp_path / "tone.WAV")
    assert matrix.column_names[matrix.values.sum(axis=0).argmax()] == "1000 Hz"
    assert matrix.row_names[:2] == ["0.000", "0.010"]


@pytest.mark.parametrize("content", [b"", b"not a matrix"])
@pytest.mark.parametrize(
    "name",
    ["x.npy", "x.npz", "x.mtx", "x.wav", "x.xlsx", "x.xls", "x.parquet", "x.csv.gz", "x.npy.gz", "x.pdf"],
)
def test_error_names_a_corrupt_or_unknown_file(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=name):
        read_matrix(tmp_path / name)


@pytest.mark.parametrize("array", [np.ones(3), np.ones((2, 2), complex), np.array([[None]])])
def test_array_that_is_not_a_real_matrix_is_rejected(tmp_path, array):
    np.save(tmp_path / "x.npy", array)
    with pytest.raises(ValueError, match=r"x\.npy"):
        read_matrix(tmp_path / "x.npy")


def test_sparse_file_with_an_index_out_of_range_is_rejected(tmp_path):
    np.savez(tmp_path / "x.npz", format="csr", shape=[1, 2], data=[1.0], indices=[10**9], indptr=[0, 1])
    with pytest.raises(ValueError, match=r"x\.npz cannot be read"):
        read_matrix(tmp_path / "x.npz")


@pytest.mark.parametrize("name", ["x.npy", "x.npz"])
def test_arrays_are_clipped_and_lose_excluded_columns(tmp_path, name):
    np.save(tmp_path / "x.npy", X - 2 * (X == 1))
    scipy.sparse.save_npz(tmp_path / "x.npz", scipy.sparse.coo_array(X - 2 * (X == 1)))
    values = read_matrix(tmp_path / name, clip_negative=True, exclude=["2"]).values
    assert scipy.sparse.csr_array(values).toarray().tolist() == [[0, 2], [0, 0]]
    with pytest.raises(ValueError, match="sheet does not apply"):
        read_matrix(tmp_path / name, sheet="counts")


def write_workbook(path, **sheets):
    workbook = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    return path


def test_workbook_follows_the_rules_of_tables(tmp_path):
    rows = [["Supplementary Table 1"], [], [None, "Gene", "Entrez ID", 2019, "é"]]
    rows += [[None, f"g{index}", 7000 + index, 1.234, "5"] for index in range(400)]
    rows += [[None, datetime.date(2024, 3, 1), 9, 1e-7, 0], [], ["Values are counts per million."]]
    matrix = read_matrix(
        write_workbook(tmp_path / "x.XLSX", legend=[["Table 1"], ["Counts"]], counts=rows), header=True
    )
    assert matrix.values.tolist() == [[1.234, 5]] * 400 + [[1e-7, 0]]
    assert (matrix.row_names[-2:], matrix.column_names) == (["g399", "2024-03-01"], ["2019", "é"])


def test_workbook_with_several_sheets_requires_a_name(tmp_path):
    path = write_workbook(tmp_path / "x.xlsx", raw=[["a", "b"], ["1,5", 2]], Scaled=[[], ["a", "b"], [1, -2]])
    with pytest.raises(ValueError, match=r"several sheets.*'raw', 'Scaled'"):
        read_matrix(path)
    assert read_matrix(path, sheet="raw").values.tolist() == [[1.5, 2]]
    with pytest.raises(ValueError, match=r"sheet 'Scaled', row 3, column 2 \('b'\): -2 is negative"):
        read_matrix(path, sheet="scaled")
    with pytest.raises(ValueError, match="no sheet 'other'"):
        read_matrix(path, sheet="other")


def test_parquet_follows_the_rules_of_tables(tmp_path):
    path = tmp_path / "x[1].parquet"
    frame = pl.DataFrame({"gene_id": [71, 17], "a": [1, None], "b": [0.5, 2.0], "tags": [[1], [2]]})
    frame.write_parquet(path)
    with pytest.raises(ValueError, match=r"row 2, column 2 \('a'\): the cell is empty"):
        read_matrix(path)
    matrix = read_matrix(path, allow_missing=True)
    np.testing.assert_array_equal(matrix.values, [[1, 0.5], [np.nan, 2]])
    assert (matrix.row_names, matrix.column_names) == (["71", "17"], ["a", "b"])


def test_pandas_index_in_parquet_names_the_rows(tmp_path):
    frame = pl.DataFrame({"a": [1, 3], "b": [5, 4], "depth": [7.5, 2.5]})
    frame.write_parquet(tmp_path / "x.parquet", metadata={"pandas": '{"index_columns": ["depth"]}'})
    matrix = read_matrix(tmp_path / "x.parquet")
    assert (matrix.values.tolist(), matrix.row_names) == ([[1, 5], [3, 4]], ["7.5", "2.5"])


TENX_DIRECTORY = Path(__file__).with_name("data") / "tenx"


def test_tenx_directory_is_sparse_with_cells_in_rows():
    matrix = read_matrix(TENX_DIRECTORY)
    assert matrix.values.format == "csr"
    assert matrix.values.toarray()[0].tolist() == [12, 3, 31, 8, 22, 17]
    assert matrix.row_names == ["AACGTT-1", "CCGTAA-1", "GGTACA-1"]
    assert matrix.column_names == ["Abx1", "Brq2", "Cdw3", "Dlv4", "Efz5", "Fgy6"]


def test_tenx_names_are_unique_and_other_feature_types_are_left_out(tmp_path):
    for path in TENX_DIRECTORY.iterdir():
        text = gzip.decompress(path.read_bytes()).decode().replace("Brq2", "Abx1").replace("\n", "\r\n")
        text = text.replace("Fgy6\tGene Expression", "CD3\tAntibody Capture")
        (tmp_path / f"GSM1_{path.stem.upper()}").write_bytes(text.encode())
    matrix = read_matrix(tmp_path, exclude=["Efz5"])
    assert matrix.column_names == ["Abx1 ENSX7301442", "Abx1 ENSX7690113", "Cdw3", "Dlv4"]
    assert matrix.values.toarray()[0].tolist() == [12, 3, 31, 8]

    (tmp_path / "GSM1_BARCODES.TSV").write_text("A-1\n")
    with pytest.raises(ValueError, match=r"BARCODES\.TSV has 1 rows"):
        read_matrix(tmp_path)
    shutil.copy(TENX_DIRECTORY / "matrix.mtx.gz", tmp_path / "GSM2_matrix.mtx.gz")
    with pytest.raises(ValueError, match="Give each sample a directory"):
        read_matrix(tmp_path)
