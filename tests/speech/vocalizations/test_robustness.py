import copy

import numpy as np
import pytest
import soxr
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

import fastnmf
from fastnmf.speech import VocalizationClassifier, synthetic_vocalizations
from tests.model_file.frozen_cases import get_version_directory

SAMPLE_RATE = 16_000
CLIPS, LABELS, *_ = synthetic_vocalizations(n_speakers=6, n_takes=2)
TEST_CLIPS, TEST_LABELS, *_ = synthetic_vocalizations(n_speakers=5, n_takes=1, random_state=1)
WHITE_NOISE = np.random.default_rng(0).standard_normal(2 * SAMPLE_RATE)


def fit_classifier(clips=CLIPS, labels=LABELS):
    return VocalizationClassifier(n_components=4, random_state=0).fit(clips, labels)


def add_noise(clips, snr_db):
    rng = np.random.default_rng(0)
    scale = 10 ** (-snr_db / 20)
    return [
        (signal + scale * signal.std() * rng.standard_normal(len(signal)), SAMPLE_RATE) for signal, _ in clips
    ]


def resample_clip(clip, sample_rate):
    return soxr.resample(*clip, sample_rate), sample_rate


@pytest.fixture(scope="module")
def model():
    return fit_classifier()


def test_click_does_not_change_labels(model):
    click = np.concatenate([WHITE_NOISE[:320], np.zeros(3200)])
    clips = [(np.concatenate([click, signal]), SAMPLE_RATE) for signal, _ in TEST_CLIPS]
    assert model.predict(clips).tolist() == TEST_LABELS


def test_clean_training_classifies_noisy_clips(model):
    assert model.score(add_noise(TEST_CLIPS, 10), TEST_LABELS) >= 0.9


def test_noisy_training_classifies_noisy_and_clean_clips():
    model = fit_classifier(add_noise(CLIPS, 5))
    assert model.score(add_noise(TEST_CLIPS, 5), TEST_LABELS) >= 0.9
    assert model.score(TEST_CLIPS, TEST_LABELS) >= 0.9


@pytest.mark.parametrize("sample_rate", [8000, 11_025, 44_100])
def test_sample_rate_does_not_change_labels(model, sample_rate):
    assert model.predict([resample_clip(clip, sample_rate) for clip in TEST_CLIPS]).tolist() == TEST_LABELS


def test_sample_rate_of_training_class_is_not_learned():
    clips = [
        resample_clip(clip, 8000) if label == "cough" else clip
        for clip, label in zip(CLIPS, LABELS, strict=True)
    ]
    model = fit_classifier(clips)
    assert model.sample_rate_ == 8000
    assert model.predict(TEST_CLIPS).tolist() == TEST_LABELS
    assert model.predict([resample_clip(clip, 8000) for clip in TEST_CLIPS]).tolist() == TEST_LABELS


@pytest.mark.parametrize(("usual_rate", "odd_rate"), [(8000, 16_000), (16_000, 8000)])
def test_one_training_clip_does_not_set_sample_rate(usual_rate, odd_rate):
    clips = [resample_clip(clip, usual_rate if index else odd_rate) for index, clip in enumerate(CLIPS)]
    assert VocalizationClassifier("mfcc", "paper").fit(clips, LABELS).sample_rate_ == usual_rate


def test_probabilities_agree_with_labels_and_fall_for_ambiguous_clips(model):
    probabilities = model.predict_proba(TEST_CLIPS)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert_array_equal(model.classes_[probabilities.argmax(axis=1)], model.predict(TEST_CLIPS))
    noisy_probabilities = model.predict_proba(add_noise(TEST_CLIPS, -10))
    assert noisy_probabilities.max(axis=1).mean() < 0.9 < probabilities.max(axis=1).mean()


def test_probabilities_are_near_chance_for_random_labels():
    labels = np.random.default_rng(0).permutation(LABELS)
    assert fit_classifier(labels=labels).predict_proba(TEST_CLIPS).max(axis=1).mean() < 0.45


def test_rejection_separates_unknown_from_known_sounds(model):
    rejecting_model = copy.copy(model).set_params(false_rejection_rate=0.05, unknown_label="?")
    tone = np.pad(np.sin(0.3 * np.arange(8000)), 4000)
    signals = [np.zeros(8000), WHITE_NOISE, lfilter([1], [1, -0.95], WHITE_NOISE), tone]
    assert rejecting_model.predict([(signal, SAMPLE_RATE) for signal in signals]).tolist() == ["?"] * 4
    assert rejecting_model.score(TEST_CLIPS, TEST_LABELS) >= 0.85


def test_saved_model_keeps_probabilities_and_acceptance_scores(model, tmp_path):
    fastnmf.save(model, tmp_path / "model.npz")
    loaded = fastnmf.load(tmp_path / "model.npz")
    assert_array_equal(loaded.predict_proba(TEST_CLIPS), model.predict_proba(TEST_CLIPS))
    assert_array_equal(loaded.score_samples(TEST_CLIPS), model.score_samples(TEST_CLIPS))


def test_fitted_model_does_not_read_recipe_table(model, monkeypatch):
    expected = model.predict_proba(TEST_CLIPS)
    monkeypatch.setattr("fastnmf.speech.vocalizations.recipes.RECIPES", {})
    assert_array_equal(model.predict_proba(TEST_CLIPS), expected)


def test_version_1_model_names_its_missing_calibration():
    model = fastnmf.load(get_version_directory(1) / "vocalizations-tuned.npz")
    with pytest.raises(ValueError, match="format version 1 has no probabilities"):
        model.predict_proba(TEST_CLIPS)
