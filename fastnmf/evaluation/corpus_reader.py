"""Read a corpus from a manifest or a directory."""

import os
from pathlib import Path

from .corpus import Corpus
from .directories import find_manifest, read_directory
from .manifest import read_manifest


def read_corpus(
    path: str | os.PathLike[str], *, raw_rate: int | None = None, encoding: str | None = None
) -> Corpus:
    """Read a corpus's list of clips. The audio itself is not opened.

    Parameters
    ----------
    path : str or path-like
        A CSV or TSV manifest with the columns ``path`` and either ``label`` or ``transcript``, and optionally
        ``speaker``, ``sex``, ``split``, ``start`` and ``end``. Or a directory that has a ``manifest.csv``,
        or else one subdirectory for each label.
    raw_rate : int, optional
        The sample rate of the headerless files among the clips.
    encoding : str, optional
        The manifest's text encoding, by default UTF-8.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     _ = pathlib.Path(directory, "manifest.csv").write_text("path,label\\na.wav,007\\nb.wav,NA\\n")
    ...     read_corpus(directory).labels
    ['007', 'NA']
    """
    manifest_path = find_manifest(Path(path))
    if manifest_path is None:
        return read_directory(Path(path), raw_rate)
    return read_manifest(manifest_path, raw_rate, encoding)
