import pickle

import numpy as np
import pytest
import soundfile
import soxr
from scipy.signal import lfilter
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import fastnmf
from fastnmf.speech import AudioFile, EventDetector

from .scenes import (
    SAMPLE_RATE,
    TEST_CLIPS,
    TEST_LABELS,
    TRAIN_CLIPS,
    TRAIN_LABELS,
    assert_events_match,
    make_scene,
)

SIGNAL, EVENTS = make_scene()
WHITE_NOISE = np.random.default_rng(0).standard_normal(20 * SAMPLE_RATE)
TIMES = np.arange(len(WHITE_NOISE)) / SAMPLE_RATE


def make_detector(*args, **options):
    return EventDetector(*args, **{"n_components": 4, "random_state": 0} | options)


@pytest.mark.parametrize("noise_level", [0, 0.001, 0.02])
def test_detect_finds_events_of_new_speakers(detector, noise_level):
    signal, expected = make_scene(noise_level=noise_level)
    actual = detector.detect((signal, SAMPLE_RATE))
    assert_events_match(actual, expected)
    assert all(detector.min_score <= segment.score <= 1 for segment in actual)


@pytest.mark.parametrize("features", ["nmf", "mfcc"])
def test_each_feature_set_finds_events(features):
    model = make_detector(features).fit(TRAIN_CLIPS, TRAIN_LABELS)
    assert_events_match(model.detect((SIGNAL, SAMPLE_RATE)), EVENTS)


@pytest.mark.parametrize("indices", [[3, 2], [7, 6], [3, 2, 7]])
def test_detect_finds_laughter_that_follows_speech_without_pause(detector, indices):
    signal, expected = make_scene(
        [TEST_CLIPS[i] for i in indices], [TEST_LABELS[i] for i in indices], gap_seconds=0
    )
    assert_events_match(detector.detect((signal, SAMPLE_RATE)), expected)


def test_detect_labels_single_clips(detector):
    assert [[s.label for s in detector.detect(clip)] for clip in TEST_CLIPS] == [
        [label] for label in TEST_LABELS
    ]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "signal",
    [
        pytest.param(np.zeros(len(TIMES)), id="silence"),
        pytest.param(np.zeros(1), id="one sample"),
        pytest.param(np.full(len(TIMES), 0.5), id="offset"),
        pytest.param(WHITE_NOISE, id="white noise"),
        pytest.param(1e-20 * WHITE_NOISE, id="underflowing noise"),
        pytest.param(np.round(0.4 * WHITE_NOISE).astype(np.int16), id="dither"),
        pytest.param(lfilter([1], [1, -0.99], WHITE_NOISE), id="brown noise"),
        pytest.param(np.sin(2 * np.pi * 50 * TIMES) + 0.01 * WHITE_NOISE, id="hum"),
        pytest.param(np.sin(2 * np.pi * 440 * TIMES), id="tone"),
        pytest.param(np.arange(len(TIMES)) % 40_000 == 20_000, id="clicks"),
    ],
)
def test_detect_returns_nothing_without_events(detector, signal):
    assert detector.detect((1 * signal, SAMPLE_RATE)) == []


@pytest.mark.parametrize("gain", [1e-10, -1e10])
def test_gain_does_not_change_segments(detector, gain):
    expected = [segment[:3] for segment in detector.detect((SIGNAL, SAMPLE_RATE))]
    assert [segment[:3] for segment in detector.detect((SIGNAL * gain, SAMPLE_RATE))] == expected


def test_loud_click_and_gain_change_do_not_hide_later_events(detector):
    signal = SIGNAL.copy()
    signal[4000:4400] = 10 * WHITE_NOISE[:400]
    signal[int((EVENTS[3][1] + 0.3) * SAMPLE_RATE) :] /= 10
    assert_events_match(detector.detect((signal, SAMPLE_RATE)), EVENTS)


@pytest.mark.parametrize("sample_rate", [8000, 11_025, 44_100])
def test_sample_rate_does_not_change_labels(detector, sample_rate):
    assert_events_match(
        detector.detect((soxr.resample(SIGNAL, SAMPLE_RATE, sample_rate), sample_rate)), EVENTS
    )


def test_min_score_filters_segments(detector):
    segments = detector.detect((SIGNAL, SAMPLE_RATE))
    threshold = np.median([segment.score for segment in segments])
    strict_detector = pickle.loads(pickle.dumps(detector)).set_params(min_score=threshold)
    assert strict_detector.detect((SIGNAL, SAMPLE_RATE)) == [s for s in segments if s.score >= threshold]


