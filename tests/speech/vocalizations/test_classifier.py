import pickle
import tracemalloc

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline, make_union

from fastnmf._audio import spectral
from fastnmf.evaluation import mean_recall, read_corpus, speaker_folds
from fastnmf.speech import (
    ActivationFeatures,
    MFCCFunctionals,
    ScaledSVM,
    VocalizationClassifier,
    synthetic_vocalizations,
)
from fastnmf.speech.features import ActivationSolver

SAMPLE_RATE = 16_000
CLIPS, LABELS, SPEAKERS, _ = synthetic_vocalizations(n_speakers=4, n_takes=2)
TEST_CLIPS, TEST_LABELS, *_ = synthetic_vocalizations(n_speakers=2, n_takes=2, random_state=1)
SHORT_CLIP = (CLIPS[0][0][4000:5599], SAMPLE_RATE)


def make_classifier(*args, **options):
    return VocalizationClassifier(*args, **{"n_components": 4, "random_state": 0, **options})


@pytest.fixture(scope="module")
def tuned():
    return make_classifier().fit(CLIPS, LABELS)


@pytest.fixture(scope="module")
def paper():
    return make_classifier(recipe="paper").fit(CLIPS, LABELS)


def compute_magnitudes(clip):
    return spectral.compute_spectrogram(*clip, frame_seconds=0.025, n_fft=400)


@pytest.mark.parametrize("recipe", ["tuned", "paper"])
@pytest.mark.parametrize("features", ["nmf+mfcc", "nmf", "mfcc"])
def test_each_feature_set_classifies_new_speakers(features, recipe):
    model = make_classifier(features, recipe, n_components=10).fit(CLIPS, LABELS)
    assert model.score(TEST_CLIPS, TEST_LABELS) >= 0.75
    assert model.transform(TEST_CLIPS).shape == (16, len(set(model.get_feature_names_out())))


@pytest.mark.parametrize(
    "options",
    [{"beta_loss": "frobenius"}, {"kernel": "linear"}, {"solver": "mu"}, {"sample_rate": 8000}],
    ids=str,
)
@pytest.mark.filterwarnings("error")
def test_each_parameter_changes_model_and_keeps_accuracy(tuned, options):
    model = make_classifier(**options).fit(CLIPS, LABELS)
    assert not np.array_equal(model.svm_.intercept_, tuned.svm_.intercept_)
    assert model.score(TEST_CLIPS, TEST_LABELS) >= 0.75


def test_cross_validation_takes_speaker_groups():
    predicted = cross_val_predict(make_classifier(), CLIPS, LABELS, groups=SPEAKERS, cv=GroupKFold(2))
    assert mean_recall(LABELS, predicted) > 0.9


def test_pipeline_of_public_stages_matches_paper_classifier(paper):
    stages = make_union(
        ActivationFeatures(4, recipe="paper", random_state=0), MFCCFunctionals(recipe="paper")
    )
    pipeline = make_pipeline(stages, ScaledSVM()).fit(CLIPS, LABELS)
    assert_allclose(stages.transform(TEST_CLIPS), paper.transform(TEST_CLIPS), atol=1e-6)
    assert_array_equal(pipeline.predict(TEST_CLIPS), paper.predict(TEST_CLIPS))


@pytest.mark.parametrize("stage", [ActivationFeatures(2, random_state=0), MFCCFunctionals()], ids=str)
def test_transformer_accepts_iterator(stage):
    assert_array_equal(stage.fit_transform(iter(CLIPS[:4]), LABELS[:4]), stage.transform(CLIPS[:4]))


def test_seed_and_pickle_reproduce_model(tuned):
    for copy in (clone(tuned).fit(CLIPS, LABELS), pickle.loads(pickle.dumps(tuned))):
        assert_array_equal(copy.transform(TEST_CLIPS), tuned.transform(TEST_CLIPS))


@pytest.mark.parametrize(("solver", "stop"), [("auto", (15, 0)), ("mu", (200, 1e-4))])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_paper_activation_features_are_norms_over_time_that_sum_to_one(solver, stop):
    model = ActivationFeatures(4, recipe="paper", solver=solver, random_state=0).fit(CLIPS[:8], LABELS[:8])
    frames = compute_magnitudes(CLIPS[3])
    activations = ActivationSolver("kullback-leibler", solver, *stop).solve(
        frames / frames.max(), model.components_
    )
    norms = np.linalg.norm(activations, axis=0)
    assert_allclose(model.transform(CLIPS[3:4])[0], norms / norms.sum(), atol=1e-4)


