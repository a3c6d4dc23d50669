"""The column names that a manifest may use for each field."""

import re
from collections.abc import Mapping
from typing import NamedTuple

_SPEAKER = "(?:speaker|spkr?|talker|subject|subj|participant|patient|person|actor|client|user)"
_UNIT = "(?P<unit>m?s|m?secs?|(?:milli)?seconds?|samples?|frames?)"
_TIME = "(?:segment|event|clip|time|t)?(?:{})(?:time)?(?:in)?" + _UNIT + "?"
# Each pattern matches a column name in lower case, without spaces and punctuation.
_PATTERNS = {
    "path": "(?:audio|wav|clip|recording|relative)?(?:path|file|filename|filepath)|fname|audio|wav",
    "label": "(?:event)?(?:label|class|category)(?:name)?|word",
    "transcript": "transcript(?:ion)?|text|sentence|words",
    "speaker": f"{_SPEAKER}(?:s|id|name|code|no|number)?",
    "sex": f"{_SPEAKER}?(?:sex|gender)",
    "split": "(?:data|dataset)?(?:split|set|subset|partition)",
    "start": _TIME.format("start|begin|onset") + "|[tx]min",
    "end": _TIME.format("end|stop") + "|[tx]max",
    "offset": _TIME.format("offset"),
    "duration": _TIME.format("duration|dur"),
}


class Column(NamedTuple):
    """A recognized column. `seconds_per_unit` applies to times, and is None for samples and frames."""

    field: str
    column_index: int
    name: str
    seconds_per_unit: float | None

    @property
    def has_standard_name(self) -> bool:
        return normalize_column_name(self.name) == self.field

    def __str__(self) -> str:
        return f"{self.column_index + 1} ({self.name!r})"


def normalize_column_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def match_columns(names: list[str]) -> list[Column]:
    """Return the recognized columns of a header."""
    columns = []
    for index, name in enumerate(names):
        for field, pattern in _PATTERNS.items():
            if match := re.fullmatch(pattern, normalize_column_name(name)):
                unit = match.groupdict().get("unit") or "s"
                is_count = unit.startswith(("sample", "frame"))
                seconds_per_unit = None if is_count else 1e-3 if unit.startswith("m") else 1.0
                columns.append(Column(field, index, name, seconds_per_unit))
                break
    return columns


def select_columns(columns: list[Column], values: Mapping[Column, list[str]]) -> dict[str, Column]:
    """Return one column for each field. A standard name has priority, and other conflicts are errors.

    `values` has the cells of each column. "offset" is resolved to "start" or "end".
    """
    candidates: dict[str, list[Column]] = {}
    for column in columns:
        candidates.setdefault(column.field, []).append(column)
    if "label" in candidates:
        candidates.pop("transcript", None)
    if (offsets := candidates.pop("offset", None)) and not {"start", "end"} <= candidates.keys():
        if not candidates.keys() & {"start", "end", "duration"}:
            raise ValueError(f"the column {offsets[0].name!r} is ambiguous. Rename it to 'start' or 'end'.")
        candidates["end" if "start" in candidates else "start"] = offsets
    if "start" not in candidates or "end" in candidates:
        candidates.pop("duration", None)
    return {field: _select_column(field, group, values) for field, group in candidates.items()}


def _select_column(field: str, group: list[Column], values: Mapping[Column, list[str]]) -> Column:
    first, *others = (
        [column for column in group if column.has_standard_name]
        or [column for column in group if column.seconds_per_unit]
        or group
    )
    if first.seconds_per_unit is None:
        raise ValueError(f"the column {first.name!r} is not a time. Give {field!r} in seconds.")
    for other in others:
        pairs = set(zip(values[first], values[other], strict=True))
        is_same_grouping = len(pairs) == len(set(values[first])) == len(set(values[other]))
        if not (field == "speaker" and is_same_grouping):
            raise ValueError(
                f"there is more than one column for {field!r}: {first.name!r} and {other.name!r}. "
                f"Name exactly one of them {field!r}."
            )
    return first
