"""`fastnmf evaluate`."""

from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ... import evaluation
from ..._progress import show_progress_bar
from ..arguments import Subparsers, add_command
from .speech_arguments import add_corpus_arguments


def add_parser(subparsers: Subparsers) -> None:
    parser = add_command(
        subparsers,
        "evaluate",
        "train and test a speech system on a corpus",
        "Prints tables and each speaker's score, and writes results.json and a self-contained report.html. "
        "For words, a manifest with transcripts gives the word error rate.",
        example="vocalizations clips.csv --out report",
        handler=run_command,
        extras=["speech", "plot"],
    )
    add_corpus_arguments(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the output directory")
    parser.add_argument(
        "--protocol",
        choices=["split", "cross-validation"],
        help="for vocalizations (default: split where the corpus has splits or is large)",
    )
    parser.add_argument(
        "--model", type=Path, help="for events or transcripts: score this model, and train none"
    )


def run_command(arguments: Namespace) -> None:
    from ...evaluation.reporting.report import REPORT_FILES, write_report
    from ...evaluation.reporting.text import format_results
    from .clips import open_corpus, require_readable

    if arguments.protocol and arguments.system != "vocalizations":
        raise ValueError(f"--protocol is for vocalizations, not {arguments.system}.")
    outputs = [arguments.out / name for name in REPORT_FILES]
    corpus = open_corpus(arguments, outputs, *filter(None, [arguments.model]))
    run_experiment, options = _select_experiment(arguments, corpus.is_transcribed)
    require_readable(corpus.clips)
    with show_progress_bar("Evaluating") as progress:
        results = run_experiment(corpus, random_state=arguments.seed, progress=progress, **options)
    write_report(results, arguments.out)
    print(f"{format_results(results)}\n\nWrote {outputs[0]} and {outputs[1]}.")


def _select_experiment(
    arguments: Namespace, is_transcribed: bool
) -> tuple[Callable[..., Any], dict[str, Any]]:
    from .clips import load_speech_model

    if arguments.system == "events":
        model = arguments.model and load_speech_model(arguments.model, "detect")
        return evaluation.evaluate_events, {"model": model}
    if is_transcribed:
        model = arguments.model and load_speech_model(arguments.model, "transcribe")
        return evaluation.evaluate_strings, {"model": model}
    if arguments.model:
        raise ValueError("--model is for events, and for words with a manifest of transcripts.")
    if arguments.system == "words":
        return evaluation.evaluate_words, {"recipe": arguments.recipe}
    return evaluation.evaluate_vocalizations, {
        "recipe": arguments.recipe,
        "protocol": arguments.protocol or "auto",
    }
