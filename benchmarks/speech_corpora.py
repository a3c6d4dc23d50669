"""Corpora on disk, for the benchmarks that go from files to predictions."""

import os
from dataclasses import replace
from pathlib import Path

import pytest
import soundfile

from fastnmf.evaluation import Corpus, read_corpus


def written_corpus(synthetic, folder):
    """Write a synthetic corpus as WAV files, and return it with their paths."""
    paths = [folder / f"{index}.wav" for index in range(len(synthetic.clips))]
    for path, clip in zip(paths, synthetic.clips, strict=True):
        soundfile.write(path, *clip)
    return replace(Corpus(*synthetic), clips=paths)


def real_corpus(name):
    """Read a corpus in FASTNMF_DATA, or skip the benchmark."""
    if not os.environ.get("FASTNMF_DATA"):
        pytest.skip("FASTNMF_DATA is not set")
    return read_corpus(Path(os.environ["FASTNMF_DATA"], name, "manifest.csv"))