def test_seed_reproduces_model_and_progress_counts_stages(detector):
    calls = []
    model = clone(detector).fit(TRAIN_CLIPS, TRAIN_LABELS, progress=lambda *call: calls.append(call))
    assert model.detect((SIGNAL, SAMPLE_RATE)) == detector.detect((SIGNAL, SAMPLE_RATE))
    assert calls == [(completed, 4) for completed in range(5)]


def test_saved_model_gives_same_segments(detector, tmp_path):
    fastnmf.save(detector, tmp_path / "model.npz")
    assert fastnmf.load(tmp_path / "model.npz").detect((SIGNAL, SAMPLE_RATE)) == detector.detect(
        (SIGNAL, SAMPLE_RATE)
    )


def test_load_rejects_array_of_wrong_shape(detector, tmp_path):
    path = tmp_path / "model.npz"
    fastnmf.save(detector, path)
    with np.load(path) as members:
        arrays = dict(members)
    keys = [key for key in arrays if key != "description" and "classifier_" not in key]
    assert len(keys) == 6
    for key in keys:
        for axis in range(arrays[key].ndim):
            np.savez(path, **arrays | {key: np.delete(arrays[key], 0, axis)})
            with pytest.raises(ValueError, match="corrupt"):
                fastnmf.load(path)


def test_fit_learns_from_annotated_noisy_recording():
    signal, events = make_scene(TRAIN_CLIPS, TRAIN_LABELS, noise_level=0.02)
    model = make_detector().fit([(signal, SAMPLE_RATE)], [events])
    assert_events_match(model.detect((SIGNAL, SAMPLE_RATE)), EVENTS)


def test_fit_learns_from_spans_of_noisy_recording(tmp_path):
    signal, events = make_scene(TRAIN_CLIPS, TRAIN_LABELS, noise_level=0.02)
    soundfile.write(tmp_path / "scene.wav", signal, SAMPLE_RATE)
    spans = [AudioFile(tmp_path / "scene.wav", start=start, end=end) for start, end, _ in events]
    assert_events_match(make_detector().fit(spans, TRAIN_LABELS).detect((SIGNAL, SAMPLE_RATE)), EVENTS)


def test_unannotated_sounds_become_background_for_single_class():
    signal, events = make_scene(TRAIN_CLIPS, TRAIN_LABELS, gap_seconds=0.5)
    model = make_detector().fit([(signal, SAMPLE_RATE)], [[e for e in events if e[2] == "laughter"]])
    segments = model.set_params(min_score=0.9).detect((SIGNAL, SAMPLE_RATE))
    assert_events_match(segments, [event for event in EVENTS if event[2] == "laughter"])


def test_one_clip_of_each_class_is_enough():
    model = make_detector().fit(TRAIN_CLIPS[:4], [10, 11, 12, 13])
    signal, expected = make_scene(TRAIN_CLIPS[:4], [10, 11, 12, 13])
    assert_events_match(model.detect((signal, SAMPLE_RATE)), expected)


@pytest.mark.parametrize(
    ("options", "y", "message"),
    [
        ({"features": "lpc"}, ["a", "b"], "features must be one of"),
        ({"min_score": 2}, ["a", "b"], "min_score == 2"),
        ({"n_components": {"a": 1}}, ["a", "b"], "no size for the class 'b'"),
        ({}, None, "y is None"),
        ({}, ["a"], "2 clips but 1 labels"),
        ({}, ["a", None], "label of clip 1"),
        ({}, [[], []], "y has no events"),
        ({}, ["a", [(0.5, 0.2, "b")]], "An event of clip 1 must be"),
        ({}, ["a", ["b"]], "An event of clip 1 must be"),
        ({}, ["a", [(0, 9, "b")]], "has an event that ends at 9 s"),
        ({}, ["a", [(0, 0.2, "b"), (0, 0.2, "c")]], "class 'b' is covered"),
    ],
)
def test_invalid_training_input_is_named_and_leaves_model_unfitted(options, y, message):
    model = make_detector(**options)
    with pytest.raises(ValueError, match=message):
        model.fit(TRAIN_CLIPS[:2], y)
    with pytest.raises(NotFittedError):
        model.detect(TRAIN_CLIPS[0])
