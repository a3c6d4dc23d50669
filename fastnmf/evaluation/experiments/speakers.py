"""The table of each speaker's score, in which mislabelled data shows as an outlier."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from ..results import Table


def make_speaker_table(
    speakers: Sequence[str] | None,
    scores: Mapping[str, ArrayLike],
    *,
    totals: ArrayLike | None = None,
    title: str = "Percent correct for each speaker",
    unit: str = "Clips",
) -> Table | None:
    """Return `100 * sum(scores) / sum(totals)` for each speaker and system, lowest first by the last system.

    `speakers`, `totals` and each value of `scores` have one entry for each tested clip. `totals` defaults
    to ones, and `unit` names what it counts.
    """
    if speakers is None:
        return None
    names, codes = np.unique(speakers, return_inverse=True)
    speaker_totals = np.bincount(codes, None if totals is None else np.asarray(totals, float))
    percentages = [100 * np.bincount(codes, np.asarray(s, float)) / speaker_totals for s in scores.values()]
    rows: dict[str, list[float | None]] = {
        str(names[code]): [int(speaker_totals[code]), *(float(column[code]) for column in percentages)]
        for code in np.argsort(percentages[-1], kind="stable")
    }
    return Table(title, [unit, *scores], rows, "Lowest first. An outlier may have mislabelled clips.")