def test_paper_functionals_match_definition(paper):
    clip = (CLIPS[3][0][: 400 + 40 * 160], SAMPLE_RATE)
    cepstra = spectral.compute_mfcc(
        spectral.compute_mel_bands(compute_magnitudes(clip) ** 2, SAMPLE_RATE, 26), 13
    )
    second_deltas = spectral.compute_deltas(spectral.compute_deltas(cepstra))
    names = paper.functionals_.get_feature_names_out()
    features = dict(zip(names, paper.functionals_.transform([clip])[0], strict=True))
    assert len(features) == 273
    assert features["mfcc0_mean"] == pytest.approx(cepstra[:, 0].mean(), rel=1e-5)
    assert features["delta2_mfcc12_std"] == pytest.approx(second_deltas[:, 12].std(), rel=1e-5)
    assert [features[f"mfcc5_at{percent}"] for percent in (0, 25, 50, 75, 100)] == cepstra[::10, 5].tolist()


def test_each_dictionary_has_its_class_and_size():
    tones = {"low": 1000, "high": 3000}
    clips = [
        (np.sin(2 * np.pi * hertz * np.arange(4000) / SAMPLE_RATE), SAMPLE_RATE) for hertz in tones.values()
    ]
    for sizes in ({"low": 1, "high": 2}, [2, 1]):
        model = ActivationFeatures(sizes, recipe="paper", random_state=0).fit(clips * 2, list(tones) * 2)
        assert model.component_labels_.tolist() == ["high", "high", "low"]
        assert (model.components_[[0, 2]].argmax(axis=1) * SAMPLE_RATE / 400).tolist() == [3000, 1000]


def test_features_are_independent_of_batch(tuned):
    assert_allclose(tuned.transform(TEST_CLIPS[5:6])[0], tuned.transform(TEST_CLIPS)[5], atol=1e-4)


@given(st.integers(0, len(TEST_CLIPS) - 1), st.floats(-25, 25), st.sampled_from([1, -1]))
def test_tuned_features_are_invariant_to_gain(tuned, index, exponent, sign):
    signal, sample_rate = TEST_CLIPS[index]
    clips = [(signal, sample_rate), (signal * np.float32(sign * 10**exponent), sample_rate)]
    assert_allclose(*tuned.transform(clips), atol=0.02)
    assert len(set(tuned.predict(clips))) == 1


def test_lossless_format_and_duplicated_channel_do_not_change_features(tuned, tmp_path):
    pcm = (TEST_CLIPS[2][0] * 32767).astype(np.int16)
    soundfile.write(tmp_path / "mono.wav", pcm, SAMPLE_RATE)
    soundfile.write(tmp_path / "stereo.flac", np.c_[pcm, pcm], SAMPLE_RATE)
    for path in tmp_path.iterdir():
        assert_array_equal(tuned.transform([path]), tuned.transform([(pcm, SAMPLE_RATE)]))


def test_padding_does_not_change_tuned_predictions(tuned):
    padded = [(np.pad(signal, 3 * sample_rate), sample_rate) for signal, sample_rate in TEST_CLIPS]
    assert_array_equal(tuned.predict(padded), tuned.predict(TEST_CLIPS))


@pytest.mark.parametrize("sample_rate", [SAMPLE_RATE, 22_050])
def test_dc_offset_does_not_change_tuned_features(tuned, sample_rate):
    signal = TEST_CLIPS[1][0]
    assert_allclose(*tuned.transform([(signal, sample_rate), (signal + 0.5, sample_rate)]), atol=0.02)


@pytest.mark.filterwarnings("error")
@given(
    st.sampled_from([1, 2, 399, 400, 1000, 20_000]),
    st.sampled_from([0, 1e-40, 1]),
    st.sampled_from([8000, 192_000]),
)
def test_silence_and_very_short_clips_give_finite_features(tuned, paper, sample_count, level, sample_rate):
    clips = [(np.full(sample_count, level), sample_rate), (level * np.eye(1, sample_count)[0], sample_rate)]
    for model in (tuned, paper):
        assert np.isfinite(model.transform(clips)).all()


