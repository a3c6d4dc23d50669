import numpy as np
import pytest
import soundfile

from fastnmf.evaluation import Corpus
from fastnmf.evaluation.annotations import collect_recordings, make_event_examples
from fastnmf.speech import AudioFile


@pytest.fixture
def path(tmp_path):
    soundfile.write(tmp_path / "long.wav", np.zeros(10_000), 1000)
    return tmp_path / "long.wav"


def make_corpus(path, spans):
    return Corpus([AudioFile(path, start=start, end=end) for start, end in spans], "abcd"[: len(spans)])


def test_spans_of_one_file_become_one_recording_in_time_order(path):
    corpus = make_corpus(path, [(8, None), (None, 1), (3, 4)])

    expected = (AudioFile(path), [(0, 1, "b"), (3, 4, "c"), (8, 10, "a")], [1, 2, 0])
    assert collect_recordings(corpus, ["train"] * 3) == [expected]


def test_unselected_event_is_cut_out_and_never_background(path):
    corpus = make_corpus(path, [(1, 2), (4, 5), (7, 8)])

    X, y = make_event_examples(corpus, [True, False, True])

    assert [AudioFile(path, start=0, end=3), AudioFile(path, start=6, end=10)] == X
    assert y == [[(1, 2, "a")], [(1, 2, "c")]]


def test_overlapping_events_of_different_partitions_share_no_audio(path):
    first, second = collect_recordings(make_corpus(path, [(1, 5), (4, 6)]), ["train", "test"])

    assert (first.clip.end, first.events) == (4, [(1, 4, "a")])
    assert (second.clip.start, second.events) == (4, [(0, 2, "b")])


def test_whole_clips_keep_their_labels(path):
    corpus = Corpus([AudioFile(path), AudioFile(path, end=1)], ["clip", "span"])

    assert make_event_examples(corpus, [True, True])[1] == [[(0, 1, "span")], "clip"]
