"""Segments as CSV, Audacity labels and Praat TextGrids. They must be in order, and must not overlap."""

import re
from collections.abc import Iterable, Iterator
from typing import IO, TYPE_CHECKING

if TYPE_CHECKING:
    from ...speech import Segment

CSV_HEADER = ("path", "start", "end", "label", "score")
_LINE_BREAK_OR_TAB = re.compile(r"[\x00-\x1f\x85\u2028\u2029]+")
_TIME_DECIMALS = 3


def make_csv_rows(name: str, segments: Iterable[Segment]) -> Iterator[tuple[object, ...]]:
    """Yield the rows below `CSV_HEADER` for the recording called `name`."""
    for segment in segments:
        start, end = round(segment.start, _TIME_DECIMALS), round(segment.end, _TIME_DECIMALS)
        yield name, start, end, segment.label, round(float(segment.score), 4)


def write_audacity_labels(file: IO[str], segments: Iterable[Segment]) -> None:
    """Write a label track. The format has no quoting, so a tab or line break in a label becomes a space."""
    for segment in segments:
        file.write(
            f"{segment.start:.6f}\t{segment.end:.6f}\t{_LINE_BREAK_OR_TAB.sub(' ', str(segment.label))}\n"
        )


def write_textgrid(file: IO[str], segments: Iterable[Segment], duration: float, tier_name: str) -> None:
    """Write one interval tier, in Praat's long text format. Empty intervals fill it to `duration` seconds."""
    intervals, time, duration = [], 0.0, round(duration, 6)
    for segment in segments:
        start, end = max(round(segment.start, 6), time), min(round(segment.end, 6), duration)
        intervals += [(time, start, ""), (start, end, str(segment.label))]
        time = end
    intervals = [interval for interval in [*intervals, (time, duration, "")] if interval[0] < interval[1]]
    file.write(
        f'File type = "ooTextFile"\nObject class = "TextGrid"\n\n'
        f"xmin = 0\nxmax = {duration:.6f}\ntiers? <exists>\nsize = 1\nitem []:\n    item [1]:\n"
        f'        class = "IntervalTier"\n        name = {_quote_text(tier_name)}\n'
        f"        xmin = 0\n        xmax = {duration:.6f}\n        intervals: size = {len(intervals)}\n"
    )
    for number, (start, end, text) in enumerate(intervals, 1):
        file.write(
            f"        intervals [{number}]:\n            xmin = {start:.6f}\n            xmax = {end:.6f}\n"
            f"            text = {_quote_text(text)}\n"
        )


def _quote_text(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'