@pytest.mark.filterwarnings("error")
def test_paper_recipe_names_clip_that_would_overflow(paper):
    assert np.isfinite(paper.transform([(np.full(SAMPLE_RATE, 0.99e14), SAMPLE_RATE)])).all()
    with pytest.raises(ValueError, match="clip 1 has samples beyond"):
        paper.predict([CLIPS[0], (np.full(SAMPLE_RATE, -1e20), SAMPLE_RATE)])


def test_real_files_of_every_format_get_a_label(tuned, data_dir):
    paths = [path for path in (data_dir / "audio-formats").glob("*/*") if path.stem.lower() != "license"]
    assert np.isin(tuned.predict(paths), LABELS).sum() == len(paths) > 40


@pytest.mark.parametrize("recipe", ["tuned", "paper"])
def test_class_may_be_one_short_silent_clip(recipe):
    silence = (np.zeros(1600), SAMPLE_RATE)
    model = VocalizationClassifier(recipe=recipe, random_state=0).fit([silence, *CLIPS[:2]], [7, 8, 9])
    assert model.predict([silence, *CLIPS[:2]]).tolist() == [7, 8, 9]


def test_fit_excludes_clips_under_100_ms_and_warns(tuned):
    with pytest.warns(UserWarning, match="Left out 1 of 33"):
        model = make_classifier().fit([SHORT_CLIP, *CLIPS], ["speech", *LABELS])
    assert (model.n_short_clips_, tuned.n_short_clips_) == (1, 0)
    assert_array_equal(model.svm_.dual_coef_, tuned.svm_.dual_coef_)


def test_progress_counts_dictionaries():
    calls = []
    make_classifier().fit(CLIPS[:4], LABELS[:4], progress=lambda *call: calls.append(call))
    assert calls == [(done, 4) for done in range(5)]


def test_fit_stores_spectra_once():
    clips = [(np.random.default_rng(0).standard_normal(SAMPLE_RATE, np.float32), SAMPLE_RATE)] * 300
    model = ActivationFeatures(1, recipe="paper", random_state=0).fit(clips[:2], [0, 1])
    tracemalloc.start()
    model.fit(clips, [0] * 299 + [1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.6 * 300 * compute_magnitudes(clips[0]).nbytes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": "mfcc+lpc"}, "features must be one of"),
        ({"recipe": None}, "recipe must be one of"),
        ({"kernel": "poly"}, "kernel must be one of"),
        ({"beta_loss": "kl"}, "beta_loss must be one of"),
        ({"false_rejection_rate": 1}, "false_rejection_rate == 1"),
        ({"C": 0}, "C == 0"),
        ({"sample_rate": 16}, "sample_rate must be from"),
        ({"n_components": 0}, "n_components == 0"),
        ({"n_components": [1, 2]}, "2 sizes for the 4 classes"),
        ({"n_components": {"breath": 2}}, "no size for the class 'cough'"),
    ],
    ids=str,
)
def test_invalid_parameter_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        make_classifier(**options).fit(CLIPS, LABELS)


@pytest.mark.parametrize(
    ("clips", "labels", "message"),
    [
        (CLIPS[:2], ["a"], "2 clips but 1 labels"),
        (CLIPS[:2], ["a", "a"], "two classes"),
        (CLIPS[:2], ["a", None], "label of clip 1"),
        (CLIPS[:2], ["a", np.nan], "label of clip 1"),
        ([CLIPS[0], SHORT_CLIP], ["a", "b"], "class 'b' is shorter than 100 ms"),
        ([CLIPS[0], (np.full(SAMPLE_RATE, np.nan), SAMPLE_RATE)], ["a", "b"], "clip 1 has NaN"),
    ],
)
def test_invalid_training_data_is_named_and_leaves_model_unfitted(clips, labels, message):
    model = make_classifier()
    with pytest.raises(ValueError, match=message):
        model.fit(clips, labels)
    with pytest.raises(NotFittedError):
        model.predict(CLIPS)


@pytest.mark.parametrize(("name", "min_recall"), [("vocal-dcase", 0.95), ("vocal-deeply", 0.87)])
def test_defaults_reach_recall_on_real_recordings(data_dir, name, min_recall):
    corpus = read_corpus(data_dir / name / "manifest.csv")
    model = VocalizationClassifier(random_state=0)
    y_pred = cross_val_predict(model, corpus.clips, corpus.labels, cv=speaker_folds(corpus, n_folds=3))
    assert mean_recall(corpus.labels, y_pred) >= min_recall
