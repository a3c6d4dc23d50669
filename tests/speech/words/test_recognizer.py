import copy

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline

import fastnmf
from fastnmf.speech import FrameFeatures, WordHMMs, WordRecognizer, synthetic_vocalizations, synthetic_words
from fastnmf.speech.words.recipes import RECIPES

from .corpus import (
    CLIPS,
    LABELS,
    RATE,
    SPEAKERS,
    TEST_CLIPS,
    TEST_LABELS,
    TRAIN_CLIPS,
    TRAIN_LABELS,
    add_white_noise,
    trim_signal,
)


def fit_model(*arguments, clips=TRAIN_CLIPS, labels=TRAIN_LABELS, **parameters):
    """At 8 kHz by default, where one model is fitted and not two."""
    parameters = {"sample_rate": 8000, "random_state": 0} | parameters
    return WordRecognizer(*arguments, **parameters).fit(clips, labels)


def resample_clips(clips, sample_rate):
    return [(soxr.resample(signal, rate, sample_rate), sample_rate) for signal, rate in clips]


def test_default_model_recognizes_new_speakers(model):
    assert model.predict(TEST_CLIPS).tolist() == TEST_LABELS


@pytest.mark.parametrize(
    ("features", "recipe", "min_accuracy"),
    [
        ("nmf", "tuned", 1),
        ("mfcc", "tuned", 1),
        *((name, "paper", 0.8) for name in ("nmf+mfcc", "nmf", "mfcc")),
    ],
)
def test_other_settings_recognize_new_speakers(features, recipe, min_accuracy):
    model = fit_model(features, recipe, sample_rate=RATE if recipe == "paper" else 8000)
    assert model.score(TEST_CLIPS, TEST_LABELS) >= min_accuracy


def test_cross_validation_accepts_integer_labels_and_groups():
    codes = np.unique(LABELS, return_inverse=True)[1]
    model = WordRecognizer("mfcc", "paper")
    assert cross_val_score(model, CLIPS, codes, groups=SPEAKERS, cv=GroupKFold(3)).min() >= 0.8
    with pytest.raises(NotFittedError):
        model.predict(CLIPS)


def test_pipeline_of_stages_equals_paper_recipe():
    pipeline = make_pipeline(FrameFeatures(recipe="paper", random_state=0), WordHMMs())
    pipeline.fit(TRAIN_CLIPS, TRAIN_LABELS)
    assert_array_equal(pipeline[-1].means_, fit_model(recipe="paper", sample_rate=None).hmms_.means_)


def test_size_parameters_set_the_model_shape():
    model = fit_model("nmf", n_components=6, n_states=5, n_gaussians=2)
    condition_count = 1 + len(RECIPES["tuned"].training.conditions)
    assert model.hmms_.means_.shape == (5, 5, 2 * condition_count, 3 * (6 + 1))
    assert model.score(TEST_CLIPS, TEST_LABELS) >= 0.9


def test_same_seed_gives_same_model_and_progress_is_monotonic(model):
    calls = []
    other = WordRecognizer(random_state=0)
    other.fit(TRAIN_CLIPS, TRAIN_LABELS, progress=lambda *counts: calls.append(counts))
    assert_array_equal(other.log_likelihoods(TEST_CLIPS), model.log_likelihoods(TEST_CLIPS))
    assert calls == [(completed, len(calls) - 1) for completed in range(len(calls))]


def test_saved_model_does_not_depend_on_the_recipes(model, tmp_path, monkeypatch):
    clips = TEST_CLIPS[:2] + resample_clips(TEST_CLIPS[:2], 8000)
    expected_probabilities, expected_segments = model.predict_proba(clips), model.transcribe(clips[0])
    fastnmf.save(model, tmp_path / "model.npz")
    monkeypatch.delitem(RECIPES, "tuned")

    loaded = fastnmf.load(tmp_path / "model.npz")

    assert_array_equal(loaded.predict_proba(clips), expected_probabilities)
    assert loaded.transcribe(clips[0]) == expected_segments


