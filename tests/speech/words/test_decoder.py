import copy
import tracemalloc

import numpy as np
import pytest
import soundfile
import soxr
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from fastnmf.speech import WordRecognizer, synthetic_vocalizations

from .corpus import RATE, TEST_CLIPS, TEST_LABELS, TRAIN_CLIPS, TRAIN_LABELS, add_white_noise, join_words

SIGNAL, _ = join_words(TEST_CLIPS, 0.3)
NOISE = np.random.default_rng(0).normal(0, 0.1, 10 * RATE)


def get_labels(segments):
    return [segment.label for segment in segments]


@pytest.mark.parametrize("pause_seconds", [0, 0.1, 3])
def test_transcribe_finds_words_and_their_times(model, pause_seconds):
    signal, expected_times = join_words(TEST_CLIPS, pause_seconds)
    segments = model.transcribe((signal, RATE))
    assert get_labels(segments) == TEST_LABELS
    assert_allclose([segment[:2] for segment in segments], expected_times, atol=0.1)
    assert all(0.5 < segment.score <= 1 for segment in segments)


@pytest.mark.parametrize("padding", [RATE // 4, 2 * RATE])
def test_words_between_digital_silences_are_found(model, padding):
    signal = np.concatenate([np.pad(signal, padding) for signal, _ in TEST_CLIPS])
    assert get_labels(model.transcribe((signal, RATE))) == TEST_LABELS


def test_repeated_word_is_counted(model):
    assert get_labels(model.transcribe((join_words(TEST_CLIPS[:1] * 3, 0)[0], RATE))) == TEST_LABELS[:1] * 3


def test_noise_a_burst_and_a_gain_change_lose_no_words(model):
    signal = add_white_noise(SIGNAL, 15)
    signal[1600:2080] += 30 * NOISE[:480] / NOISE.std()
    signal[len(signal) // 2 :] /= 10
    assert get_labels(model.transcribe((signal, RATE))) == TEST_LABELS


@pytest.mark.parametrize(
    "signal",
    [
        pytest.param(np.zeros(3 * RATE), id="digital silence"),
        pytest.param(np.full(3 * RATE, 0.3), id="offset"),
        pytest.param(NOISE, id="white noise"),
        pytest.param(lfilter([1], [1, -0.99], NOISE), id="brown noise"),
        *(pytest.param(np.sin(np.arange(3 * RATE) * step), id=f"tone {step}") for step in (0.02, 0.2, 1)),
        pytest.param(np.round(NOISE * 4) / 32768, id="dither"),
        pytest.param(np.pad(NOISE, 2 * RATE), id="noise between silences"),
        pytest.param(NOISE[:3], id="three samples"),
    ],
)
def test_silence_and_steady_noise_have_no_words(model, signal):
    assert model.transcribe((signal, RATE)) == []


@pytest.mark.parametrize("sample_rate", [8000, 11_025, RATE, 44_100])
def test_any_split_gives_the_segments_of_the_file_within_a_second(model, tmp_path, sample_rate):
    signal = soxr.resample(SIGNAL / 2, RATE, sample_rate)
    soundfile.write(tmp_path / "words.wav", signal, sample_rate, "FLOAT")
    expected = model.transcribe(tmp_path / "words.wav")
    stops = np.random.default_rng(0).integers(sample_rate // 50, size=len(signal)).cumsum()

    stream, actual, sample_count = model.open_stream(sample_rate), [], 0
    for block in np.split(signal, stops[stops < len(signal)]):
        segments = stream.feed(block)
        sample_count += len(block)
        assert all(sample_count / sample_rate - segment.end <= 1 for segment in segments)
        actual += segments
    remaining = stream.finish()

    assert all(sample_count / sample_rate - segment.end <= 1 for segment in remaining)
    assert get_labels(expected) == TEST_LABELS
    assert actual + remaining == expected


def test_stream_memory_is_constant(model):
    stream, sizes = model.open_stream(RATE), []
    tracemalloc.start()
    try:
        for _ in range(20):
            stream.feed(SIGNAL[: 4 * RATE])
            sizes.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert sizes[-1] - sizes[4] < 50_000  # the features of these 60 s would take 1.5 MB


def test_rejection_relabels_unknown_sounds_in_a_recording(model):
    model = copy.copy(model).set_params(false_rejection_rate=0.02, unknown_label=None)
    _, cough, laughter, _ = synthetic_vocalizations(n_speakers=1, n_takes=1).clips
    signal, _ = join_words([TRAIN_CLIPS[0], cough, laughter, TRAIN_CLIPS[1]], 0.5)
    labels = get_labels(model.transcribe((signal, RATE)))
    assert [label for label in labels if label is not None] == TRAIN_LABELS[:2]


def test_fit_learns_from_transcribed_strings():
    rng = np.random.default_rng(0)
    strings = [first + rng.integers(5, size=4) for first in np.tile([0, 5, 10, 15], 4)]
    clips = [
        (join_words([TRAIN_CLIPS[i] for i in string], rng.choice([0, 0.5]))[0], RATE) for string in strings
    ]
    transcripts = [[TRAIN_LABELS[index] for index in string] for string in strings]

    model = WordRecognizer(sample_rate=8000, random_state=0)
    model.fit([*clips, (NOISE, RATE), TRAIN_CLIPS[0]], [*transcripts, [], TRAIN_LABELS[0]])

    assert get_labels(model.transcribe((SIGNAL, RATE))) == TEST_LABELS
    assert model.predict(TEST_CLIPS).tolist() == TEST_LABELS


def test_paper_recipe_cannot_transcribe():
    model = WordRecognizer("mfcc", "paper").fit(TRAIN_CLIPS, TRAIN_LABELS)
    with pytest.raises(ValueError, match="recipe='tuned'"):
        model.transcribe((SIGNAL, RATE))
