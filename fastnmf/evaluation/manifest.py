"""Read a corpus from a manifest: a table with one row for each clip."""

import math
import os
import unicodedata
import warnings
from pathlib import Path

from .._audio.clips import AudioFile
from ..io.cells import CellBlock, Row, read_cells
from ..io.numbers import parse_cells
from .corpus import Corpus, normalize_split_name
from .directories import create_audio_file
from .manifest_columns import Column, match_columns, normalize_column_name, select_columns

_SEXES = {"f": "female", "m": "male"}
# An unused column whose name contains one of these may be meant to separate speakers, splits or clips.
_FIELD_HINTS = ("speaker", "split", "start", "sex")


def read_manifest(path: Path, raw_rate: int | None, encoding: str | None) -> Corpus:
    """Return the corpus that the manifest at `path` lists."""
    manifest = _Manifest(path, encoding)
    is_transcribed = "transcript" in manifest.columns
    labels = manifest.read_texts("transcript" if is_transcribed else "label")
    sexes = None
    if "sex" in manifest.columns:
        sexes = [_SEXES.get(text.casefold(), text.casefold()) for text in manifest.get_cells("sex")]
    return Corpus(
        manifest.read_clips(raw_rate),
        [" ".join(label.split()) for label in labels] if is_transcribed else labels,
        manifest.read_texts("speaker") if "speaker" in manifest.columns else None,
        sexes,
        manifest.read_splits(),
        is_transcribed=is_transcribed,
    )


class _Manifest:
    """The rows below the header, and the column of each field."""

    def __init__(self, path: Path, encoding: str | None) -> None:
        self._path = path
        self._table = read_cells(path, encoding, "\t;,", _select_delimiter)
        header = max(
            self._table.head.get_rows(), key=lambda row: (_count_fields(row), len(row.cells), -row.number)
        )
        names = _get_texts(header)
        columns = match_columns(names)
        fields = {column.field for column in columns}
        if missing := [f for f in ("path", "label") if not fields & {f, "transcript" if f == "label" else f}]:
            raise ValueError(
                f"{path} has no column {' or '.join(map(repr, missing))}. "
                "A manifest needs a header with the columns 'path' and either 'label' or 'transcript'."
            )
        self._rows = [row for row in self._table.get_rows() if row.number > header.number]
        if not self._rows:
            raise ValueError(f"{path} lists no clips.")
        for row in self._rows:
            self._table.check_row_length(row, len(names))
        self._cells = {
            column: [row.get_text(column.column_index) for row in self._rows] for column in columns
        }
        has_transcripts = any(c.field == "transcript" and any(self._cells[c]) for c in columns)
        required = ("path",) if has_transcripts else ("path", "label", "transcript")
        columns = [column for column in columns if column.field in required or any(self._cells[column])]
        try:
            self.columns = select_columns(columns, self._cells)
        except ValueError as error:
            raise self._table.make_error(header.number, str(error)) from None
        for name in names:
            for field in _FIELD_HINTS:
                if field in normalize_column_name(name) and field not in fields and not match_columns([name]):
                    self._warn(f"the column {name!r} is not used. To use it, rename it to {field!r}.")

    def get_cells(self, field: str) -> list[str]:
        return self._cells[self.columns[field]]

    def read_texts(self, field: str) -> list[str]:
        """Return the cells of a column in which none may be empty."""
        cells = self.get_cells(field)
        if "" in cells:
            raise self._create_error(cells.index(""), "the cell is empty.", self.columns[field])
        if field in ("label", "speaker"):
            self._warn_about_similar_values(field)
        return cells

    def read_splits(self) -> list[str] | None:
        if (column := self.columns.get("split")) is None:
            return None
        splits = [normalize_split_name(text) for text in self.get_cells("split")]
        if not column.has_standard_name and not any(splits):
            self._warn(f"the column {column.name!r} is not used, because it has no train, dev or test.")
            return None
        texts = self.read_texts("split")
        if None in splits:
            index = splits.index(None)
            raise self._create_error(index, f"{texts[index]!r} is not train, dev or test.", column)
        return list(filter(None, splits))

    def read_clips(self, raw_rate: int | None) -> list[AudioFile]:
        self.read_texts("path")
        # `get_cells` normalizes Unicode, but a file name must be used as written.
        names = [row.cells[self.columns["path"].column_index].strip() for row in self._rows]
        paths = {name: _resolve_path(self._path.parent, name) for name in set(names)}
        times, clips = self._read_times(), []
        for index, name in enumerate(names):
            start, end, duration = (times[field][index] for field in ("start", "end", "duration"))
            end = end if duration is None else round((start or 0) + duration, 9)
            if end is not None and end <= (start or 0):
                raise self._create_error(
                    index, f"the end, {end:g} s, is not after the start, {start or 0:g} s."
                )
            clips.append(create_audio_file(paths[name], raw_rate=raw_rate, start=start, end=end))
        return clips

    def _read_times(self) -> dict[str, list[float | None]]:
        """Return the seconds of each time field, with None for an empty cell or a missing column."""
        times: dict[str, list[float | None]] = {
            f: [None] * len(self._rows) for f in ("start", "end", "duration")
        }
        columns = {field: self.columns[field] for field in times if field in self.columns}
        advice = "Times are in seconds."
        names = {column.column_index: str(column) for column in columns.values()}
        values = parse_cells(self._table, self._rows, names, advice=advice)
        for field, column in columns.items():
            for index, text in enumerate(self._cells[column]):
                if not text:
                    continue
                value = values[self._rows[index].number, column.column_index]
                if not 0 <= value < math.inf:
                    problem = "negative" if value < 0 else "not a finite number"
                    raise self._create_error(index, f"{text} is {problem}. {advice}", column)
                times[field][index] = round(value * (column.seconds_per_unit or 1), 9)
        return times

    def _warn_about_similar_values(self, field: str) -> None:
        """They may be distinct, as the labels "a" and "A" are, so they are not merged."""
        spellings: dict[str, str] = {}
        for text in dict.fromkeys(self.get_cells(field)):
            key = unicodedata.normalize("NFKC", text).casefold().rstrip(".")
            if spellings.setdefault(key, text) != text:
                self._warn(f"{spellings[key]!r} and {text!r} count as different values of {field!r}.")
                return

    def _create_error(self, row_index: int, problem: str, column: Column | None = None) -> ValueError:
        return self._table.make_error(
            self._rows[row_index].number, problem, column=str(column) if column else None
        )

    def _warn(self, problem: str) -> None:
        warnings.warn(f"{self._path}: {problem}", skip_file_prefixes=(os.path.dirname(__file__),))


def _get_texts(row: Row) -> list[str]:
    return [row.get_text(index) for index in range(len(row.cells))]


def _select_delimiter(samples: dict[str, CellBlock]) -> str:
    return max(samples, key=lambda key: max(map(_count_fields, samples[key].get_rows()), default=0))


def _count_fields(row: Row) -> int:
    return len({column.field for column in match_columns(_get_texts(row))})


def _resolve_path(directory: Path, name: str) -> Path:
    """Return the file that `name` refers to, which may have Windows separators or another Unicode form."""
    variants = [name, *(unicodedata.normalize(form, name.replace("\\", "/")) for form in ("NFC", "NFD"))]
    return next((directory / v for v in variants if os.path.exists(directory / v)), directory / name)
