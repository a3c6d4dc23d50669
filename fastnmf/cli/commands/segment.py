"""`fastnmf segment`."""

from argparse import Namespace
from pathlib import Path

from ..arguments import Subparsers, add_command, add_raw_rate_option
from ..console import require_extras

_SUFFIXES = {"csv": ".csv", "audacity": ".txt", "textgrid": ".TextGrid"}


def add_parser(subparsers: Subparsers) -> None:
    parser = add_command(
        subparsers,
        "segment",
        "find events or words in long or live audio",
        "Prints CSV with the columns path, start, end, label and score. Times are in seconds.",
        example="events.npz meeting.flac --format textgrid --plot --out labels",
        handler=run_command,
        extras=["speech"],
    )
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="a model from `fastnmf train events` or `train words`")
    add(
        "clips",
        type=Path,
        nargs="+",
        metavar="RECORDING",
        help="a recording, a directory of them, or - for mono 16-bit PCM at --raw-rate on standard input",
    )
    add("--format", choices=_SUFFIXES, type=str.lower, default="csv", help="default: %(default)s")
    add(
        "--out", type=Path, metavar="DIR", help="write NAME.segments.csv, .txt or .TextGrid in this directory"
    )
    add("--plot", action="store_true", help="also draw NAME.segments.png, over a spectrogram")
    add_raw_rate_option(parser)


def run_command(arguments: Namespace) -> None:
    from .clips import find_clips, load_speech_model
    from .live_input import is_standard_input
    from .segmentation import print_segments, save_segments

    recordings = find_clips(arguments)
    if arguments.out is None and arguments.plot:
        raise ValueError("--plot needs --out DIR.")
    if arguments.out is None and arguments.format != "csv" and len(recordings) > 1:
        raise ValueError(f"--format {arguments.format} needs --out DIR for more than one recording.")
    if any(map(is_standard_input, recordings)) and (len(recordings) > 1 or arguments.raw_rate is None):
        raise ValueError("Standard input (-) must be the only RECORDING, and needs --raw-rate HZ.")
    if arguments.plot:
        require_extras("plot")
    model = load_speech_model(arguments.model, "open_stream")
    if arguments.out is None:
        print_segments(model, recordings, arguments.format)
    else:
        save_segments(model, recordings, arguments, _SUFFIXES[arguments.format])
