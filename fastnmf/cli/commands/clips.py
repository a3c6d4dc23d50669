"""The steps that the speech commands share: from arguments to checked clips and models."""

from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ..._audio.clips import MAX_CLIP_SECONDS, AudioFile, Clip, find_unreadable_clips
from ..._progress import report_progress, show_progress_bar
from ...evaluation.corpus import Corpus
from ...evaluation.corpus_reader import read_corpus
from ...evaluation.directories import create_audio_file, find_manifest, find_recordings
from ..console import format_error, print_diagnostic
from ..outputs import check_outputs

_BATCH_CLIPS = 64
_TRAINED_SYSTEMS = {  # whose models have each method
    "predict": "vocalizations|words",
    "transform": "vocalizations|words",
    "open_stream": "events|words",
    "detect": "events",
    "transcribe": "words",
}


def open_corpus(arguments: Namespace, outputs: Sequence[Path], *other_inputs: Path) -> Corpus:
    """Read the corpus's list of clips, and check that none of ``outputs`` is an input."""
    corpus = read_corpus(arguments.corpus, raw_rate=arguments.raw_rate, encoding=arguments.encoding)
    if corpus.is_transcribed and arguments.system != "words":
        raise ValueError(f"{arguments.corpus} has transcripts, but {arguments.system} need a column 'label'.")
    if (arguments.system == "events" or corpus.is_transcribed) and arguments.recipe != "tuned":
        raise ValueError(f"--recipe {arguments.recipe} is for vocalizations and isolated words only.")
    check_outputs(
        outputs,
        inputs=[
            *other_inputs,
            find_manifest(arguments.corpus) or arguments.corpus,
            *(c.path for c in corpus.clips if isinstance(c, AudioFile)),
        ],
    )
    return corpus


def find_clips(arguments: Namespace) -> list[AudioFile]:
    paths = []
    for path in arguments.clips:
        recordings = list(find_recordings(path)) if path.is_dir() else [path]
        if not recordings:
            raise ValueError(f"{path} contains no audio files.")
        paths += recordings
    return [create_audio_file(path, raw_rate=arguments.raw_rate) for path in paths]


def report_unreadable(clips: Sequence[Clip], *, max_seconds: float | None = MAX_CLIP_SECONDS) -> set[int]:
    """Print the error of each unreadable clip, and return their indices."""
    with show_progress_bar("Checking clips") as progress:
        errors = find_unreadable_clips(report_progress(clips, progress), max_seconds=max_seconds)
    for error in errors.values():
        print_diagnostic(format_error(error))
    return set(errors)


def require_readable(clips: Sequence[Clip], *, max_seconds: float | None = MAX_CLIP_SECONDS) -> None:
    if unreadable := report_unreadable(clips, max_seconds=max_seconds):
        raise ValueError(f"{len(unreadable)} of {len(clips)} clips cannot be read, so nothing was done.")


def load_speech_model(path: Path, method_name: str) -> Any:
    """Load a model of clips, and check that it has the method that the command calls."""
    from ...model_file import load
    from ...speech.estimator import ClipEstimator

    model = load(path)
    if not (isinstance(model, ClipEstimator) and hasattr(model, method_name)):
        raise ValueError(
            f"{path} contains a model of type {type(model).__name__}. This command needs one from "
            f"`fastnmf train {_TRAINED_SYSTEMS[method_name]}`."
        )
    return model


def apply_to_clips(
    method: Callable[[list[AudioFile]], Any], clips: list[AudioFile], description: str
) -> Iterator[tuple[AudioFile, Any]]:
    """Yield each clip with its result. A clip that the model rejects is reported and skipped."""

    def apply_to_batch(batch: list[AudioFile]) -> Iterator[tuple[AudioFile, Any]]:
        try:
            results = method(batch)
        except ValueError as error:
            if len(batch) == 1:
                print_diagnostic(format_error(error))
            else:
                for clip in batch:
                    yield from apply_to_batch([clip])
        else:
            yield from zip(batch, results, strict=True)

    with show_progress_bar(description) as progress:
        for start in report_progress(range(0, len(clips), _BATCH_CLIPS), progress):
            yield from apply_to_batch(clips[start : start + _BATCH_CLIPS])
