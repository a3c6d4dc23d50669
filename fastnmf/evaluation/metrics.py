"""Classification metrics. They depend on neither models nor files."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import binom
from sklearn.metrics import confusion_matrix, recall_score
from sklearn.utils import check_consistent_length
from sklearn.utils.multiclass import unique_labels


class Confusion(NamedTuple):
    """`counts[i][j]` clips of class `labels[i]` were predicted as `labels[j]`."""

    labels: list[str]
    counts: list[list[int]]


class McNemar(NamedTuple):
    """The counts of clips that only the challenger or only the baseline labels correctly, and the p-value."""

    wins: int
    losses: int
    p_value: float


def class_recalls(truth: ArrayLike, predicted: ArrayLike) -> dict[str, float]:
    """Return, for each class in `truth`, the fraction of its clips that are labelled correctly.

    Examples
    --------
    >>> class_recalls(["a", "a", "b"], ["a", "b", "b"])
    {'a': 0.5, 'b': 1.0}
    """
    labels = np.unique(truth)
    recalls = recall_score(truth, predicted, labels=labels, average=None)
    return dict(zip(labels.tolist(), recalls.tolist(), strict=True))


def mean_recall(truth: ArrayLike, predicted: ArrayLike) -> float:
    """Return the mean of `class_recalls`, in which a rare class counts as much as a common one.

    Examples
    --------
    >>> mean_recall(["a", "a", "b"], ["a", "b", "b"])
    0.75
    """
    return float(np.mean(list(class_recalls(truth, predicted).values())))


def confusion(truth: ArrayLike, predicted: ArrayLike) -> Confusion:
    """Count the clips by true class (rows) and predicted class (columns).

    Examples
    --------
    >>> confusion(["a", "a", "b"], ["a", "b", "b"])
    Confusion(labels=['a', 'b'], counts=[[1, 1], [0, 1]])
    """
    labels = unique_labels(truth, predicted)
    return Confusion(labels.tolist(), confusion_matrix(truth, predicted, labels=labels).tolist())


def mcnemar(truth: ArrayLike, challenger: ArrayLike, baseline: ArrayLike) -> McNemar:
    """Test whether `challenger` is more accurate than `baseline`: McNemar's exact test, one-tailed.

    The p-value is P(B >= wins) for B ~ Binomial(wins + losses, 1/2).
    Each clip must appear once.

    Examples
    --------
    >>> mcnemar(["a", "a", "b"], ["a", "a", "b"], ["b", "b", "b"])
    McNemar(wins=2, losses=0, p_value=0.25)
    """
    check_consistent_length(truth, challenger, baseline)
    challenger_correct = np.asarray(truth) == np.asarray(challenger)
    baseline_correct = np.asarray(truth) == np.asarray(baseline)
    wins = int(np.sum(challenger_correct & ~baseline_correct))
    losses = int(np.sum(baseline_correct & ~challenger_correct))
    return McNemar(wins, losses, float(binom.sf(wins - 1, wins + losses, 0.5)))