def test_scores_do_not_depend_on_other_clips(model):
    clips = CLIPS * 9 + resample_clips(CLIPS[:1], 8000) + CLIPS[:1]  # more than one batch, and two rates
    expected = [model.log_likelihoods([clip])[0] for clip in clips[-3:]]
    assert_allclose(model.log_likelihoods(clips)[-3:], expected, rtol=1e-5)


@given(log_gain=st.floats(-25, 25), offset=st.floats(-0.5, 0.5), index=st.integers(20, 29))
def test_gain_and_offset_do_not_change_scores(model, log_gain, offset, index):
    signal, rate = CLIPS[index]
    expected, actual = model.log_likelihoods([(signal, rate), (10**log_gain * (signal + offset), rate)])
    assert_allclose(actual, expected, rtol=1e-3, atol=1)


@pytest.mark.parametrize("sample_rate", [8000, 11_025, 44_100])
def test_sample_rate_format_and_channels_do_not_change_labels(model, tmp_path, sample_rate):
    paths = [tmp_path / f"{index}.flac" for index in range(10)]
    for path, (signal, _) in zip(paths, resample_clips(TEST_CLIPS, sample_rate), strict=True):
        soundfile.write(path, np.column_stack([signal] * 2), sample_rate)
    assert model.predict(paths).tolist() == TEST_LABELS


def test_one_word_at_a_lower_sample_rate_does_not_attract_that_rate():
    clips = [
        resample_clips([clip], 8000)[0] if label == "oia" else clip
        for clip, label in zip(TRAIN_CLIPS, TRAIN_LABELS, strict=True)
    ]
    model = fit_model(clips=clips, sample_rate=None)
    assert model.sample_rate_ == 8000
    assert model.predict(resample_clips(TEST_CLIPS, 8000) + TEST_CLIPS).tolist() == TEST_LABELS * 2


def test_noise_does_not_change_labels(model):
    assert model.predict([(add_white_noise(x, 5), rate) for x, rate in TEST_CLIPS]).tolist() == TEST_LABELS


@pytest.mark.parametrize("click_gain", [1, 100])
def test_click_does_not_change_labels(model, click_gain):
    click = click_gain * np.concatenate([np.random.default_rng(0).uniform(-1, 1, 320), np.zeros(3200)])
    clips = [(np.concatenate([click, signal]), rate) for signal, rate in TEST_CLIPS]
    assert model.predict(clips).tolist() == TEST_LABELS


