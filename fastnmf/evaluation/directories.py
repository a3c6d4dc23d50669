"""Find recordings in a directory, and read a corpus that has one subdirectory for each label."""

import os
import unicodedata
import warnings
from collections.abc import Iterator
from pathlib import Path

from .._audio.clips import AudioFile
from .._audio.decoding import AUDIO_SUFFIXES, HEADERLESS_SUFFIXES
from .corpus import Corpus, normalize_split_name

_MANIFEST_NAMES = ("manifest.csv", "manifest.tsv")


def read_directory(directory: Path, raw_rate: int | None) -> Corpus:
    """Return the corpus in `directory`/LABEL, or in `directory`/SPLIT/LABEL."""
    ancestors = {os.path.realpath(directory)}
    recordings = {
        entry: paths
        for entry in _list_visible_entries(directory)
        if entry.is_dir() and (paths := list(find_recordings(entry, set(ancestors))))
    }
    if not recordings:
        raise ValueError(
            f"{directory} has no subdirectory with audio. Give each label a subdirectory, or add a manifest."
        )
    if unlabelled := [
        path for path in _list_visible_entries(directory) if _is_audio(path) and path.is_file()
    ]:
        message = (
            f"Left out {len(unlabelled)} clips that are in no label's subdirectory, such as {unlabelled[0]}."
        )
        warnings.warn(message, stacklevel=3)
    paths = [path for group in recordings.values() for path in group]
    parts = [path.relative_to(directory).parts for path in paths]
    splits = [split for names in parts if len(names) > 2 and (split := normalize_split_name(names[0]))]
    has_splits = len(splits) == len(paths)
    return Corpus(
        [create_audio_file(path, raw_rate=raw_rate) for path in paths],
        [unicodedata.normalize("NFC", names[1 if has_splits else 0]) for names in parts],
        splits=splits if has_splits else None,
    )


def find_manifest(path: Path) -> Path | None:
    """Return `path` unless it is a directory, and otherwise the directory's manifest if it has one."""
    if not path.is_dir():
        return path
    manifests = [entry for entry in _list_visible_entries(path) if entry.name.lower() in _MANIFEST_NAMES]
    if len(manifests) > 1:
        raise ValueError(f"{path} has both {manifests[0].name} and {manifests[1].name}. Pass one of them.")
    return manifests[0] if manifests else None


def find_recordings(directory: Path, visited: set[str] | None = None) -> Iterator[Path]:
    """Yield the audio files at any depth. Links are followed, except to the real paths in `visited`."""
    visited = set() if visited is None else visited
    visited.add(os.path.realpath(directory))
    for path in _list_visible_entries(directory):
        if not path.is_dir():
            if _is_audio(path):
                yield path
        elif os.path.realpath(path) not in visited:
            yield from find_recordings(path, visited)


def create_audio_file(
    path: Path, *, raw_rate: int | None, start: float | None = None, end: float | None = None
) -> AudioFile:
    """Return a clip of `path`. `raw_rate` is not applied to a format that has a header."""
    has_header = path.suffix.lower() in AUDIO_SUFFIXES
    return AudioFile(path, start=start, end=end, raw_rate=None if has_header else raw_rate)


def _list_visible_entries(directory: Path) -> list[Path]:
    """Return the entries sorted by name, without hidden ones and the metadata of a macOS archive."""
    return sorted(path for path in directory.iterdir() if not path.name.startswith((".", "__MACOSX")))


def _is_audio(path: Path) -> bool:
    return path.suffix.lower() in AUDIO_SUFFIXES + HEADERLESS_SUFFIXES
