from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

from fastnmf.evaluation import Corpus, evaluate_events
from fastnmf.evaluation.experiments import events as events_experiment
from fastnmf.evaluation.experiments.scenes import SNR_DB, generate_scenes
from fastnmf.speech import AudioFile, Segment, synthetic_vocalizations


def test_scores_match_counts_computed_manually(tmp_path):
    soundfile.write(path := tmp_path / "long.wav", np.zeros(10_000), 1000)
    clips = [AudioFile(path, start=start, end=start + 0.9) for start in (1, 3, 5)]
    corpus = Corpus(clips, ["a", "b", "a"], speakers=["Ada", "Bo", "Bo"])
    model = SimpleNamespace(features="mfcc", sample_rate_=1000, get_params=dict)
    model.detect = lambda _: [Segment(1.1, 1.9, "a", 1), Segment(5.5, 5.9, "a", 1), Segment(8, 8.5, "c", 1)]

    results = evaluate_events(corpus, model=model)

    totals, segment_table, event_table = results.tables
    assert totals.rows["Model"] == pytest.approx([200 / 3, 100 / 3])
    assert segment_table.rows == {"a": [100], "b": [0], "c": [0]}
    assert event_table.rows["a"] == [50]
    assert list(results.speaker_scores.rows.items()) == [("Bo", [2, 0]), ("Ada", [1, 100])]
    assert [each.predicted for each in results.mistakes["Model"]] == ["nothing", "a at +0.50 s"]


def test_experiment_on_clips_detects_held_out_speaker(monkeypatch):
    monkeypatch.setattr(
        events_experiment, "FEATURE_SYSTEMS", {"NMF+MFCC": "nmf+mfcc"}
    )  # each fit takes seconds
    corpus = Corpus(*synthetic_vocalizations(n_speakers=3, n_takes=1))

    rows = evaluate_events(replace(corpus, splits=["train"] * 8 + ["test"] * 4)).tables[0].rows

    assert rows["NMF+MFCC"][0] > 70


def test_scene_has_trimmed_event_at_stated_time_and_snr():
    corpus = Corpus([(np.pad(np.sin(np.arange(8000)), 4000), 8000)], ["tone"])

    [((signal, _), events, _)] = generate_scenes(corpus, [0], 8000, np.random.default_rng(0))

    assert events == [(2, 3, "tone")]
    assert 20 * np.log10(signal[16_000:24_000].std() / signal[:16_000].std()) == pytest.approx(SNR_DB, abs=1)
