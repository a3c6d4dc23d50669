"""The systems and folds that several experiments share."""

from collections.abc import Sequence

import numpy as np
from sklearn.model_selection import GroupKFold

from ..corpus import Corpus
from ..splits import Fold

FEATURE_SYSTEMS = {"MFCC": "mfcc", "NMF": "nmf", "NMF+MFCC": "nmf+mfcc"}
FOLD_COUNT = 3  # each of the three systems is trained for each fold


def make_test_folds(
    corpus: Corpus, groups: Sequence[object] | None, random_state: int | None, *, is_fitted: bool
) -> tuple[list[Fold], str]:
    """Return (train, test) indices and a description: the corpus's splits, or else folds of `groups`.

    If `is_fitted`, there is nothing to train, and a corpus without a test split is tested as a whole.
    """
    indices = np.arange(len(corpus))
    is_test = np.array(corpus.splits or [""] * len(corpus)) == "test"
    if is_fitted:
        test, subject = (
            (indices[is_test], "the test split") if is_test.any() else (indices, "the whole corpus")
        )
        return [(indices[:0], test)], f"A fitted model was scored on {subject}."
    if corpus.splits is not None:
        if is_test.all() or not is_test.any():
            raise ValueError("The corpus's splits need both train and test rows")
        return [(indices[~is_test], indices[is_test])], "Trained on the train and dev splits, as given."
    codes = indices if groups is None else np.unique(np.array(groups), return_inverse=True)[1]
    fold_count = min(FOLD_COUNT, len(np.unique(codes)))
    if fold_count < 2:
        raise ValueError("Cross-validation needs two rows and, where they are known, two speakers")
    folds = list(GroupKFold(fold_count, shuffle=True, random_state=random_state).split(indices, groups=codes))
    grouping = (
        "Each speaker is tested in one fold."
        if corpus.speakers is not None
        else "Speakers are not known, so the same voice may be both trained on and tested."
    )
    return folds, f"Cross-validation in {fold_count} folds. {grouping}"
