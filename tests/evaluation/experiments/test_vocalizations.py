from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import cross_val_predict

from fastnmf.evaluation import (
    Corpus,
    class_recalls,
    evaluate_vocalizations,
    mcnemar,
    speaker_folds,
    split_by_speaker,
)
from fastnmf.speech import VocalizationClassifier, synthetic_vocalizations

CLEAN = Corpus(*synthetic_vocalizations(n_speakers=3, n_takes=3))
# Incorrect labels make the systems' predictions differ.
NOISY = replace(CLEAN, labels=[CLEAN.labels[i - (i % 5 == 0)] for i in range(len(CLEAN))])


def get_column(table, name):
    return {label: row[table.columns.index(name)] for label, row in table.rows.items()}


def compute_expected_recalls(y_true, predicted):
    recalls = {label: 100 * recall for label, recall in class_recalls(y_true, predicted).items()}
    return pytest.approx({**recalls, "mean": np.mean(list(recalls.values()))})


@pytest.mark.parametrize("recipe", ["tuned", "paper"])
def test_tables_match_cross_validation_of_classifier(recipe):
    uneven = {"breath": 1, "cough": 1, "laughter": 2, "speech": 3}
    results = evaluate_vocalizations(NOISY, recipe=recipe, sizes=[1, uneven])

    def predict_labels(features, **options):
        model = VocalizationClassifier(features, recipe, n_components=uneven, random_state=0, **options)
        return cross_val_predict(model, NOISY.clips, NOISY.labels, cv=speaker_folds(NOISY))

    predicted = {
        "Euclidean N7": predict_labels("nmf", beta_loss="frobenius"),
        "KL N7": predict_labels("nmf"),
        "M": predict_labels("mfcc"),
        "M+N7": predict_labels("nmf+mfcc"),
    }
    first, second = results.tables
    assert first.columns == ["Euclidean N4", "Euclidean N7", "KL N4", "KL N7"]
    assert second.columns == ["M", "M+N4", "M+N7"]
    for name, labels in predicted.items():
        table = second if name.startswith("M") else first
        assert get_column(table, name) == compute_expected_recalls(NOISY.labels, labels)

    tests = {(c.challenger, c.baseline): c.test for c in results.comparisons}
    assert len(tests) == 4
    for pair in [("KL N7", "Euclidean N7"), ("M+N7", "M")]:
        assert tests[pair] == mcnemar(NOISY.labels, *(predicted[name] for name in pair))

    error_indices = np.flatnonzero(predicted["M+N7"] != NOISY.labels)
    assert [mistake.clip for mistake in results.mistakes["M+N7"]] == [f"clip {i}" for i in error_indices]
    assert np.trace(results.confusions["M+N7"].counts) == len(NOISY) - len(error_indices) < len(NOISY)
    is_correct, speakers = predicted["M+N7"] == NOISY.labels, np.array(NOISY.speakers)
    expected = {name: 100 * is_correct[speakers == name].mean() for name in NOISY.speakers}
    assert get_column(results.speaker_scores, "M+N7") == pytest.approx(expected)
    assert {spectra.title: len(spectra.components) for spectra in results.spectra} == uneven
    assert all(spectra.components.shape[-1] == len(spectra.frequencies) for spectra in results.spectra)


def test_split_protocol_refits_on_train_and_dev_with_selected_settings():
    corpus = split_by_speaker(NOISY)
    results = evaluate_vocalizations(corpus, sizes=[2])
    is_test = np.array(corpus.splits) == "test"
    train, test = corpus.subset(np.flatnonzero(~is_test)), corpus.subset(np.flatnonzero(is_test))
    model = VocalizationClassifier(n_components=2, random_state=0, **results.settings["svm"]["M+N8"])
    predicted = model.fit(train.clips, train.labels).predict(test.clips)
    assert get_column(results.tables[1], "M+N8") == compute_expected_recalls(test.labels, predicted)
    learned = np.concatenate([spectra.components for spectra in results.spectra])
    assert_array_equal(learned.reshape(8, -1), model.activations_.components_)


def test_test_labels_do_not_affect_selected_settings():
    corpus = split_by_speaker(NOISY)
    labels = np.where(np.array(corpus.splits) == "test", np.roll(corpus.labels, 1), corpus.labels)
    original, scrambled = (
        evaluate_vocalizations(c, sizes=[2]) for c in (corpus, replace(corpus, labels=labels))
    )
    assert original.settings == scrambled.settings
    assert original.tables != scrambled.tables


def test_short_clips_are_counted_and_progress_completes():
    corpus = Corpus([(np.ones(1599), 16_000), *CLEAN.clips[:24]], ["cough", *CLEAN.labels[:24]])
    calls = []
    results = evaluate_vocalizations(corpus, sizes=[1], progress=lambda *call: calls.append(call))
    assert "24 of 25 clips were tested. 1 left out for lasting less than 100 ms." in results.notes
    assert np.sum(results.confusions["M"].counts) == 24
    assert calls == [(done, 20) for done in range(21)]


def test_class_named_mean_keeps_its_row():
    corpus = Corpus(CLEAN.clips[:8], ["mean", "kind"] * 4, splits=["train"] * 4 + ["test"] * 4)
    assert list(evaluate_vocalizations(corpus, sizes=[1]).tables[0].rows) == ["kind", "mean", "(mean)"]


@pytest.mark.parametrize(
    ("corpus", "options", "cause"),
    [
        (replace(CLEAN, splits=["train", "dev", "test"] * 12), {}, "not speaker-independent"),
        (replace(CLEAN, splits=["train"] * 36), {}, "need train clips and test clips"),
        (replace(CLEAN, speakers=None), {"protocol": "split"}, "three known speakers"),
        (replace(CLEAN, labels=["a"] * 36), {}, "two classes"),
        (CLEAN, {"protocol": "holdout"}, "protocol must be one of"),
        (CLEAN, {"sizes": [2, 2]}, "different total sizes"),
    ],
)
def test_invalid_experiment_is_rejected(corpus, options, cause):
    with pytest.raises(ValueError, match=cause):
        evaluate_vocalizations(corpus, **options)
