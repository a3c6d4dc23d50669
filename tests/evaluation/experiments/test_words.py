from dataclasses import replace

import numpy as np
import pytest
from sklearn.model_selection import LeaveOneGroupOut, cross_val_score

from fastnmf.evaluation import Corpus, evaluate_words, read_corpus
from fastnmf.evaluation.experiments.word_spread import make_spread_table
from fastnmf.evaluation.experiments.words import make_speaker_folds, select_training_clips
from fastnmf.speech import WordRecognizer, synthetic_words

CORPUS = Corpus(*synthetic_words(n_speakers=4, n_takes=2))


@pytest.fixture
def perfect_predictions(monkeypatch):
    """Predict each clip's true word, so that the expected tables depend only on the protocol."""
    words = {id(clip): label for clip, label in zip(CORPUS.clips, CORPUS.labels, strict=True)}
    monkeypatch.setattr(WordRecognizer, "predict", lambda _, clips: np.array([words[id(c)] for c in clips]))


@pytest.mark.usefixtures("perfect_predictions")
def test_tables_attribute_mislabelled_clip_to_its_speaker():
    # The last speaker does not train in Table 2.
    corpus = replace(CORPUS, labels=[*CORPUS.labels[:-1], "asi"])
    calls = []
    results = evaluate_words(corpus, recipe="paper", progress=lambda *call: calls.append(call))
    table_2, left_out, _ = results.tables
    assert table_2.rows["NMF+MFCC"] == pytest.approx([100, 95, 97.5, 100, 100 * 29 / 30])
    assert left_out.rows["NMF+MFCC"] == pytest.approx([97.5, 90, 100])
    assert list(results.speaker_scores.rows) == ["s04", "s01", "s02", "s03"]
    assert results.speaker_scores.rows["s04"] == [10, 90, 90, 90]
    [mistake] = results.mistakes["NMF+MFCC, held-out clips"]
    assert (mistake.clip, mistake.label, mistake.predicted) == ("clip 39", "asi", "oia")
    assert np.sum(results.confusions["NMF, held-out clips"].counts) == 30
    assert np.sum(results.confusions["NMF, speakers left out"].counts) == 40
    assert len(results.comparisons) == 4
    assert [len(plot.groups) for plot in results.scatter] == [2, 2, 4, 4]
    assert calls == [(done, 15) for done in range(16)]


def test_experiment_matches_cross_validation_of_recognizer():
    rng = np.random.default_rng(0)
    corpus = replace(CORPUS, clips=[(x + rng.normal(0, 0.15, len(x)), rate) for x, rate in CORPUS.clips])
    model = WordRecognizer("nmf", "paper", random_state=0)
    scores = 100 * cross_val_score(
        model, corpus.clips, corpus.labels, groups=corpus.speakers, cv=LeaveOneGroupOut()
    )
    assert scores.min() < 100
    row = evaluate_words(corpus, recipe="paper").tables[1].rows["NMF"]
    assert row == pytest.approx([scores.mean(), scores.min(), scores.max()])


@pytest.mark.usefixtures("perfect_predictions")
def test_corpus_without_speakers_has_only_totals():
    results = evaluate_words(Corpus(CORPUS.clips[:20], CORPUS.labels[:20]), recipe="paper")
    [table] = results.tables
    assert table.rows["NMF+MFCC"] == [None, None, 100, None, 100]
    assert results.scatter == []


def test_given_splits_are_kept_and_untrained_word_is_named():
    splits = ["test" if label == "oia" or i >= 5 else "train" for i, label in enumerate(CORPUS.labels[:10])]
    results = evaluate_words(replace(CORPUS.subset(range(10)), splits=splits), recipe="paper")
    assert results.tables[0].rows["MFCC"] == pytest.approx([80, None, 80, 100 * 4 / 6, 100 * 4 / 6])
    assert results.notes[-1].endswith("count as wrong: oia.")


def test_corpus_without_test_clips_is_rejected():
    with pytest.raises(ValueError, match="none to test"):
        evaluate_words(replace(CORPUS, splits=["train"] * len(CORPUS)))


def make_grid_corpus(n_speakers, n_words, n_takes):
    speakers, words, _ = np.indices((n_speakers, n_words, n_takes)).reshape(3, -1)
    return Corpus(["unread.wav"] * len(words), words, speakers)


def test_corpus_shaped_like_paper_gets_paper_split():
    corpus = make_grid_corpus(20, 10, 4)
    training = corpus.subset(np.flatnonzero(select_training_clips(corpus)))
    assert len(set(training.speakers)) == 10
    assert len(training) == len(set(zip(training.speakers, training.labels, strict=True))) == 100


@pytest.mark.parametrize(("n_speakers", "n_folds"), [(1, 0), (20, 20), (45, 20)])
def test_folds_are_speaker_independent(n_speakers, n_folds):
    corpus = make_grid_corpus(n_speakers, 2, 1)
    speakers, folds = np.array(corpus.speakers), make_speaker_folds(corpus)
    assert len(folds) == n_folds
    assert not any(set(speakers[train]) & set(speakers[test]) for train, test in folds)


def test_spread_ratio_matches_word_and_speaker_effects():
    corpus = make_grid_corpus(2, 2, 1)
    clips = [
        np.full((3, 2), 6.0 * int(w) + 2 * int(s))
        for w, s in zip(corpus.labels, corpus.speakers, strict=True)
    ]
    row = make_spread_table(corpus, {"NMF": clips}).rows["NMF, all"]
    assert row == pytest.approx([np.sqrt(18 / 10), np.sqrt(2 / 10), 3])


def test_arabic_digits_in_paper_protocol(data_dir):
    corpus = read_corpus(data_dir / "digits-arabic" / "manifest.csv")
    training = corpus.subset(np.flatnonzero(select_training_clips(corpus)))
    scores = {
        features: WordRecognizer(features, random_state=0)
        .fit(training.clips, training.labels)
        .score(corpus.clips, corpus.labels)
        for features in ("nmf+mfcc", "nmf", "mfcc")
    }
    assert scores["nmf+mfcc"] >= 0.98
    assert scores["nmf"] >= scores["mfcc"] - 0.005


def test_english_digits_leaving_one_speaker_out(data_dir):
    table = evaluate_words(read_corpus(data_dir / "digits-english")).tables[1]
    assert table.rows["NMF+MFCC"][0] >= 90
    assert table.rows["NMF"][0] >= table.rows["MFCC"][0] - 0.5
