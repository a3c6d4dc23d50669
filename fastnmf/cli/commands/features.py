"""`fastnmf features`."""

from argparse import Namespace
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..arguments import Subparsers, add_command
from ..outputs import check_outputs
from .speech_arguments import add_clip_arguments


def add_parser(subparsers: Subparsers) -> None:
    parser = add_command(
        subparsers,
        "features",
        "write a saved model's features of recordings",
        "A vocalization model gives one row for each clip, and a word model one for each frame.",
        example="sounds.npz new/ --out features.csv",
        handler=run_command,
        extras=["speech"],
    )
    add_clip_arguments(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="a .csv or .npz file")


def run_command(arguments: Namespace) -> None:
    from ...io.output import atomic_write, write_csv
    from .clips import apply_to_clips, find_clips, load_speech_model, require_readable

    output_path: Path = arguments.out
    clips = find_clips(arguments)
    check_outputs([output_path], inputs=[arguments.model, *(clip.path for clip in clips)])
    if output_path.suffix.lower() not in (".csv", ".npz"):
        raise ValueError(f"{output_path} must be named .csv or .npz.")
    model = load_speech_model(arguments.model, "transform")
    require_readable(clips)

    def extract_features() -> Iterator[tuple[str, np.ndarray]]:
        completed_count = 0
        for clip, features in apply_to_clips(model.transform, clips, "Extracting"):
            completed_count += 1
            yield str(clip), features
        if completed_count < len(clips):
            raise ValueError(
                f"{len(clips) - completed_count} of {len(clips)} clips have no features. Nothing was written."
            )

    names = list(model.get_feature_names_out())
    output_path.parent.mkdir(parents=True, exist_ok=True)
    if output_path.suffix.lower() == ".npz":
        _write_npz(output_path, names, extract_features())
    else:
        with atomic_write(output_path, text=True) as file:
            write_csv(file, _make_csv_rows(names, extract_features()))
    print(f"Wrote {len(names)} features of {len(clips)} clips to {output_path}.")


def _make_csv_rows(names: list[str], extracted: Iterable[tuple[str, np.ndarray]]) -> Iterator[list[Any]]:
    for index, (path, features) in enumerate(extracted):
        has_frames = features.ndim == 2
        if index == 0:
            yield ["path", "frame", *names] if has_frames else ["path", *names]
        if has_frames:
            yield from ([path, frame, *row] for frame, row in enumerate(features))
        else:
            yield [path, *features]


def _write_npz(output_path: Path, names: list[str], extracted: Iterable[tuple[str, np.ndarray]]) -> None:
    from ...io.output import atomic_write

    paths, features = zip(*extracted, strict=True)
    row_counts = [len(np.atleast_2d(rows)) for rows in features]
    clip = np.repeat(np.arange(len(paths)), row_counts)
    with atomic_write(output_path) as file:
        np.savez(file, features=np.vstack(features), names=names, paths=paths, clip=clip)
