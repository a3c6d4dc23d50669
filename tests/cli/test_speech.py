import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile

import fastnmf
from fastnmf import speech
from fastnmf.cli import main


@pytest.fixture(scope="module", params=["vocalizations", "words"])
def system(request):
    return request.param


@pytest.fixture(scope="module")
def corpus(system, tmp_path_factory):
    """A directory with a subdirectory for each label, and clips.csv, a manifest of the same clips."""
    directory = tmp_path_factory.mktemp(system)
    clips, labels, speakers, _ = getattr(speech, f"synthetic_{system}")(n_speakers=2, n_takes=1)
    lines = ["path,label,speaker"]
    for index, (clip, label, speaker) in enumerate(zip(clips, labels, speakers, strict=True)):
        (directory / label).mkdir(exist_ok=True)
        soundfile.write(directory / label / f"{index:02}.wav", *clip)
        lines.append(f"{label}/{index:02}.wav,{label},{speaker}")
    (directory / "clips.csv").write_text("\n".join(lines))
    return directory


@pytest.fixture(scope="module")
def model(system, corpus, tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "new" / "model.npz"
    assert main(["train", system, str(corpus), "--recipe", "paper", "--out", str(path)]) == 0
    return path


def parse_csv(text):
    return list(csv.DictReader(text.splitlines()))


def test_predict_labels_directory(run, corpus, model):
    status, out, err = run("predict", model, corpus)
    assert (status, err) == (0, "")
    assert parse_csv(out) == [
        {"path": str(p), "label": p.parent.name} for p in sorted(corpus.glob("*/*.wav"))
    ]


def test_predict_reports_invalid_clips_and_labels_valid_ones(run, corpus, model):
    valid = min(corpus.glob("*/*.wav"))
    Path("empty.wav").touch()
    Path("text.wav").write_text("no audio")
    status, out, err = run("predict", model, "empty.wav", valid, "text.wav", "absent.wav")
    assert status == 1
    assert parse_csv(out) == [{"path": str(valid), "label": valid.parent.name}]
    expected = ["empty.wav", "text.wav", "absent.wav", "3 of 4 clips"]
    assert all(text in line for text, line in zip(expected, err.splitlines(), strict=True))


def test_predict_rejects_unknown_sound_on_request(run, system):
    clips, labels, *_ = getattr(speech, f"synthetic_{system}")(n_speakers=3, n_takes=1)
    estimator_class = speech.WordRecognizer if system == "words" else speech.VocalizationClassifier
    fastnmf.save(estimator_class("mfcc", sample_rate=8000, random_state=0).fit(clips, labels), "model.npz")
    time = np.arange(8000) / 16_000
    soundfile.write("chirp.wav", np.pad(0.5 * np.sin(2 * np.pi * 3000 * time**2), 2000), 16_000)
    soundfile.write("known.wav", *clips[0])

    out = run("predict", "model.npz", "known.wav", "chirp.wav", "--reject", 0.05).out

    assert [row["label"] for row in parse_csv(out)] == [labels[0], ""]


def test_headerless_audio_needs_its_rate(run, corpus, model):
    valid = min(corpus.glob("*/*.wav"))
    soundfile.read(valid, dtype="int16")[0].astype("<i2").tofile("=a.pcm")
    assert "--raw-rate" in run("predict", model, "=a.pcm").err
    out = run("predict", model, "=a.pcm", "--raw-rate", 16000).out
    assert parse_csv(out) == [{"path": "'=a.pcm", "label": valid.parent.name}]


def test_features_match_transform(run, corpus, model):
    clips = sorted(corpus.glob("*/*.wav"))[:2]
    expected = np.vstack(fastnmf.load(model).transform(clips))
    assert run("features", model, *clips, "--out", "f.csv").status == 0
    assert run("features", model, *clips, "--out", "f.npz").status == 0
    table = pd.read_csv("f.csv", dtype=object)
    with np.load("f.npz") as archive:
        np.testing.assert_array_equal(archive["features"], expected)
        np.testing.assert_array_equal(table[archive["names"]].map(expected.dtype.type), expected)
        assert list(table["path"]) == list(archive["paths"][archive["clip"]])
    assert list(table["path"].unique()) == list(map(str, clips))


def test_train_uses_directory_manifest_and_excludes_test_split(run, system, corpus):
    manifest = pd.read_csv(corpus / "clips.csv").query("speaker == 's01'")
    manifest["path"] = [corpus / path for path in manifest["path"]]
    held_out = manifest["label"].iloc[0]
    manifest.assign(split=np.where(manifest["label"] == held_out, "Test", "Train")).to_csv("manifest.csv")
    status, out, _ = run("train", system, ".", "--features", "mfcc", "--recipe", "paper", "--out", "model")
    assert status == 0
    assert f"Labels: {', '.join(f'{label!r} (1)' for label in sorted(manifest['label'][1:]))}\n" in out
    assert set(fastnmf.load("model").classes_) == set(manifest["label"]) - {held_out}


@pytest.mark.parametrize("command", ["train", "evaluate"])
def test_all_unreadable_clips_are_listed_before_any_work(run, command):
    Path("clips.csv").write_text("path,label\nabsent.wav,a\nempty.wav,b\n")
    Path("empty.wav").touch()
    status, _, err = run(command, "words", "clips.csv", "--out", "out")
    assert status == 1
    expected = ["absent.wav", "empty.wav", "2 of 2 clips"]
    assert all(text in line for text, line in zip(expected, err.splitlines(), strict=True))
    assert not Path("out").exists()


def test_no_output_overwrites_an_input(run, system, corpus, model):
    shutil.copy(model, "model.npz")
    clip = min(corpus.glob("*/*.wav"))
    for command in (
        ["train", system, corpus / "clips.csv", "--out", corpus / "clips.csv"],
        ["train", system, corpus, "--out", clip],
        ["features", "model.npz", clip, "--out", Path("model.npz").absolute()],
    ):
        status, _, err = run(*command)
        assert status == 1
        assert "is an input" in err


def test_predict_rejects_factorization_model(run):
    fastnmf.save(fastnmf.NMF(1).fit([[1.0, 2.0]]), "nmf.npz")
    status, _, err = run("predict", "nmf.npz", "a.wav")
    assert status == 1
    assert "nmf.npz contains a model of type NMF" in err


def test_info_lists_classifier_labels(run, corpus, model):
    labels = sorted(path.name for path in corpus.iterdir() if path.is_dir())
    assert f"    classes_: {', '.join(labels)}\n" in run("info", model).out


def test_evaluate_prints_and_writes_the_same_values(run, system, corpus):
    status, out, _ = run("evaluate", system, corpus / "clips.csv", "--recipe", "paper", "--out", "report")
    assert status == 0
    tables = json.loads(Path("report/results.json").read_text(encoding="utf-8"))["tables"]
    html_report = Path("report/report.html").read_text(encoding="utf-8")
    values = {
        f"{x:.2f}" for table in tables for row in table["rows"].values() for x in row if isinstance(x, float)
    }
    assert values
    assert all(f"\n  {speaker} " in out for speaker in ("s01", "s02"))
    assert all(value in out and f"<td>{value}</td>" in html_report for value in values)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train vocalizations strings.csv", "need a column 'label'"),
        ("train events clips.csv --recipe paper", "--recipe paper is for"),
        ("train words test.csv", "Every clip is in the test split"),
        ("evaluate words clips.csv --protocol split", "--protocol is for vocalizations"),
        ("evaluate words clips.csv --model model.npz", "--model is for events"),
    ],
)
def test_incompatible_options_are_rejected(run, command, message):
    Path("clips.csv").write_text("path,label\na.wav,x\n")
    Path("test.csv").write_text("path,label,split\na.wav,x,test\n")
    Path("strings.csv").write_text("path,transcript\na.wav,x y\n")

    status, _, err = run(*command.split(), "--out", "output")

    assert status == 1
    assert message in err
