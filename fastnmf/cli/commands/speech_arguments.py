"""The arguments that the speech commands share."""

import argparse
from pathlib import Path

from ..arguments import add_encoding_option, add_raw_rate_option, add_seed_option


def add_corpus_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "system",
        choices=["vocalizations", "words", "events"],
        help="classes of clips, spoken words, or sound events in recordings",
    )
    add(
        "corpus",
        type=Path,
        metavar="CORPUS",
        help="a manifest, or a directory with a manifest.csv or a subdirectory for each label",
    )
    add("--recipe", choices=["tuned", "paper"], default="tuned", help="default: %(default)s")
    add_seed_option(parser)
    add_encoding_option(parser)
    add_raw_rate_option(parser)


def add_clip_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="a model from `fastnmf train`")
    parser.add_argument(
        "clips", type=Path, nargs="+", metavar="CLIP", help="a recording, or a directory of them"
    )
    add_raw_rate_option(parser)