def test_training_on_noisy_clips_recognizes_noisy_clips():
    clips = [(add_white_noise(np.pad(x, RATE // 2), 0, seed), RATE) for seed, (x, _) in enumerate(CLIPS)]
    assert fit_model(clips=clips[:20]).score(clips[20:], TEST_LABELS) >= 0.9


def test_long_pauses_do_not_change_labels_after_training_without_any():
    model = fit_model(clips=[(trim_signal(signal), rate) for signal, rate in TRAIN_CLIPS])
    padded = [np.pad(trim_signal(signal), (2 * RATE, 3 * RATE)) for signal, _ in TEST_CLIPS]
    signals = padded + [add_white_noise(signal, 30) for signal in padded]
    assert model.predict([(signal, RATE) for signal in signals]).tolist() == TEST_LABELS * 2


@pytest.mark.parametrize(("recipe", "n_gaussians"), [("tuned", 2), ("paper", 1), ("paper", 4)])
def test_one_example_of_each_word_is_enough(recipe, n_gaussians):
    model = fit_model(recipe=recipe, n_gaussians=n_gaussians, clips=CLIPS[:5], labels=LABELS[:5])
    assert np.isfinite(model.log_likelihoods(CLIPS)).all()
    assert model.predict(CLIPS[:5]).tolist() == LABELS[:5]
    assert_allclose(model.predict_proba(CLIPS).sum(axis=1), 1)


def test_clips_with_fewer_frames_than_states_are_learned_and_recognized():
    model = fit_model(n_states=100)
    assert max(map(len, model.transform(CLIPS))) < 100
    assert model.score(TEST_CLIPS, TEST_LABELS) >= 0.8


def test_probabilities_follow_accuracy(model):
    clean = model.predict_proba(TEST_CLIPS)
    buried = model.predict_proba([(add_white_noise(signal, -25), rate) for signal, rate in TEST_CLIPS])
    assert model.classes_[clean.argmax(axis=1)].tolist() == TEST_LABELS
    assert 0.8 < clean.max(axis=1).mean() < 0.9999
    assert buried.max(axis=1).mean() < 0.5


def test_rejection_separates_unknown_sounds_from_words(model):
    model = copy.copy(model).set_params(false_rejection_rate=0.05)
    words = synthetic_words(n_speakers=6, n_takes=1, random_state=1).clips
    clips, labels, *_ = synthetic_vocalizations(n_speakers=2, n_takes=2)
    unknown = [clip for clip, label in zip(clips, labels, strict=True) if label != "speech"]
    unknown += [(np.random.default_rng(0).normal(size=RATE), RATE), (np.sin(np.arange(RATE) / 3), RATE)]

    assert set(model.predict(unknown)) == {"unknown"}
    assert np.mean(model.predict(words) == "unknown") <= 0.2
    assert model.score_samples(unknown).max() < np.median(model.score_samples(words))


@pytest.mark.parametrize(
    ("signal", "cause"),
    [
        (np.zeros(RATE), "is silent"),
        (np.full(RATE, 0.25), "is silent"),
        (CLIPS[0][0][4000:4400], "lasts 25 ms"),
    ],
)
@pytest.mark.parametrize("rate", [RATE, 2 * RATE])
def test_clip_without_a_word_is_named_and_has_finite_features(model, tmp_path, signal, cause, rate):
    path, signal = tmp_path / "invalid.wav", np.repeat(signal, rate // RATE)
    soundfile.write(path, signal, rate)
    with pytest.raises(ValueError, match=f"invalid.wav {cause}"):
        model.predict([CLIPS[0], path])
    with pytest.raises(ValueError, match=f"clip 2 {cause}"):
        WordRecognizer().fit([*CLIPS[:2], (signal, rate)], LABELS[:3])
    assert np.isfinite(model.transform([path])[0]).all()


@pytest.mark.parametrize(
    "parameter",
    [
        {"features": "plp"},
        {"recipe": "best"},
        {"n_components": 21},
        {"n_states": 0},
        {"n_states": 10**9},
        {"n_gaussians": 0},
        {"solver": "cd"},
        {"false_rejection_rate": 1},
    ],
)
def test_invalid_parameter_is_named_before_any_clip_is_read(parameter):
    with pytest.raises(ValueError, match=next(iter(parameter))):
        WordRecognizer(**parameter).fit(["missing.wav"] * 2, ["a", "b"])


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["a", "a"], "At least two classes"),
        ([["a", "b"]], "2 clips but 1 transcripts"),
        ([["a"], ["b", None]], "transcript of clip 1 must hold text or whole numbers"),
        ([[], []], "Every transcript is empty"),
        ([["a"], ["b"] * 101], "clip 1 has 101 words, and the limit is 100"),
        (None, "y is None"),
    ],
)
def test_invalid_labels_are_rejected(y, message):
    with pytest.raises(ValueError, match=message):
        WordRecognizer().fit(CLIPS[:2], y)


def test_unreadable_training_clip_is_named_by_its_index():
    with pytest.raises(ValueError, match="clip 1 "):
        WordRecognizer().fit([CLIPS[0], (CLIPS[1][0], 5)], [["a", "b", "c"], ["b"]])
