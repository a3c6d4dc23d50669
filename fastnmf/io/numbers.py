"""Numbers in cells, written with a decimal point or a decimal comma."""

from collections.abc import Callable, Mapping, Sequence
from enum import IntEnum

import numpy as np
import polars as pl

from .cells import CellBlock, Cells, Row

_MISSING_TEXTS = ["", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none", "-", "?", "."]
_OTHER_SEPARATOR = {".": ",", ",": "."}
_SEPARATOR_NAMES = {".": "point", ",": "comma"}
_GROUPING = " '\N{RIGHT SINGLE QUOTATION MARK}"
_PATTERNS = {
    decimal: rf"^[+-]?(?:inf(?:inity)?|(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{other}{_GROUPING}][0-9]{{3}})+)"
    rf"(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:e[+-]?[0-9]+)?)$"
    for decimal, other in _OTHER_SEPARATOR.items()
}
# Numbers with a unit or a bound, and failed measurements. They are reported, and never make a label column.
_MALFORMED_PATTERN = (
    r"^(?:[-<>~$€£¥]+ ?[0-9][0-9.,]*|[0-9][0-9.,]*(?: ?[%$€£¥]| \p{L}+)"
    r"|n\.?d\.?|bdl|< ?lo[dq]|#[a-z/0]+[!?])$"
)


class Kind(IntEnum):
    EMPTY = 0
    MISSING = 1
    NUMBER = 2
    MALFORMED = 3
    TEXT = 4


def _normalize(texts: pl.Series) -> pl.Series:
    texts = texts.fill_null("").str.normalize("NFKC").str.strip_chars().str.to_lowercase()
    return texts.str.replace("\N{MINUS SIGN}", "-", literal=True)


def _cast(texts: pl.Series) -> np.ndarray:
    return texts.cast(pl.Float64, strict=False).to_numpy()


def _convert(texts: pl.Series, decimal: str) -> np.ndarray:
    """Return the value of normalized ``texts`` under one decimal separator, or NaN where it does not fit."""
    removed = [_OTHER_SEPARATOR[decimal], *_GROUPING]
    plain = texts.str.replace_many([decimal, *removed], [".", *[""] * len(removed)])
    return np.where(texts.str.contains(_PATTERNS[decimal]), _cast(plain), np.nan)


def classify_cells(block: CellBlock) -> tuple[np.ndarray, np.ndarray]:
    """Return the `Kind` of each cell, and its value under either decimal separator."""
    values = block.plain_values
    is_plain = ~np.isnan(values)
    kinds = np.where(is_plain, np.uint8(Kind.NUMBER), np.uint8(Kind.TEXT))
    kinds[block.ends] = Kind.EMPTY
    indices = np.flatnonzero(kinds == Kind.TEXT.value)
    # Most names are evident from their first letters, which rule out "inf", "none", "bdl" and the like.
    is_name = block.texts.gather(indices).str.contains(r"^(?:[ac-hj-mo-zAC-HJ-MO-Z]|[a-zA-Z]{2}[^fF]\S{2})")
    indices = indices[~is_name.fill_null(False).to_numpy()]
    if not len(indices):
        return kinds, values
    values = values.copy()
    values[indices] = _cast(block.texts.gather(indices).str.strip_chars().str.replace(",", ".", literal=True))
    kinds[indices[~np.isnan(values[indices])]] = Kind.NUMBER
    indices = indices[np.isnan(values[indices])]
    texts = _normalize(block.texts.gather(indices))
    values[indices] = converted = np.fmax(_convert(texts, "."), _convert(texts, ","))
    conditions = [texts == "", texts.is_in(_MISSING_TEXTS), ~np.isnan(converted)]
    conditions.append(texts.str.contains(_MALFORMED_PATTERN))
    kinds[indices] = np.select([np.asarray(each) for each in conditions], list(Kind)[:-1], Kind.TEXT)
    return kinds, values


class _SeparatorConflictError(ValueError):
    """A number has the decimal separator that the parser does not assume."""


class NumberParser:
    """Parses numbers under one assumed decimal separator. Use it through `parse_with_one_separator`."""

    def __init__(self, decimal: str) -> None:
        self.decimal = decimal
        self.first_grouped: tuple[str, str] | None = None  # location and text

    def parse_plain(self, block: CellBlock) -> np.ndarray:
        """Return the value of each cell that is a plain number, and NaN for the others."""
        if self.decimal == ".":
            return block.plain_values
        texts = block.texts.str.replace_all(".", "_", literal=True)
        return _cast(texts.str.replace_all(",", ".", literal=True))

    def parse(
        self, texts: pl.Series, locate: Callable[[int], str], advise: Callable[[int], str]
    ) -> np.ndarray:
        """Return the values of ``texts``, and NaN for the missing ones. Any other text is an error.

        ``locate`` gives the location of an index, for messages. ``advise`` gives the advice for text.
        """
        values = np.full(len(texts), np.nan)
        indices = np.flatnonzero(~texts.is_in(["NA", "NaN", "nan"]).fill_null(True))
        if not len(indices):
            return values
        if self.decimal == ".":  # padding is the usual reason, and much cheaper to undo than the others
            stripped = texts.gather(indices).str.strip_chars().cast(pl.Float64, strict=False)
            values[indices] = stripped.to_numpy()
            indices = indices[stripped.is_null().to_numpy()]
        normalized = _normalize(texts.gather(indices))
        values[indices] = converted = _convert(normalized, self.decimal)
        other = _OTHER_SEPARATOR[self.decimal]
        for index in np.flatnonzero(np.isnan(converted) & ~normalized.is_in(_MISSING_TEXTS).to_numpy())[:1]:
            cell = f"{locate(indices[index])}: {texts[int(indices[index])].strip()[:40]!r}"
            if np.isnan(_convert(normalized[index : index + 1], other)[0]):
                raise ValueError(f"{cell} is not a number. {advise(indices[index])}".strip())
            raise _SeparatorConflictError(f"{cell} does not use the decimal {_SEPARATOR_NAMES[self.decimal]}")
        if self.first_grouped is None:
            is_grouped = normalized.str.contains(other, literal=True).to_numpy() & ~np.isnan(converted)
            for index in np.flatnonzero(is_grouped)[:1]:
                self.first_grouped = locate(indices[index]), normalized[int(index)]
        return values


def parse_with_one_separator[Result](parse_all: Callable[[NumberParser], Result], separators: str) -> Result:
    """Run ``parse_all`` under the decimal separator that fits all numbers. ``separators`` are the candidates.

    1,234 and 1.234 fit both. If all numbers do, the first candidate applies, unless it would read the other
    as a thousands separator: that is ambiguous.
    """
    results, conflicts = [], []
    parsers = [NumberParser(decimal) for decimal in separators]
    for parser in parsers:
        try:
            results.append(parse_all(parser))
        except _SeparatorConflictError as conflict:
            conflicts.append(conflict)
        if results and parser.first_grouped is None:
            break
    if not results:
        raise ValueError(", as other cells do. ".join(map(str, conflicts[::-1])) + ".")
    if len(results) > 1 and parsers[0].first_grouped:
        location, text = parsers[0].first_grouped
        raise ValueError(
            f"{location}: {text!r} is ambiguous: its {_SEPARATOR_NAMES[separators[1]]} may separate decimals "
            f"or thousands. For decimals, write {text}0 in this one cell. For thousands, save the file "
            f"without separators, as in {text.replace(separators[1], '')}."
        )
    return results[0]


def parse_cells(
    cells: Cells, rows: Sequence[Row], columns: Mapping[int, str], *, advice: str = ""
) -> dict[tuple[int, int], float]:
    """Return the numbers in ``columns`` of ``rows``, by row number and column. NaN means missing.

    ``columns`` maps each column to its name in messages. ``advice`` follows "is not a number."
    """
    keys = [(row.number, column) for row in rows for column in columns]
    texts = pl.Series([row.get_text(column) for row in rows for column in columns], dtype=pl.String)

    def locate(index: int) -> str:
        return cells.format_location(keys[index][0], columns[keys[index][1]])

    values = parse_with_one_separator(
        lambda parser: parser.parse(texts, locate, lambda _: advice), cells.decimal_separators
    )
    return dict(zip(keys, values.tolist(), strict=True))
