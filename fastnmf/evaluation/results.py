"""What an experiment returns: plain values and arrays, ready to print, draw or write as JSON."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from .._audio.clips import format_clip_name
from .corpus import Corpus
from .metrics import Confusion, McNemar


@dataclass(frozen=True)
class Table:
    """Named rows with one number for each column. None marks a value that is undefined for the corpus."""

    title: str
    columns: list[str]
    rows: dict[str, list[float | None]]
    note: str = ""


@dataclass(frozen=True)
class Comparison:
    """McNemar's test of whether the system named `challenger` outperforms the one named `baseline`."""

    challenger: str
    baseline: str
    test: McNemar


@dataclass(frozen=True)
class Misclassification:
    """A clip that was assigned an incorrect label."""

    clip: str
    label: str
    predicted: str


@dataclass(frozen=True)
class Spectra:
    """Learned spectra of shape (n_spectra, n_bands), with each band's frequency in Hz.

    Spectra that span several frames have the shape (n_spectra, n_frames, n_bands).
    """

    title: str
    frequencies: NDArray[Any]
    components: NDArray[Any]


@dataclass(frozen=True)
class Scatter:
    """One scatter plot: points of shape (n_points, 2) for each named group."""

    title: str
    groups: dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Results:
    """The results of one experiment on one corpus.

    `notes` are sentences on the protocol and on excluded clips. `confusions` and `mistakes` are
    keyed by the name of a system, and `settings` has JSON values. `speaker_scores` is None if the speakers
    are unknown.
    """

    title: str
    notes: list[str]
    tables: list[Table]
    comparisons: list[Comparison]
    confusions: dict[str, Confusion]
    mistakes: dict[str, list[Misclassification]]
    spectra: list[Spectra]
    settings: dict[str, Any]
    scatter: list[Scatter] = field(default_factory=list)
    speaker_scores: Table | None = None


def find_misclassifications(
    corpus: Corpus, indices: Iterable[int], y_pred: Iterable[str]
) -> list[Misclassification]:
    """Return the errors in `y_pred`, the predictions for the clips at `indices`."""
    return [
        Misclassification(format_clip_name(corpus.clips[index], index), corpus.labels[index], str(label))
        for index, label in zip(indices, y_pred, strict=True)
        if label != corpus.labels[index]
    ]
