"""`fastnmf predict`."""

import sys
from argparse import Namespace

from ..arguments import Subparsers, add_command
from .speech_arguments import add_clip_arguments


def add_parser(subparsers: Subparsers) -> None:
    parser = add_command(
        subparsers,
        "predict",
        "label recordings with a saved model",
        "Prints CSV with the columns path and label. Unreadable clips are listed, and the others labelled.",
        example="digits.npz new/ extra.wav > labels.csv",
        handler=run_command,
        extras=["speech"],
    )
    add_clip_arguments(parser)
    parser.add_argument(
        "--reject",
        type=float,
        metavar="RATE",
        help="give unknown sounds an empty label, at this false rejection rate, such as 0.05",
    )


def run_command(arguments: Namespace) -> None:
    from ...io.output import write_csv
    from ...speech.calibration import check_false_rejection_rate
    from .clips import apply_to_clips, find_clips, load_speech_model, report_unreadable

    clips = find_clips(arguments)
    model = load_speech_model(arguments.model, "predict")
    if arguments.reject is not None:
        check_false_rejection_rate(arguments.reject)
        if getattr(model, "calibration_", None) is None:
            raise ValueError(f"{arguments.model} has no calibration for --reject. Train it again.")
        model.set_params(false_rejection_rate=arguments.reject, unknown_label="")
    unreadable = report_unreadable(clips)
    readable = [clip for index, clip in enumerate(clips) if index not in unreadable]
    rows = [(str(clip), label) for clip, label in apply_to_clips(model.predict, readable, "Labelling")]
    write_csv(sys.stdout, [("path", "label"), *rows])
    if len(rows) < len(clips):
        raise ValueError(f"{len(clips) - len(rows)} of {len(clips)} clips could not be labelled.")
