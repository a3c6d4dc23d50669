import csv
import errno
import io
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastnmf.io.output import atomic_outputs, atomic_write, write_csv, write_table

FORMULA_CHARACTERS = "=+-@\uff1d\uff0b\uff0d\uff20"


def format_csv(*rows):
    file = io.StringIO(newline="")
    write_csv(file, rows)
    return file.getvalue()


def parse_csv(text, delimiter=","):
    return list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter))


def read_directory(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def write_files(directory, names, error=None):
    with atomic_outputs():
        for name in names:
            with atomic_write(directory / name) as file:
                file.write(b"new")
        if error:
            raise error


def test_formulas_are_escaped_and_other_cells_are_unchanged():
    assert format_csv(["=1+1", "@SUM(A1)", "+A1", "-A1", " =A1"]) == "'=1+1,'@SUM(A1),'+A1,'-A1,' =A1\n"
    assert format_csv(["007", "NA", "-1", "a-b", "ñ", -2.5e-7]) == "007,NA,-1,a-b,ñ,-2.5e-07\n"


@given(st.text(st.sampled_from(FORMULA_CHARACTERS + 'a,;" \t\r\n')), st.sampled_from(",;\t"))
def test_no_delimiter_exposes_a_formula(text, delimiter):
    rows = parse_csv(format_csv(["x", text]), delimiter)
    assert not any(cell.lstrip().startswith(tuple(FORMULA_CHARACTERS)) for row in rows for cell in row)


@given(st.text(st.sampled_from('a,;" \t\r\n')))
def test_text_without_formulas_round_trips(text):
    assert parse_csv(format_csv(["x", text])) == [["x", text]]


@pytest.mark.parametrize("shape", [(2, 3), (3, 2)])
@given(name=st.text(st.sampled_from(FORMULA_CHARACTERS + 'a1é,;" \t\r\n'), max_size=5))
def test_write_table_matches_write_csv(tmp_path_factory, shape, name):
    path = tmp_path_factory.getbasetemp() / "table.csv"
    values = np.arange(6).reshape(shape) / 7
    write_table(path, values, row_names=[name] * shape[0], column_names=[name] * shape[1], row_heading=name)
    expected = format_csv([name] * (shape[1] + 1), *([name, *row] for row in values.tolist()))
    assert parse_csv(path.read_bytes().decode()) == parse_csv(expected)


def test_interrupted_write_keeps_the_old_file(tmp_path):
    def write_and_interrupt():
        with atomic_write(tmp_path / "file") as file:
            file.write(b"new")
            raise KeyboardInterrupt

    (tmp_path / "file").write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt):
        write_and_interrupt()
    assert read_directory(tmp_path) == {"file": b"old"}


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")])
def test_outputs_are_replaced_together_or_not_at_all(tmp_path, error):
    (tmp_path / "W").write_bytes(b"old")
    with pytest.raises(type(error)):
        write_files(tmp_path, "WH", error)
    assert read_directory(tmp_path) == {"W": b"old"}
    write_files(tmp_path, "WH")
    assert read_directory(tmp_path) == {"W": b"new", "H": b"new"}


@pytest.mark.parametrize("failing_call", range(5))
def test_interrupt_between_renames_restores_the_old_files(tmp_path, monkeypatch, failing_call):
    calls = iter(range(100))

    def replace_or_interrupt(source, target):
        if next(calls) == failing_call:
            raise KeyboardInterrupt
        os.replace(source, target)

    for name in "WH":
        (tmp_path / name).write_bytes(b"old")
    monkeypatch.setattr(Path, "replace", replace_or_interrupt)
    with pytest.raises(KeyboardInterrupt):
        write_files(tmp_path, "WXH")
    assert read_directory(tmp_path) == {"W": b"old", "H": b"old"}


def test_error_names_the_target_path(tmp_path):
    with pytest.raises(FileNotFoundError, match="target"), atomic_write(tmp_path / "absent" / "target"):
        pass


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX links and permissions")
@pytest.mark.parametrize("mode", [0o600, 0o400])
def test_replaced_file_keeps_its_link_and_permissions(tmp_path, mode):
    (tmp_path / "file").touch(mode=mode)
    (tmp_path / "link").symlink_to("file")
    with atomic_write(tmp_path / "link") as file:
        file.write(b"new")
    assert (tmp_path / "file").read_bytes() == b"new"
    assert (tmp_path / "file").stat().st_mode & 0o777 == mode
