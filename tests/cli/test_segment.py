import csv
import io
import json
import os
import shutil
import signal
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

import fastnmf
from fastnmf import speech
from fastnmf.cli import main
from fastnmf.evaluation import Corpus
from fastnmf.evaluation.experiments.scenes import generate_scenes

RATE = 8000


@pytest.fixture(scope="module", params=["events", "words"])
def trained(request, tmp_path_factory):
    """One recording for each of three speakers, their manifest, and a model trained on the first two."""
    system, directory = request.param, tmp_path_factory.mktemp(request.param)
    synthesize = speech.synthetic_words if system == "words" else speech.synthetic_vocalizations
    corpus, rng = Corpus(*synthesize(n_speakers=3, n_takes=2)), np.random.default_rng(0)
    lines = ["path,speaker,split," + ("transcript" if system == "words" else "start,end,label")]
    for speaker, split in {"s01": "train", "s02": "train", "s03": "test"}.items():
        indices = np.flatnonzero(np.array(corpus.speakers) == speaker)
        [(clip, events, _)] = generate_scenes(corpus, indices, RATE, rng)
        soundfile.write(directory / f"{speaker}.wav", *clip)
        labels = [label for *_, label in events]
        rows = [[" ".join(labels)]] if system == "words" else events
        lines += [",".join(map(str, [f"{speaker}.wav", speaker, split, *row])) for row in rows]
    (directory / "manifest.csv").write_text("\n".join(lines))
    model_path, recording = directory / "model.npz", directory / "s03.wav"
    assert main(["train", system, str(directory), "--out", str(model_path)]) == 0
    model = fastnmf.load(model_path)
    segments = model.transcribe(recording) if system == "words" else model.detect(recording)
    return SimpleNamespace(
        system=system,
        directory=directory,
        model=model_path,
        recording=recording,
        labels=labels,
        segments=segments,
    )


def assert_csv_matches(text, path, segments):
    rows = list(csv.DictReader(text.splitlines()))
    assert [(row["path"], row["label"]) for row in rows] == [(str(path), s.label) for s in segments]
    actual = [[float(row[name]) for name in ("start", "end", "score")] for row in rows]
    np.testing.assert_allclose(actual, [(s.start, s.end, s.score) for s in segments], atol=1e-3)


def set_standard_input(monkeypatch, read_chunk):
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=SimpleNamespace(read1=lambda _: read_chunk())))


def read_pcm(path):
    return io.BytesIO(soundfile.read(path, dtype="int16")[0].astype("<i2").tobytes())


def test_trained_model_segments_held_out_recording(run, trained):
    status, out, err = run("segment", trained.model, trained.recording)

    assert (status, err) == (0, "")
    assert [segment.label for segment in trained.segments] == trained.labels
    assert_csv_matches(out, trained.recording, trained.segments)


def test_invalid_recording_is_reported_and_others_are_printed(run, trained):
    Path("truncated.wav").write_bytes(trained.recording.read_bytes()[:-9999])

    status, out, err = run("segment", trained.model, "truncated.wav", trained.recording)

    assert status == 1
    assert "truncated.wav is truncated" in err
    assert_csv_matches(out, trained.recording, trained.segments)


def test_live_input_prints_segments_before_it_ends(run, trained, monkeypatch, capsys):
    pcm, early_output = read_pcm(trained.recording), []

    def read_chunk():
        if not (chunk := pcm.read(3201)):  # an odd size splits samples
            early_output.append(capsys.readouterr().out)
        return chunk

    set_standard_input(monkeypatch, read_chunk)
    status, out, _ = run("segment", trained.model, "-", "--raw-rate", RATE)

    assert status == 0
    assert early_output[0].count("\n") >= len(trained.segments)
    assert_csv_matches(early_output[0] + out, "stdin", trained.segments)


def test_interrupt_ends_live_input_and_keeps_its_segments(run, trained, monkeypatch):
    pcm = read_pcm(trained.recording)
    set_standard_input(monkeypatch, lambda: pcm.read(32_000) or signal.raise_signal(signal.SIGINT))

    assert run("segment", trained.model, "-", "--raw-rate", RATE, "--out", ".").status == 0
    assert_csv_matches(Path("stdin.segments.csv").read_text(), "stdin", trained.segments)


def test_live_input_with_header_is_rejected(run, trained, monkeypatch):
    set_standard_input(monkeypatch, io.BytesIO(trained.recording.read_bytes()).read)

    assert "must be raw PCM" in run("segment", trained.model, "-", "--raw-rate", RATE).err


def test_output_files_mirror_recording_directories(run, trained):
    for directory in ("audio/a", "audio/b"):
        os.makedirs(directory)
        shutil.copy(trained.recording, Path(directory, "take.1.wav"))

    assert run("segment", trained.model, "audio", "--format", "audacity", "--out", "output").status == 0
    assert (
        run("segment", trained.model, "audio/a", "--format", "TextGrid", "--plot", "--out", "output").status
        == 0
    )

    rows = [line.split("\t") for line in Path("output/b/take.1.segments.txt").read_text().splitlines()]
    assert [label for *_, label in rows] == trained.labels
    textgrid = Path("output/take.1.segments.TextGrid").read_text()
    assert f"\nxmax = {soundfile.info(trained.recording).duration:.6f}\n" in textgrid
    assert all(f'text = "{label}"' in textgrid for label in trained.labels)
    assert Path("output/take.1.segments.png").read_bytes().startswith(b"\x89PNG")


def test_recordings_with_same_output_name_are_rejected(run, trained):
    assert "would both be written" in run("segment", trained.model, "a.wav", "a.flac", "--out", "output").err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("a.wav --plot", "--plot needs --out"),
        ("a.wav b.wav --format textgrid", "needs --out DIR"),
        ("-", "needs --raw-rate"),
        ("- a.wav --raw-rate 8000", "the only RECORDING"),
    ],
)
def test_incompatible_options_are_rejected(run, options, message):
    status, _, err = run("segment", "model.npz", *options.split())

    assert status == 1
    assert message in err


def test_evaluate_scores_saved_model_on_test_split(run, trained):
    status, out, _ = run(
        "evaluate", trained.system, trained.directory, "--model", trained.model, "--out", "."
    )

    results = json.loads(Path("results.json").read_text(encoding="utf-8"))
    score = results["tables"][0]["rows"]["Model"][0]
    assert status == 0
    assert score == 0 if trained.system == "words" else score > 90
    assert list(results["speaker_scores"]["rows"]) == ["s03"]
    assert "s03" in out
