"""The word system against the same recipe on librosa, scikit-learn and hmmlearn."""

from dataclasses import replace
from functools import partial

import librosa
import numpy as np
import pytest
import soundfile
import soxr
from speech_corpora import real_corpus, written_corpus
from word_baseline import BaselineRecognizer

from fastnmf.evaluation import count_word_errors
from fastnmf.speech import WordRecognizer, synthetic_words

SYSTEMS = {
    "librosa, scikit-learn and hmmlearn": BaselineRecognizer,
    "fastnmf paper": partial(WordRecognizer, recipe="paper", random_state=0),
    "fastnmf tuned": partial(WordRecognizer, random_state=0),
}
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture(scope="module")
def synthetic(tmp_path_factory):
    """As in the paper, 800 clips from 20 speakers, of which 100 train."""
    corpus = written_corpus(synthetic_words(n_speakers=20, n_takes=8), tmp_path_factory.mktemp("words"))
    return replace(corpus, splits=["train" if i < 400 and i % 40 < 10 else "test" for i in range(800)])


def convert_to_plain_paths(corpus):
    """librosa does not accept an `AudioFile`."""
    return replace(corpus, clips=[clip.path for clip in corpus.clips])


def get_training_data(corpus):
    part = corpus.subset(np.flatnonzero(np.array(corpus.splits) == "train"))
    return part.clips, part.labels


@pytest.mark.parametrize("system", SYSTEMS)
@pytest.mark.parametrize("features", ["nmf+mfcc", "nmf", "mfcc"])
@pytest.mark.parametrize("name", ["synthetic", "digits-arabic"])
def test_files_to_predictions(benchmark, synthetic, name, features, system):
    benchmark.group = f"words: 800 files to predictions, {name}, {features}"
    corpus = synthetic if name == "synthetic" else convert_to_plain_paths(real_corpus(name))
    model, training = SYSTEMS[system](features), get_training_data(corpus)
    model.fit(synthetic.clips[:10], synthetic.labels[:10])  # excludes librosa's imports from the time
    accuracy = benchmark.pedantic(lambda: model.fit(*training).score(corpus.clips, corpus.labels), rounds=3)
    benchmark.extra_info["accuracy"] = accuracy
    assert accuracy >= (0.98 if system == "fastnmf tuned" else 0.65)


@pytest.mark.parametrize("system", SYSTEMS)
def test_one_clip(benchmark, synthetic, tmp_path, system):
    benchmark.group = "words: one clip of a second, ten words, model loaded"
    clips, labels = get_training_data(synthetic)
    model = SYSTEMS[system]().fit(clips, [f"{label}{index % 2}" for index, label in enumerate(labels)])
    signal, rate = soundfile.read(synthetic.clips[-1])
    soundfile.write(tmp_path / "second.wav", librosa.util.pad_center(signal, size=rate), rate)
    [label] = benchmark(model.predict, [tmp_path / "second.wav"])
    assert label[:-1] == synthetic.labels[-1]


@pytest.mark.parametrize("block_seconds", [0.1, 1, 60])
@pytest.mark.parametrize("sample_rate", [8000, 16_000, 44_100])
def test_stream(benchmark, sample_rate, block_seconds):
    benchmark.group = f"words: stream of a minute, ten words, {sample_rate} Hz"
    clips, labels, *_ = synthetic_words(n_speakers=20, n_takes=1)
    model = WordRecognizer(random_state=0)
    model.fit(clips[:40], [f"{label}{index % 2}" for index, label in enumerate(labels[:40])])
    signal = soxr.resample(np.concatenate([signal for signal, _ in clips]), 16_000, sample_rate)
    blocks = np.array_split(signal, round(len(signal) / (block_seconds * sample_rate)))

    def decode_stream():
        stream = model.open_stream(sample_rate)
        return [segment for block in blocks for segment in stream.feed(block)] + stream.finish()

    segments = benchmark(decode_stream)
    benchmark.extra_info["audio_seconds"] = len(signal) / sample_rate
    assert count_word_errors(labels, [segment.label[:-1] for segment in segments]).error_count <= 2
