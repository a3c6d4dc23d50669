"""The work of `fastnmf segment`: stream recordings through a model, and print or save the segments."""

import os
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import IO, Any

from ..._audio.clips import AudioFile, open_signal_blocks
from ..._progress import show_progress_bar
from ...evaluation.reporting.segment_files import (
    CSV_HEADER,
    make_csv_rows,
    write_audacity_labels,
    write_textgrid,
)
from ...io.output import atomic_outputs, atomic_write, write_csv
from ...speech import Segment
from ..console import format_error, print_diagnostic
from ..outputs import check_outputs
from .clips import require_readable
from .live_input import is_standard_input, open_standard_input

_STANDARD_INPUT_NAME = "stdin"


def print_segments(model: Any, recordings: Sequence[AudioFile], format_name: str) -> None:
    """Print live segments as they become final, and a file's once all of it has been decoded."""
    _write_header(sys.stdout, format_name)
    if is_standard_input(recordings[0]) and format_name != "textgrid":  # its header needs the duration
        _stream_recording(
            model, recordings[0], partial(_write_segments, sys.stdout, format_name, recordings[0])
        )
        return
    failure_count = 0
    for recording in recordings:
        segments: list[Segment] = []
        try:
            duration = _stream_recording(model, recording, segments.extend)
        except (OSError, ValueError) as error:
            print_diagnostic(format_error(error))
            failure_count += 1
        else:
            _write_segments(sys.stdout, format_name, recording, segments, duration)
    if failure_count:
        raise ValueError(f"{failure_count} of {len(recordings)} recordings could not be segmented.")


def save_segments(model: Any, recordings: Sequence[AudioFile], arguments: Namespace, suffix: str) -> None:
    """Write the files of all recordings into `arguments.out`, or none."""
    paths = _make_output_paths(recordings, arguments.out, suffix)
    plot_paths = [path.with_suffix(".png") for path in paths if arguments.plot]
    check_outputs(paths + plot_paths, inputs=[arguments.model, *(recording.path for recording in recordings)])
    if len(recordings) > 1:
        require_readable(recordings, max_seconds=None)
    segment_count = 0
    with atomic_outputs():
        for recording, path in zip(recordings, paths, strict=True):
            segments: list[Segment] = []
            plot = _create_plot() if arguments.plot else None
            duration = _stream_recording(model, recording, segments.extend, plot)
            path.parent.mkdir(parents=True, exist_ok=True)
            with atomic_write(path, text=True) as file:
                _write_header(file, arguments.format)
                _write_segments(file, arguments.format, recording, segments, duration)
            if plot:
                plot.save(path.with_suffix(".png"), segments, title=_format_recording_name(recording))
            segment_count += len(segments)
    print(f"Wrote {segment_count} segments to {paths[0] if len(paths) == 1 else arguments.out}.")


def _create_plot() -> Any:
    from ...evaluation.reporting.segment_plot import SegmentPlot  # it needs the plot extra

    return SegmentPlot()


def _stream_recording(
    model: Any, recording: AudioFile, consume_segments: Callable[[list[Segment]], object], plot: Any = None
) -> float:
    """Pass each batch of final segments to `consume_segments`, and return the duration in seconds."""
    with ExitStack() as stack:
        is_live = is_standard_input(recording)
        source = stack.enter_context(
            open_standard_input(recording.raw_rate) if is_live else open_signal_blocks(recording)
        )
        progress = (
            stack.enter_context(show_progress_bar(Path(recording.path).name)) if source.sample_count else None
        )
        stream, sample_count = model.open_stream(source.sample_rate), 0
        for block in source.blocks:
            consume_segments(stream.feed(block))
            sample_count += len(block)
            if plot:
                plot.feed(block, source.sample_rate)
            if progress and source.sample_count:
                progress(sample_count, source.sample_count)
        consume_segments(stream.finish())
    return sample_count / source.sample_rate


def _write_header(file: IO[str], format_name: str) -> None:
    if format_name == "csv":
        write_csv(file, [CSV_HEADER])
        file.flush()


def _write_segments(
    file: IO[str], format_name: str, recording: AudioFile, segments: list[Segment], duration: float = 0.0
) -> None:
    match format_name:
        case "csv":
            write_csv(file, make_csv_rows(_format_recording_name(recording), segments))
        case "audacity":
            write_audacity_labels(file, segments)
        case "textgrid":
            write_textgrid(file, segments, duration, tier_name="segments")
    file.flush()


def _format_recording_name(recording: AudioFile) -> str:
    return _STANDARD_INPUT_NAME if is_standard_input(recording) else str(recording)


def _make_output_paths(recordings: Sequence[AudioFile], directory: Path, suffix: str) -> list[Path]:
    """Mirror the recordings' paths in `directory`. ".segments" protects existing annotations."""
    paths = [
        Path(_STANDARD_INPUT_NAME if is_standard_input(r) else os.path.abspath(r.path)) for r in recordings
    ]
    root = os.path.commonpath([path.parent for path in paths]) or "."
    outputs: dict[str, tuple[Path, Path]] = {}
    for path in paths:
        output = directory / path.relative_to(root).with_name(f"{path.stem}.segments{suffix}")
        if (key := str(output).casefold()) in outputs:
            raise ValueError(f"{outputs[key][0]} and {path} would both be written to {output}.")
        outputs[key] = path, output
    return [output for _, output in outputs.values()]
