"""The training, development and test clips of the vocalization experiment."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from ..corpus import SPLITS, Corpus
from ..splits import Fold, speaker_folds, split_by_speaker

# With fewer, a third of the corpus tests a class on under 50 clips, and cross-validation is more precise.
_MIN_CLASS_SIZE_FOR_SPLIT = 150


class Plan(NamedTuple):
    """The fold for hyperparameter selection, if any, and the test folds."""

    development: Fold | None
    folds: list[Fold]
    description: str


def make_plan(corpus: Corpus, protocol: str, random_state: int | None) -> Plan:
    is_large = min(Counter(corpus.labels).values()) >= _MIN_CLASS_SIZE_FOR_SPLIT
    can_split = corpus.splits is not None or (is_large and len(set(corpus.speakers or ())) >= len(SPLITS))
    if protocol == "cross-validation" or (protocol == "auto" and not can_split):
        folds = speaker_folds(corpus, random_state=random_state)
        grouping = "" if corpus.speakers is None else ", with each speaker tested in one fold"
        return Plan(None, folds, f"Cross-validation in {len(folds)} folds{grouping}.")

    splits = np.array(split_by_speaker(corpus).splits)
    train, dev, test = (np.flatnonzero(splits == name) for name in SPLITS)
    if not (len(train) and len(test)):
        raise ValueError("The corpus's splits need train clips and test clips that last at least 100 ms")
    origin = "as given" if corpus.splits is not None else "by speaker and balanced by duration"
    description = f"{len(train)} train, {len(dev)} dev and {len(test)} test clips, {origin}."
    if not len(dev):
        return Plan(None, [(train, test)], description)
    description += " Each SVM's settings were chosen on dev, and everything was refitted on train and dev."
    return Plan((train, dev), [(np.union1d(train, dev), test)], description)
