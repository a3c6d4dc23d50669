from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastnmf.evaluation import Corpus, speaker_folds, split_by_speaker


def make_corpus_with_durations(seconds, sexes=None):
    clips = [(np.zeros(1000 * length), 1000) for length in seconds]
    return Corpus(clips, ["a"] * len(clips), speakers=range(len(clips)), sexes=sexes)


@given(st.lists(st.tuples(st.integers(1, 20), st.sampled_from("fm")), min_size=3, max_size=21))
def test_each_sex_is_balanced_within_one_speaker(speakers):
    corpus = split_by_speaker(make_corpus_with_durations(*zip(*speakers, strict=True)))
    assert set(corpus.splits) == {"train", "dev", "test"}
    totals = Counter()
    for (seconds, sex), split in zip(speakers, corpus.splits, strict=True):
        totals[sex, split] += seconds
    for sex in set(corpus.sexes):
        by_split = [totals[sex, split] for split in ("train", "dev", "test")]
        assert np.ptp(by_split) <= max(seconds for seconds, other in speakers if other == sex)


def test_splits_are_balanced_by_duration():
    splits = split_by_speaker(make_corpus_with_durations([1, 4, 1, 1, 2, 1, 2])).splits
    assert sorted(Counter(splits).values()) == [1, 3, 3]


def test_given_splits_are_kept_unless_they_share_speaker():
    corpus = Corpus(list("123"), list("aaa"), speakers=["Ada", "Bo", "Bo"], splits=["test", "train", "train"])
    assert split_by_speaker(corpus) == corpus
    with pytest.raises(ValueError, match="'Bo' is in both the train and the dev set"):
        split_by_speaker(
            Corpus(corpus.clips, corpus.labels, corpus.speakers, splits=["test", "train", "dev"])
        )


def test_split_requires_three_speakers():
    with pytest.raises(ValueError, match="three known speakers"):
        split_by_speaker(make_corpus_with_durations([1, 1]))


@pytest.mark.filterwarnings("ignore:The least populated class")
@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 8)), max_size=40), st.integers(0, 9))
def test_folds_test_each_clip_once_and_are_speaker_independent(rows, seed):
    labels, speakers = np.array([("a", 0), ("a", 1), *rows]).T
    folds = speaker_folds(Corpus(labels, labels, speakers), random_state=seed)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(len(labels)))
    for train, test in folds:
        assert len(train) + len(test) == len(labels)
        assert len(train)
        assert not set(speakers[train]) & set(speakers[test])


def test_folds_without_speakers_are_stratified():
    labels = np.repeat(["a", "b"], [10, 5])
    assert [labels[test].tolist() for _, test in speaker_folds(Corpus(labels, labels))] == [
        ["a", "a", "b"]
    ] * 5


def test_cross_validation_rejects_single_speaker():
    with pytest.raises(ValueError, match="two speakers"):
        speaker_folds(Corpus(list("1234"), list("abab"), speakers=["Ada"] * 4))


@pytest.mark.parametrize(
    ("columns", "cause"),
    [({"speakers": ["Ada"]}, "2 clips but 1 speakers"), ({"splits": ["train", "val"]}, "'val'")],
)
def test_corpus_rejects_inconsistent_columns(columns, cause):
    with pytest.raises(ValueError, match=cause):
        Corpus(["1.wav", "2.wav"], ["a", "b"], **columns)
