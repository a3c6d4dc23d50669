"""Which columns of a table are data, and which are identifiers, coordinates, axes or other labels."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from shlex import quote

import numpy as np
import polars as pl

from . import axes, headings
from .matrix import ReadOptions
from .numbers import Kind

_MIN_SPECTRUM_LENGTH = 10  # fewer numeric headings may be doses or time points beside a named control
_MIN_ACCESSION = 100_000
_MIN_ACCESSION_COUNT = 5
_MIN_CHANNEL_COUNT = 3  # with fewer columns beside x, y and z, those are the data


@dataclass(frozen=True)
class TableSample:
    """The first data rows of a table. ``kinds`` and ``values`` have the shape (n_rows, n_columns)."""

    name: str
    headings: list[str] | None
    kinds: np.ndarray
    values: np.ndarray
    get_texts: Callable[[int], list[str]]

    def get_heading(self, column: int) -> str:
        return self.headings[column] if self.headings else ""

    def describe(self, column: int) -> str:
        heading = self.get_heading(column)
        return f"{column + 1} ({heading!r})" if heading else str(column + 1)


@dataclass(frozen=True)
class ColumnRoles:
    value_columns: np.ndarray
    label_columns: list[int]  # the candidates for the row names, in order of preference
    text_columns: list[int]  # right of the first value column; they must not contain a number
    notes: dict[int, str]  # why a column is not data
    has_text_names: bool  # whether the first column is text


def find_named_columns(
    name: str, headings: Sequence[str] | None, count: int, excluded: Sequence[str]
) -> np.ndarray:
    """Return a mask of the ``excluded`` columns. Without headings, columns are numbered from 1."""
    if not excluded:
        return np.zeros(count, bool)
    names = headings or [str(column + 1) for column in range(count)]
    requested = {unicodedata.normalize("NFC", each.strip()) for each in excluded}
    if unknown := sorted(requested.difference(names)):
        raise ValueError(
            f"{name} has no column {unknown[0]!r} to exclude. Its columns are "
            f"{', '.join(map(repr, names[:8]))}{', ...' if count > 8 else '.'}"
        )
    return np.array([each in requested for each in names])


def assign_column_roles(sample: TableSample, options: ReadOptions) -> ColumnRoles:
    """Apply the rules of docs/file-formats.md. Raise ValueError for a column that they leave ambiguous."""
    rules = _ColumnRules(sample, options)
    if options.label_columns != 0:
        rules.remove_by_heading()
    if options.label_columns is None:
        rules.remove_leading_labels()
        rules.remove_repeated_axes()
        rules.check_spectrum_columns()
    else:
        rules.leading = rules.columns[rules.columns < options.label_columns].tolist()
        for column in rules.leading:
            rules.remove(column, "is a label column")
    if not rules.is_value.any():
        raise ValueError(f"{sample.name} has no column of numbers beside its row names.")
    text_columns = [
        column for column in np.flatnonzero(rules.is_text).tolist() if column not in rules.leading
    ]
    labels = rules.leading or text_columns[:1] or sorted(rules.reasons)[:1]
    if rules.is_text[labels[:2]].tolist() == [False, True] and sample.get_heading(labels[0]) in (
        "",
        "Unnamed: 0",
    ):
        labels = [*labels[1:], labels[0]]  # a data frame's index comes last
    notes = {
        column: f"Left out column {sample.describe(column)}, which {reason}."
        for column, reason in sorted(rules.reasons.items())
    }
    return ColumnRoles(
        np.flatnonzero(rules.is_value),
        [] if options.row_names is False else labels,
        text_columns,
        notes,
        has_text_names=bool((sample.kinds[:, 0] == Kind.TEXT.value).any()),
    )


class _ColumnRules:
    """Each `remove_*` method takes columns out of ``is_value``, and records the ``reasons``."""

    def __init__(self, sample: TableSample, options: ReadOptions) -> None:
        self.sample = sample
        self.options = options
        column_count = sample.kinds.shape[1]
        self.headings = pl.Series(sample.headings or [""] * column_count, dtype=pl.String)
        is_used = sample.kinds.any(axis=0) | (self.headings != "").to_numpy()
        if sample.headings is None:  # an empty column between two others may be one of missing values
            is_used[np.argmax(is_used) : column_count - np.argmax(is_used[::-1])] = True
        is_used &= ~find_named_columns(sample.name, sample.headings, column_count, options.exclude)
        self.columns = np.flatnonzero(is_used)

        number_counts = (sample.kinds == Kind.NUMBER.value).sum(axis=0, dtype=np.int32)
        text_counts = (sample.kinds == Kind.TEXT.value).sum(axis=0, dtype=np.int32)
        self.is_text = is_used & (text_counts > 10 * number_counts)  # a few names may be numbers
        self.is_text[self.columns[:1]] = (text_counts > number_counts)[self.columns[:1]]
        self.is_value = is_used & ~self.is_text
        self.reasons = dict.fromkeys(np.flatnonzero(self.is_text).tolist(), "holds text")
        self.leading: list[int] = []  # the label columns left of the first data column

        # In a table of spectra, wavelengths name the data columns. R writes X400, but x1 is a variable.
        self.is_numbered = self.headings.str.contains(r"^(?:[-+<>]?[0-9]|X[0-9]{3})").to_numpy()
        numbers = self.headings.filter(self.is_numbered).str.extract(r"(-?[0-9]+(?:[.,][0-9]+)?)")
        axis = numbers.str.replace(",", ".", literal=True).cast(pl.Float64).to_numpy()
        is_spectrum = len(axis) > max(2, len(self.columns) / 2) and axes.is_monotonic(axis)
        self.spectrum_length = len(axis) if is_spectrum else 0

    def remove(self, column: int, reason: str) -> None:
        self.is_value[column] = False
        self.reasons.setdefault(column, reason)

    def matches(self, column: int, *patterns: str) -> bool:
        return headings.match_heading(self.sample.get_heading(column), *patterns)

    def get_numbers(self, column: int) -> np.ndarray:
        values = self.sample.values[:, column]
        return values[~np.isnan(values)]

    def has_integers(self, column: int, *, distinct: bool = False) -> bool:
        numbers = self.get_numbers(column)
        is_integer = bool((numbers == np.round(numbers)).all())
        return is_integer and (not distinct or len(np.unique(numbers)) == len(numbers))

    def is_sparse(self, column: int) -> bool:
        """Return whether half of the numbers are 0, as the counts of a word such as "sample" are."""
        numbers = self.get_numbers(column)
        return bool(2 * np.count_nonzero(numbers) <= len(numbers))

    def remove_by_heading(self) -> None:
        """Remove the labels that their heading and their numbers identify, wherever they stand."""
        is_candidate = self.is_value & self.headings.str.contains(headings.FRAGMENT).to_numpy()
        is_candidate[self.columns[:1]] = False  # it has its own rules, and `options.row_names`
        for column in np.flatnonzero(is_candidate).tolist():
            numbers = self.get_numbers(column)
            if self.matches(column, headings.IDENTIFIER) and self.has_integers(column):
                self.remove(column, "holds identifiers or coordinates")
            elif self.matches(column, "id") and len(numbers) > 2 and self.has_integers(column, distinct=True):
                self.remove(column, "holds identifiers")
            elif self.matches(column, headings.COORDINATE) and not self.is_sparse(column):
                self.remove(column, "holds coordinates")
            elif (self.matches(column, headings.AXIS) and axes.is_axis(numbers)) or (
                self.matches(column, "time|wave") and axes.is_regular_axis(numbers)
            ):
                self.remove(column, "is an axis")

    def remove_leading_labels(self) -> None:
        """Remove labels from the left, up to the first column that is data."""
        for index in range(len(self.columns)):
            column, right = int(self.columns[index]), self.columns[index + 1 :]
            if self.is_value[column]:
                if not self.leading and self.options.row_names is not None:
                    reason = "names the rows" if self.options.row_names else None
                elif not (reason := self.find_label_reason(column, right)) and len(right):
                    self.check_ambiguity(column, right)
                if not reason:
                    return
                self.remove(column, reason)
            self.leading.append(column)

    def find_label_reason(self, column: int, right: np.ndarray) -> str | None:
        """Return why ``column``, which has only labels to its left, is a label too, or None."""
        is_first, numbers = not self.leading, self.get_numbers(column)
        if self.sample.headings and not any(map(self.sample.get_heading, [*self.leading[-1:], column])):
            return "has no heading"
        if is_first and (
            self.matches(column, headings.IDENTIFIER, headings.FIRST_IDENTIFIER)
            or all(re.fullmatch(r"0\d+", text) for text in self.sample.get_texts(column))
        ):
            return "holds identifiers"
        if not len(right):
            return None
        if is_first and self.matches(column, headings.CODE) and self.has_integers(column):
            return "holds identifiers"
        if self.matches(column, headings.DESCRIPTION) and len(numbers) < len(self.sample.values):
            return "holds text"
        for context, annotation in headings.CONTEXTS:
            neighbours = [*self.leading, column, right[0]]
            if self.matches(column, annotation) and any(self.matches(each, context) for each in neighbours):
                return "holds coordinates or annotation"
        if self.sample.headings is None and self.leading[:1] == [0] and column in (1, 2):  # as in a BED file
            is_interval = (
                len(right) + column > 2 and (self.sample.values[:, 1] < self.sample.values[:, 2]).all()
            )
            if is_interval and all(text.startswith("chr") for text in self.sample.get_texts(0)):
                return "holds coordinates"
        has_unit = headings.has_spatial_unit(self.sample.get_heading(column))
        if self.matches(column, headings.COORDINATE) or (
            (has_unit or self.spectrum_length) and self.find_xyz_columns(column, right)
        ):
            return "holds coordinates"
        # Beside row names, a wavelength or a time may be a measurement, by which the rows are sorted.
        if not self.is_text[self.leading].any():
            is_named = self.matches(column, headings.SORTED_AXIS)
            is_named |= is_first and self.spectrum_length > 0 and not self.is_numbered[column]
            if self.matches(column, headings.AXIS) or (is_named and axes.is_sorted(numbers)):
                return "is an axis"
        if self.matches(column, headings.SORTED_AXIS) and axes.is_regular_axis(numbers):
            return "is an axis"
        left, _ = self.split_at_text_column(column, right)
        if 0 < 2 * len(left) < self.is_value.sum() and all(self.has_integers(c, distinct=True) for c in left):
            return "holds distinct integers, left of a text column"
        return None

    def check_ambiguity(self, column: int, right: np.ndarray) -> None:
        """Raise ValueError if ``column``, which no rule has removed, may still be a label."""
        sample, numbers = self.sample, self.get_numbers(column)
        left, text_column = self.split_at_text_column(column, right)
        if left:
            raise ValueError(
                f"{sample.name}: column {sample.describe(text_column)} holds text, so the numbers to its "
                f"left, from column {sample.describe(column)}, may be annotation. If they are, pass "
                f"--label-columns {text_column + 1}. If they are data, pass --exclude "
                f"{self.format_names([text_column])}, with any annotation to its right."
            )
        if self.matches(column, headings.AXIS) or (
            self.matches(column, headings.SORTED_AXIS) and axes.is_sorted(numbers)
        ):
            raise self.make_ambiguity_error([column], "its heading names an axis")
        is_code = self.matches(column, headings.CODE, headings.CALENDAR) and self.has_integers(column)
        if is_code and not self.is_sparse(column):
            raise self.make_ambiguity_error([column], "its heading names an identifier or a date")
        if self.has_accession_numbers(column, right):
            raise self.make_ambiguity_error([column], "it holds distinct long integers of equal length")
        if xyz_columns := self.find_xyz_columns(column, right):
            raise self.make_ambiguity_error(xyz_columns, "its heading names a coordinate")
        first, second, last = (sample.values[:, each] for each in (column, right[0], right[-1]))
        if not self.leading and axes.is_axis(first, last):
            raise ValueError(
                f"{sample.name}, column {sample.describe(column)}: these monotonic numbers "
                f"({', '.join(sample.get_texts(column)[:3])}) may be row names or data. "
                "Say which with --row-names or --no-row-names (row_names= in Python)."
            )
        if len(right) > 1 and (axes.is_raster(first, second) or axes.is_raster(second, first)):
            raise self.make_ambiguity_error([column, int(right[0])], "it forms a grid with the next column")
        if not self.is_text[self.leading].any() and axes.is_regular_axis(first) and axes.is_axis(first, last):
            raise self.make_ambiguity_error([column], "it is evenly spaced, like an axis")

    def has_accession_numbers(self, column: int, right: np.ndarray) -> bool:
        """Return whether ``column`` holds integers like those of a database, which would dominate the fit."""
        numbers = self.get_numbers(column)
        return bool(
            len(numbers) >= _MIN_ACCESSION_COUNT
            and _MIN_ACCESSION <= numbers.min() <= numbers.max() < np.inf
            and np.ptp(np.floor(np.log10(numbers))) == 0
            and self.has_integers(column, distinct=True)
            and np.count_nonzero(numbers % 10) > len(numbers) / 2  # unlike prices and other round amounts
            and not (self.sample.values[:, right[self.is_value[right]]] > numbers.min() / 10).any()
        )

    def find_xyz_columns(self, column: int, right: np.ndarray) -> list[int]:
        """Return ``column`` and the next columns if they are headed x, y or z, and channels follow them."""
        nearby = [*self.leading[-1:], column, *right[:2].tolist()]
        xyz_columns = [each for each in nearby if self.matches(each, "[xyz]")]
        remaining = [each for each in xyz_columns if each >= column]
        has_channels = len(right) + 1 - len(remaining) >= _MIN_CHANNEL_COUNT
        has_channels |= "is an axis" in self.reasons.values()
        return remaining if len(xyz_columns) > 1 and column in remaining and has_channels else []

    def split_at_text_column(self, column: int, right: np.ndarray) -> tuple[list[int], int]:
        """Return the numeric columns up to the next text column, and that, if numbers follow it."""
        numeric = right[self.is_value[right]]
        for text_column in right[self.is_text[right] & (right < numeric.max(initial=0))][:1].tolist():
            return [column, *numeric[numeric < text_column].tolist()], text_column
        return [], 0

    def remove_repeated_axes(self) -> None:
        """Some instruments repeat the axis before each spectrum or channel."""
        values, get_heading = self.sample.values, self.sample.get_heading
        for axis in [column for column in self.leading[:2] if axes.is_axis(values[:, column])]:
            for column in np.flatnonzero(self.is_value & (values[0] == values[0, axis])).tolist():
                is_equal = np.array_equal(values[:, column], values[:, axis])
                if is_equal and get_heading(column)[:1] == get_heading(axis)[:1]:
                    self.remove(column, "repeats the axis")

    def check_spectrum_columns(self) -> None:
        """Raise ValueError for a named column among spectra, such as a concentration."""
        if self.spectrum_length >= _MIN_SPECTRUM_LENGTH and self.options.row_names is not False:
            named = np.flatnonzero(self.is_value & ~self.is_numbered).tolist()
            if named := [column for column in named if not self.matches(column, headings.TOTAL)]:
                raise self.make_ambiguity_error(named, "a number names each of the other columns")

    def format_names(self, columns: list[int]) -> str:
        return " ".join(quote(self.sample.get_heading(column) or str(column + 1)) for column in columns[:10])

    def make_ambiguity_error(self, columns: list[int], reason: str) -> ValueError:
        return ValueError(
            f"{self.sample.name}: column {self.sample.describe(columns[0])} may not be data, since {reason}. "
            f"To leave it out, pass --exclude {self.format_names(columns)}. If it is data, pass "
            f"--label-columns {self.leading[-1] + 1 if self.leading else 0}."
        )
