"""The numbers and names of a table, from the cells of a text file or a worksheet."""


import numpy as np
import polars as pl

from .body import BodyReader, TableBody
from .cells import Cells, normalize_cells
from .columns import ColumnRoles, TableSample, assign_column_roles
from .headings import TOTAL, match_heading
from .layout import find_layout
from .matrix import Matrix, ReadOptions
from .numbers import parse_with_one_separator

# The counts of unassigned reads that HTSeq and STAR write among the genes.
_SUMMARY_ROW_PATTERN = (
    r"(?i)^(?:__(?:ambiguous|not_aligned)|(?:__)?(?:no_feature|too_low_aQual|alignment_not_unique)"
    r"|N_(?:unmapped|multimapping|noFeature|ambiguous))$"
)
_LEGACY_SUMMARY_ROWS = ["ambiguous", "not_aligned"]  # ordinary words, unless "no_feature" is there too
_MAX_NOISE_FRACTION = 0.2  # of the positive values' sum; beyond it, negative values are signal


def read_table(cells: Cells, options: ReadOptions) -> Matrix:
    layout = find_layout(cells, options)
    roles = assign_column_roles(layout.sample, options)
    body, notes = parse_with_one_separator(
        lambda parser: BodyReader(cells, layout, roles, parser).read_body(), cells.decimal_separators
    )
    return build_matrix(body, layout.sample, roles, options, [*layout.notes, *notes])


def build_matrix(
    body: TableBody, sample: TableSample, roles: ColumnRoles, options: ReadOptions, notes: list[str]
) -> Matrix:
    """Drop the summary rows and totals, check the values, and name the rows."""
    if body.labels and len(body.values) and _is_total(name := body.labels[0][-1] or "", body.values):
        notes.append(f"Left out the row {name!r}, which sums the others.")
        body = body.select_rows(slice(-1))
    if body.labels:
        first = body.labels[0]
        is_summary = first.str.contains(_SUMMARY_ROW_PATTERN).fill_null(False)
        if is_summary.any():
            is_summary |= first.is_in(_LEGACY_SUMMARY_ROWS).fill_null(False)
            notes.append(f"Left out the summary rows {', '.join(map(repr, first.filter(is_summary)))}.")
            body = body.select_rows(np.flatnonzero(~is_summary))
    if not len(body.values):
        raise ValueError(f"{sample.name} has no rows of numbers below its header.")
    _check_values(body, sample, roles, options)
    labels = _select_name_labels(body.labels)
    name_columns = roles.label_columns[: len(labels)]
    names = pl.select(pl.concat_str(labels, separator=" ")).to_series() if len(labels) > 1 else None
    columns, headings = roles.value_columns, sample.headings
    if headings and columns[-1] - columns[0] + 1 == len(columns):
        headings = headings[columns[0] : columns[-1] + 1]
    elif headings:
        headings = [headings[column] for column in columns]
    matrix = Matrix(
        body.values,
        row_names=normalize_cells(labels[0] if names is None else names) if labels else None,
        column_names=headings,
        row_heading=" ".join(filter(None, map(sample.get_heading, name_columns))),
        notes=[*(note for column, note in roles.notes.items() if column not in name_columns), *notes],
    )
    if headings and _is_total(headings[-1], matrix.values.T):
        matrix = matrix.select_columns(np.arange(len(headings) - 1))
        return matrix.add_note(f"Left out the column {headings[-1]!r}, which sums the others.")
    return matrix


def _select_name_labels(labels: list[pl.Series]) -> list[pl.Series]:
    """Return the fewest first ``labels`` that tell the rows apart as well as all of them do."""
    if len(labels) < 2 or labels[0].is_unique().all():
        return labels[:1]
    frame = pl.DataFrame(
        [label.str.strip_chars().fill_null("").alias(str(i)) for i, label in enumerate(labels)]
    )
    distinct_count = frame.n_unique()
    count = next(
        count for count in range(1, len(labels) + 1) if frame[:, :count].n_unique() == distinct_count
    )
    return frame.get_columns()[:count]


def _check_values(body: TableBody, sample: TableSample, roles: ColumnRoles, options: ReadOptions) -> None:
    values = body.values
    if values.min() >= 0 and values.max() < np.inf:
        return
    is_invalid = np.isinf(values)
    if not options.allow_missing:
        is_invalid |= np.isnan(values)
    if not options.clip_negative:
        is_invalid |= values < 0
    if not is_invalid.any():
        return
    row, column = np.unravel_index(is_invalid.argmax(), values.shape)
    value = values[row, column]
    if np.isinf(value):
        problem = f"{value} is not finite."
    elif value < 0:
        problem = f"{value:.15g} is negative. NMF requires values >= 0."
        is_negative = values[:, column] < 0
        if -values[is_negative, column].sum() < _MAX_NOISE_FRACTION * np.nansum(values[~is_negative, column]):
            problem += " If the negative values are noise around 0, set them to 0 with --clip-negative."
    elif np.isnan(values[:, column]).all() and len(values) > 1:
        problem = "the cell is empty or NA, like the whole column. Leave the column out with --exclude."
    else:
        problem = "the cell is empty or NA. To exclude missing values from the loss, pass --missing ignore."
    location = f"row {body.row_numbers[row]}, column {sample.describe(roles.value_columns[column])}"
    raise ValueError(f"{sample.name}, {location}: {problem}")


def _is_total(name: str, lines: np.ndarray) -> bool:
    """Return whether the last of ``lines`` has the ``name`` of a total, and is one."""
    if len(lines) < 3 or not match_heading(name, TOTAL):
        return False
    return np.allclose(lines[-1], np.nansum(lines[:-1], axis=0), rtol=0.01, atol=0)
