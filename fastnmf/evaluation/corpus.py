"""Clips with their labels and metadata."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .._audio.clips import Clip

SPLITS = ("train", "dev", "test")
_SPLIT_SYNONYMS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["dev", "devel", "development", "val", "valid", "validation"], "dev"),
    **dict.fromkeys(["test", "testing", "eval", "evaluation"], "test"),
}
_COLUMNS = ("clips", "labels", "speakers", "sexes", "splits")


@dataclass(frozen=True, repr=False)
class Corpus:
    """Labelled clips. Each sequence has one entry for each clip, and is stored as a list.

    Parameters
    ----------
    clips : sequence of paths, `AudioFile`s or (signal, rate) pairs
    labels : sequence of str
    speakers, sexes : sequence of str, optional
    splits : sequence of {"train", "dev", "test"}, optional
    is_transcribed : bool
        Whether each label is a transcript: the clip's words, separated by spaces.

    Examples
    --------
    >>> corpus = Corpus(["a.wav", "b.wav"], ["cough", "laughter"], speakers=["Ada", "Bo"])
    >>> corpus.subset([1]).labels
    ['laughter']
    """

    clips: Sequence[Clip]
    labels: Sequence[str]
    speakers: Sequence[str] | None = None
    sexes: Sequence[str] | None = None
    splits: Sequence[str] | None = None
    is_transcribed: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        for name, column in self._get_columns().items():
            if len(column) != len(self):
                raise ValueError(f"The corpus has {len(self)} clips but {len(column)} {name}")
            object.__setattr__(self, name, list(column if name == "clips" else map(str, column)))
        if unknown := sorted(set(self.splits or ()) - set(SPLITS)):
            raise ValueError(f"A split is train, dev or test, not {unknown[0]!r}")

    def __len__(self) -> int:
        return len(self.clips)

    def __repr__(self) -> str:
        return f"<Corpus of {len(self)} clips with {len(set(self.labels))} labels>"

    def subset(self, indices: Iterable[int]) -> Corpus:
        """Return the corpus of the clips at `indices`."""
        selected = list(indices)
        columns: dict[str, Any] = {
            name: [column[i] for i in selected] for name, column in self._get_columns().items()
        }
        return replace(self, **columns)

    def _get_columns(self) -> dict[str, Sequence]:
        return {name: getattr(self, name) for name in _COLUMNS if getattr(self, name) is not None}


def normalize_split_name(name: str) -> str | None:
    """Return the member of `SPLITS` that `name` means, or None."""
    return _SPLIT_SYNONYMS.get(name.casefold())
