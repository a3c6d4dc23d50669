from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from fastnmf.evaluation import Corpus, evaluate_strings
from fastnmf.evaluation.experiments import strings
from fastnmf.evaluation.experiments.protocol import make_test_folds
from fastnmf.speech import Segment, read_clip, synthetic_words

CORPUS = Corpus(["a b c", "a c", "b b"], ["a b c", "a b oh", "b"], speakers=["Ada", "Bo", "Bo"])


def test_errors_are_counted_for_corpus_and_each_speaker():
    model = SimpleNamespace(features="mfcc", classes_=list("abc"), get_params=dict)
    model.transcribe = lambda clip: [Segment(0, 1, word, 1) for word in clip.split()]

    results = evaluate_strings(CORPUS, model=model)

    assert results.tables[0].rows["Model"] == pytest.approx([300 / 7, 100 / 7, 100 / 7, 100 / 7, 100 / 3])
    assert list(results.speaker_scores.rows.items()) == [("Bo", [4, 25]), ("Ada", [3, 100])]
    assert [(each.label, each.predicted) for each in results.mistakes["Model"]] == [
        ("a b oh", "a c"),
        ("b", "b b"),
    ]
    assert results.notes[-1].endswith("errors: oh.")


def test_experiment_trains_on_transcripts(monkeypatch):
    monkeypatch.setattr(strings, "FEATURE_SYSTEMS", {"NMF+MFCC": "nmf+mfcc"})  # each fit takes seconds
    clips, labels, *_ = synthetic_words(n_speakers=3, n_takes=1)
    groups = [start + np.roll(range(5), shift) for start in (0, 5, 10) for shift in (0, 2)]
    corpus = Corpus(
        [
            (np.concatenate([read_clip(clips[i], sample_rate=8000)[0] for i in group]), 8000)
            for group in groups
        ],
        [" ".join(labels[index] for index in group) for group in groups],
        splits=["train"] * 4 + ["test"] * 2,
    )

    rows = evaluate_strings(corpus).tables[0].rows

    assert rows["NMF+MFCC"][0] == 0


def test_folds_keep_speakers_apart_and_follow_splits():
    folds, _ = make_test_folds(CORPUS, CORPUS.speakers, 0, is_fitted=False)
    assert sorted(test.tolist() for _, test in folds) == [[0], [1, 2]]

    [(train, test)], _ = make_test_folds(
        replace(CORPUS, splits=["test", "dev", "train"]), None, 0, is_fitted=False
    )
    assert (train.tolist(), test.tolist()) == ([1, 2], [0])
    with pytest.raises(ValueError, match="both train and test"):
        make_test_folds(replace(CORPUS, splits=["train"] * 3), None, 0, is_fitted=False)
