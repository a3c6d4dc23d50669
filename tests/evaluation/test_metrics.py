import subprocess
import sys
from math import comb

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastnmf.evaluation import class_recalls, confusion, mcnemar, mean_recall


def test_class_that_is_only_predicted_has_column_but_no_recall():
    y_true, y_pred = list("aaaab"), list("aaazb")
    assert class_recalls(y_true, y_pred) == {"a": 0.75, "b": 1}
    assert mean_recall(y_true, y_pred) == 0.875
    assert confusion(y_true, y_pred) == (["a", "b", "z"], [[3, 0, 1], [0, 1, 0], [0, 0, 0]])


@given(st.integers(0, 40), st.integers(0, 40))
def test_mcnemar_is_upper_binomial_tail_of_disagreements(wins, losses):
    challenger = ["correct"] * wins + ["incorrect"] * losses + ["correct", "incorrect"]
    baseline = ["incorrect"] * wins + ["correct"] * losses + ["correct", "also incorrect"]
    tail = sum(comb(wins + losses, k) for k in range(wins, wins + losses + 1)) / 2 ** (wins + losses)
    assert mcnemar(["correct"] * len(baseline), challenger, baseline) == (wins, losses, pytest.approx(tail))


def test_mcnemar_rejects_unequal_lengths():
    with pytest.raises(ValueError, match="inconsistent"):
        mcnemar(["a", "b"], ["a"], ["a", "b"])


def test_metrics_and_corpus_need_no_extra():
    script = (
        "import sys; from fastnmf.evaluation import Corpus, mcnemar;"
        "print(*{'librosa', 'soundfile', 'matplotlib', 'hmmlearn'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""
