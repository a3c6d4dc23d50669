"""Results as plain text."""

import unicodedata
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..results import Results, Table


def format_results(results: Results) -> str:
    """Format the notes, tables, significance tests and speakers' scores for a terminal."""
    sections = ["\n".join([results.title, *results.notes]), *map(format_table, results.tables)]
    if results.comparisons:
        rows = [
            [
                f"{c.challenger} over {c.baseline}",
                str(c.test.wins),
                str(c.test.losses),
                format_p_value(c.test.p_value),
            ]
            for c in results.comparisons
        ]
        sections.append(f"McNemar's test, one-tailed\n{format_columns([['', 'Wins', 'Losses', 'p'], *rows])}")
    if results.speaker_scores:
        sections.append(format_table(results.speaker_scores))
    return "\n\n".join(sections)


def format_table(table: Table) -> str:
    rows = [[name, *map(format_value, values)] for name, values in table.rows.items()]
    return f"{table.title}\n{format_columns([['', *table.columns], *rows])}\n{table.note}".strip()


def format_value(value: float | None) -> str:
    if value is None:
        return "n/a"
    return str(value) if isinstance(value, int) else f"{value:.2f}"


def format_p_value(p_value: float) -> str:
    return "<0.001" if p_value < 0.001 else f"{p_value:.3f}"


def format_columns(rows: Sequence[Sequence[str]]) -> str:
    """Align a column of names to the left, and the columns after it to the right."""
    widths = [max(map(_get_display_width, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        name, *cells = [
            (cell, " " * (width - _get_display_width(cell))) for cell, width in zip(row, widths, strict=True)
        ]
        lines.append("  ".join(["", "".join(name), *(padding + cell for cell, padding in cells)]).rstrip())
    return "\n".join(lines)


def _get_display_width(text: str) -> int:
    """Return the terminal columns of `text`: 0 for a combining character, and 2 for a wide one."""
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text if not unicodedata.combining(c))
