"""`fastnmf train`."""

from argparse import Namespace
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ... import speech
from ..._progress import show_progress_bar
from ..arguments import Subparsers, add_command
from .speech_arguments import add_corpus_arguments

if TYPE_CHECKING:
    from ...evaluation import Corpus


def add_parser(subparsers: Subparsers) -> None:
    parser = add_command(
        subparsers,
        "train",
        "fit a speech model to a corpus and save it",
        "Clips that a manifest puts in the test split are left out.",
        example="words recordings/ --out digits.npz",
        handler=run_command,
        extras=["speech"],
    )
    add_corpus_arguments(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="MODEL", help="the model file to write")
    parser.add_argument(
        "--features", choices=["nmf+mfcc", "nmf", "mfcc"], default="nmf+mfcc", help="default: %(default)s"
    )
    parser.add_argument("--include-test", action="store_true", help="train on the test split too")


def run_command(arguments: Namespace) -> None:
    from .clips import open_corpus, require_readable

    corpus = open_corpus(arguments, [arguments.out])
    is_train = [arguments.include_test or split != "test" for split in corpus.splits or [""] * len(corpus)]
    if not any(is_train):
        raise ValueError("Every clip is in the test split. --include-test would train on them.")
    if not all(is_train):
        print(f"Leaving out the {is_train.count(False)} test clips. --include-test would use them.")
    training_corpus = corpus.subset(index for index, is_selected in enumerate(is_train) if is_selected)
    _print_labels(training_corpus)
    require_readable(training_corpus.clips)

    from ...model_file import save  # only now, so that an invalid corpus is reported at once

    model, X, y = _prepare_training(arguments, corpus, training_corpus, is_train)
    with show_progress_bar("Training") as progress:
        model.fit(X, y, progress=progress)
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    save(model, arguments.out)
    clip_count = len(training_corpus) - getattr(model, "n_short_clips_", 0)
    print(f"Trained on {clip_count} clips with {len(model.classes_)} labels. Wrote {arguments.out}.")


def _print_labels(corpus: Corpus) -> None:
    counts = Counter(" ".join(corpus.labels).split() if corpus.is_transcribed else corpus.labels)
    print(
        f"Labels: {', '.join(f'{label!r} ({count})' for label, count in sorted(counts.items()))}", flush=True
    )


def _prepare_training(
    arguments: Namespace, corpus: Corpus, training_corpus: Corpus, is_train: list[bool]
) -> tuple[Any, Any, Any]:
    """Return the unfitted model, and X and y for its `fit`."""
    from ...evaluation.annotations import make_event_examples

    options = {"features": arguments.features, "random_state": arguments.seed}
    if arguments.system == "events":  # it needs the test rows too, so that they do not become background
        return speech.EventDetector(**options), *make_event_examples(corpus, is_train)
    estimator_class = speech.WordRecognizer if arguments.system == "words" else speech.VocalizationClassifier
    labels = training_corpus.labels
    y = [label.split() for label in labels] if corpus.is_transcribed else labels
    return estimator_class(recipe=arguments.recipe, **options), training_corpus.clips, y
