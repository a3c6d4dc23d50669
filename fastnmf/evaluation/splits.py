"""Speaker-independent splits and cross-validation folds."""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

from .._audio.clips import read_clip_info
from .corpus import SPLITS, Corpus

type Fold = tuple[NDArray[np.intp], NDArray[np.intp]]


def split_by_speaker(corpus: Corpus) -> Corpus:
    """Return the corpus with train, dev and test sets that share no speaker.

    Given splits are checked and kept. Otherwise each speaker, longest first, joins the set with the least
    audio of that speaker's sex so far, which balances the sets by duration and, where known, by sex.

    Examples
    --------
    >>> from fastnmf.speech import synthetic_vocalizations
    >>> corpus = split_by_speaker(Corpus(*synthetic_vocalizations(n_speakers=6)))
    >>> [corpus.splits.count(name) for name in ("train", "dev", "test")]
    [24, 24, 24]
    """
    if corpus.splits is not None:
        check_speaker_independence(corpus)
        return corpus
    if corpus.speakers is None or len(set(corpus.speakers)) < len(SPLITS):
        raise ValueError("Train, dev and test sets need a corpus with at least three known speakers")

    durations: dict[str, float] = defaultdict(float)
    for index, (clip, speaker) in enumerate(zip(corpus.clips, corpus.speakers, strict=True)):
        durations[speaker] += read_clip_info(clip, index=index).duration
    speaker_sexes = dict(zip(corpus.speakers, corpus.sexes or [""] * len(corpus), strict=True))

    speaker_splits = {}
    totals = np.zeros(len(SPLITS))
    # One sex is assigned at a time, and ties go to the set with the least audio of any sex.
    for sex in sorted(set(speaker_sexes.values())):
        sex_totals = np.zeros(len(SPLITS))
        for speaker in sorted((s for s in durations if speaker_sexes[s] == sex), key=lambda s: -durations[s]):
            split_index = np.lexsort((totals, sex_totals))[0]
            sex_totals[split_index] += durations[speaker]
            totals[split_index] += durations[speaker]
            speaker_splits[speaker] = SPLITS[split_index]
    return replace(corpus, splits=[speaker_splits[speaker] for speaker in corpus.speakers])


def check_speaker_independence(corpus: Corpus) -> None:
    """Raise `ValueError` if a speaker has clips in more than one of the corpus's splits."""
    first_split: dict[str, str] = {}
    for speaker, split in zip(corpus.speakers or (), corpus.splits or (), strict=False):
        if first_split.setdefault(speaker, split) != split:
            raise ValueError(
                f"Speaker {speaker!r} is in both the {first_split[speaker]} and the {split} set, "
                "so the split is not speaker-independent"
            )


def speaker_folds(corpus: Corpus, *, n_folds: int = 5, random_state: int | None = 0) -> list[Fold]:
    """Return (train, test) indices for cross-validation, with the folds stratified by label.

    Where speakers are known, each is tested in one fold only. A corpus with fewer than `n_folds`
    speakers, or clips of its largest class, gets that many folds.

    Examples
    --------
    >>> corpus = Corpus(["a.wav", "b.wav", "c.wav", "d.wav"], list("xyxy"), speakers=list("AABB"))
    >>> sorted(test.tolist() for train, test in speaker_folds(corpus))
    [[0, 1], [2, 3]]
    """
    group_count = len(corpus) if corpus.speakers is None else len(set(corpus.speakers))
    max_fold_count = min(group_count, max(Counter(corpus.labels).values(), default=0))
    if max_fold_count < 2:
        raise ValueError(
            "Cross-validation needs two clips of a class and, where they are known, two speakers"
        )
    splitter = StratifiedKFold if corpus.speakers is None else StratifiedGroupKFold
    folds = splitter(min(n_folds, max_fold_count), shuffle=True, random_state=random_state)
    return [fold for fold in folds.split(corpus.labels, corpus.labels, corpus.speakers) if len(fold[1])]
