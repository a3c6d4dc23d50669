"""Segments drawn over a spectrogram of a recording of any length."""

import math
import os
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from ..._audio.clips import MAX_DEFAULT_RATE, Signal
from ..._audio.spectral import Frames, apply_power_floor
from ..._audio.streaming import FrameExtractor, FrameSpec
from ..._plotting import apply_style, format_label, save_figure, select_ticks

if TYPE_CHECKING:
    from ...speech import Segment

_BAND_COUNT = 64
_MAX_COLUMN_COUNT = 16_384  # about twice the figure's pixels over all rows
_ROW_SECONDS = 20
_MAX_ROW_COUNT = 6
_MAX_TEXTS_PER_ROW = 40  # more would overlap, and the legend identifies them
_MAX_LEGEND_ENTRIES = 20
_RANGE_DB = 70
_PALETTE = [*colormaps["tab20"](range(0, 20, 2)), *colormaps["tab20"](range(1, 20, 2))]


class SpectrogramOverview:
    """Accumulate a mel spectrogram in constant memory, by halving its time resolution whenever it is full."""

    def __init__(self, sample_rate: int) -> None:
        self.spec = FrameSpec(min(sample_rate, MAX_DEFAULT_RATE), frame_seconds=0.025, n_bands=_BAND_COUNT)
        self._extractor = FrameExtractor(self.spec, sample_rate)
        self._maxima = np.zeros((_MAX_COLUMN_COUNT, _BAND_COUNT), np.float32)
        self._frames_per_column, self._frame_count = 1, 0

    def feed(self, block: Signal) -> None:
        self._add_frames(self._extractor.process(block))

    def finish(self) -> tuple[Frames, float]:
        """Return the maximum powers, of shape (n_columns, n_bands), and the seconds for each column."""
        self._add_frames(self._extractor.flush())
        column_count = math.ceil(self._frame_count / self._frames_per_column)
        return self._maxima[:column_count], self._frames_per_column * self.spec.hop_seconds

    def _add_frames(self, powers: Frames) -> None:
        while self._frame_count + len(powers) > _MAX_COLUMN_COUNT * self._frames_per_column:
            merged = np.maximum(self._maxima[::2], self._maxima[1::2])
            self._maxima = np.concatenate([merged, np.zeros_like(merged)])
            self._frames_per_column *= 2
        columns = (self._frame_count + np.arange(len(powers))) // self._frames_per_column
        np.maximum.at(self._maxima, columns, powers)
        self._frame_count += len(powers)


class SegmentPlot:
    """The figure of one recording, whose blocks are fed before its segments are known."""

    def __init__(self) -> None:
        self._overview: SpectrogramOverview | None = None

    def feed(self, block: Signal, sample_rate: int) -> None:
        self._overview = self._overview or SpectrogramOverview(sample_rate)
        self._overview.feed(block)

    def save(self, path: str | os.PathLike[str], segments: Sequence[Segment], *, title: str) -> None:
        assert self._overview is not None, "a recording has at least one block"
        save_figure(plot_segments(self._overview, segments, title), path)


@apply_style()
def plot_segments(overview: SpectrogramOverview, segments: Sequence[Segment], title: str) -> Figure:
    """Finish `overview`, and plot it in up to six rows with a coloured bar for each segment."""
    powers, column_seconds = overview.finish()
    decibels = 10 * np.log10(apply_power_floor(powers, range_db=_RANGE_DB))
    row_count = min(math.ceil(len(powers) * column_seconds / _ROW_SECONDS), _MAX_ROW_COUNT)
    row_length = math.ceil(len(powers) / row_count)
    labels = [label for label, _ in Counter(str(segment.label) for segment in segments).most_common()]
    colours = {label: _PALETTE[index % len(_PALETTE)] for index, label in enumerate(labels)}
    bands = select_ticks(_BAND_COUNT)

    figure = Figure(figsize=(13, 0.9 + 1.9 * row_count))
    for row, axes in enumerate(figure.subplots(row_count, squeeze=False).flat):
        image = decibels[row * row_length :][:row_length].T
        start, end = row * row_length * column_seconds, (row + 1) * row_length * column_seconds
        extent = (start, start + image.shape[1] * column_seconds, -0.5, _BAND_COUNT - 0.5)
        limits = {"vmin": decibels.min(), "vmax": decibels.min() + _RANGE_DB}
        axes.imshow(image, extent=extent, origin="lower", aspect="auto", cmap="gray_r", **limits)
        visible = [segment for segment in segments if segment.start < end and segment.end > start]
        spans = [(segment.start, segment.end - segment.start) for segment in visible]
        span_colours = [colours[str(segment.label)] for segment in visible]
        axes.broken_barh(spans, (-0.5, _BAND_COUNT), facecolors=span_colours, alpha=0.18)
        axes.broken_barh(spans, (_BAND_COUNT, 3), facecolors=span_colours)
        for segment in visible if len(visible) <= _MAX_TEXTS_PER_ROW else ():
            centre = (max(segment.start, start) + min(segment.end, end)) / 2
            axes.text(centre, _BAND_COUNT + 4, format_label(str(segment.label), 16), ha="center", va="bottom")
        axes.set_yticks(bands, [f"{overview.spec.frequencies[band] / 1000:.1f}" for band in bands])
        axes.set(xlim=(start, end), ylim=(-0.5, _BAND_COUNT + 12), ylabel="kHz")
    axes.set_xlabel("Seconds")
    figure.suptitle(format_label(title, 120))
    if labels := labels[:_MAX_LEGEND_ENTRIES]:
        handles = [Patch(color=colours[label], label="label") for label in labels]
        legend = figure.legend(handles=handles, loc="outside lower center", ncols=10, frameon=False)
        # Set afterwards, because a legend hides names that start with an underscore.
        for text, label in zip(legend.get_texts(), labels, strict=True):
            text.set_text(format_label(label, 16))
    return figure
