"""The figure style, rendering, and figures of factorizations."""

import base64
import math
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from io import BytesIO
from typing import Literal

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure, FigureBase
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from .io.output import atomic_write

_MAX_COMPONENTS = 24
_MAX_BARS = 30
_TOP_FEATURE_COUNT = 8
_GRID_COLUMNS = 4
_MAX_POINTS = 4000
_FIGURE_WIDTH = 11  # inches
_PANEL_HEIGHT = 1.75
_CHARACTER_WIDTH = 0.088
_MAX_LABEL_LENGTH = 18  # fits an Ensembl identifier
_STYLE = {
    "text.parse_math": False,  # a name may contain dollar signs
    "text.usetex": False,
    "svg.fonttype": "none",  # the browser draws the text, in any script
    "svg.hashsalt": "fastnmf",
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.constrained_layout.use": True,
    "figure.constrained_layout.h_pad": 0.08,
    "figure.constrained_layout.w_pad": 0.08,
}


@contextmanager
def apply_style() -> Iterator[None]:
    """Apply the project's matplotlib settings. Also usable as a decorator."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def render_figure(figure: Figure, image_format: str) -> bytes:
    """Render ``figure`` as "png" or "svg". The bytes are reproducible."""
    buffer = BytesIO()
    with apply_style():
        metadata = {"Date": None, "Creator": None, "Type": None} if image_format == "svg" else None
        figure.savefig(buffer, format=image_format, dpi=110, metadata=metadata)
    return buffer.getvalue()


def encode_data_url(figure: Figure) -> str:
    """Return ``figure`` as the source of an HTML image."""
    return f"data:image/svg+xml;base64,{base64.b64encode(render_figure(figure, 'svg')).decode()}"


def save_figure(figure: Figure, path: str | os.PathLike[str]) -> None:
    """Write ``figure`` to ``path`` as PNG."""
    with atomic_write(path) as file:
        file.write(render_figure(figure, "png"))


def add_axes_grid(figure: FigureBase, axes_count: int, *, column_count: int) -> list[Axes]:
    column_count = min(column_count, axes_count)
    row_count = math.ceil(axes_count / column_count)
    return [figure.add_subplot(row_count, column_count, index + 1) for index in range(axes_count)]


def select_ticks(length: int) -> list[int]:
    """Return up to five evenly spaced indices into an axis of ``length`` entries."""
    return sorted({round(quarter * (length - 1) / 4) for quarter in range(5)})


def format_label(name: str, max_length: int = 40) -> str:
    """Truncate ``name`` to ``max_length``, and replace the control characters that SVG cannot contain."""
    name = "".join(character if character.isprintable() else " " for character in name)
    return name if len(name) <= max_length else f"{name[: max_length - 1]}\N{HORIZONTAL ELLIPSIS}"


@apply_style()
def plot_factorization(
    components: np.ndarray, loss_curve: ArrayLike | None, *, column_names: Sequence[str] | None = None
) -> Figure:
    """Plot the first ``components``, of shape (n_components, n_features), and any ``loss_curve``."""
    plotted, names = components[:_MAX_COMPONENTS], column_names or []
    # A curve suits frequencies or years. Words and genes have no order, so only the largest are plotted.
    is_ranked = len(names) > _MAX_BARS and not all(name.lstrip("-")[:1].isdigit() for name in names)
    # In inches. The layout is fixed, because a layout engine would take most of a small command's time.
    labeled: Sequence[int] = range(components.shape[1])
    if is_ranked:
        labeled = np.concatenate([_find_largest(component) for component in plotted]).tolist()
    elif len(labeled) > _MAX_BARS:
        labeled = select_ticks(len(labeled))
    label_length = (
        max(len(format_label(names[index], _MAX_LABEL_LENGTH)) for index in labeled) if names else 0
    )
    left = max(0.65, 0.25 + is_ranked * label_length * _CHARACTER_WIDTH)
    label_height = max(0.55, 0.3 + (not is_ranked) * label_length * _CHARACTER_WIDTH)
    column_count = min(_GRID_COLUMNS, len(plotted))
    grid_height = math.ceil(len(plotted) / column_count) * _PANEL_HEIGHT + label_height
    height = 0.35 + grid_height + (0 if loss_curve is None else 2.3)
    figure = Figure(figsize=(_FIGURE_WIDTH, height))
    figure.set_layout_engine("none")

    def add_axes(x: float, top: float, width: float, axes_height: float) -> Axes:
        bottom = height - top - axes_height
        return figure.add_axes(
            (x / _FIGURE_WIDTH, bottom / height, width / _FIGURE_WIDTH, axes_height / height)
        )

    title = "Largest entries of the components" if is_ranked else "Components"
    count_text = f", the first {len(plotted)}" if len(plotted) < len(components) else ""
    figure.suptitle(f"{title} (rows of H){count_text}", y=1 - 0.1 / height)
    panel_width = (_FIGURE_WIDTH - 0.2) / column_count
    for index, component in enumerate(plotted):
        row, column = divmod(index, column_count)
        axes = add_axes(
            column * panel_width + left, 0.75 + row * _PANEL_HEIGHT, panel_width - left, _PANEL_HEIGHT - 0.55
        )
        axes.set_title(f"nmf{index}", y=1)  # a given position is not searched for
        is_last_row = index + column_count >= len(plotted)
        if is_ranked:
            _draw_top_features(axes, component, names)
        else:
            _draw_profile(axes, component, names, is_last_row=is_last_row)
    if loss_curve is not None:
        losses = np.asarray(loss_curve)
        axes = add_axes(1.15, height - 1.9, _FIGURE_WIDTH - 1.35, 1.4)
        axes.plot(losses, marker="." if len(losses) < 50 else None)
        axes.set(title="Loss curve", xlabel="Step", ylabel="Reconstruction error")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.ticklabel_format(useOffset=False)
    return figure


def _find_largest(component: np.ndarray) -> np.ndarray:
    return np.argsort(component)[-_TOP_FEATURE_COUNT:]


def _label_features(axis: Axis, feature_count: int, names: Sequence[str], max_tick_count: int) -> None:
    ticks = range(feature_count) if feature_count <= max_tick_count else select_ticks(feature_count)
    axis.set_ticks(
        ticks, [format_label(names[index], _MAX_LABEL_LENGTH) if names else str(index) for index in ticks]
    )


def _draw_bars(axes: Axes, values: np.ndarray, orientation: Literal["vertical", "horizontal"]) -> None:
    """Draw the bars as one artist."""
    edges = np.add.outer(np.arange(len(values)), [-0.4, 0.4]).ravel()
    heights = np.column_stack([values, np.zeros(len(values))]).ravel()[:-1]
    axes.stairs(heights, edges, fill=True, orientation=orientation)


def _draw_profile(axes: Axes, component: np.ndarray, names: Sequence[str], *, is_last_row: bool) -> None:
    if len(component) <= _MAX_BARS:
        _draw_bars(axes, component, "vertical")
    elif len(component) <= _MAX_POINTS:
        axes.plot(component, linewidth=0.8)
    else:  # the envelope looks the same, and is much faster to draw
        starts = np.linspace(0, len(component), _MAX_POINTS // 4, endpoint=False, dtype=int)
        lower, upper = (reduce.reduceat(component, starts) for reduce in (np.minimum, np.maximum))
        axes.fill_between(starts, lower, upper, color="C0", linewidth=0.8)
    axes.set_ylim(0, None)
    axes.yaxis.set_major_locator(MaxNLocator(3))
    if is_last_row:
        _label_features(axes.xaxis, len(component), names, 16 if names else 12)
        if names:
            axes.tick_params(axis="x", labelrotation=60, labelrotation_mode="xtick")
    else:
        axes.set_xticks([])


def _draw_top_features(axes: Axes, component: np.ndarray, names: Sequence[str]) -> None:
    indices = _find_largest(component)
    _draw_bars(axes, component[indices], "horizontal")
    axes.set_yticks([])
    axes.xaxis.set_major_locator(MaxNLocator(2))
    for position, index in enumerate(indices):  # plain text is much cheaper than a tick
        label = format_label(names[index], _MAX_LABEL_LENGTH)
        axes.text(-0.03, position, label, ha="right", va="center", transform=axes.get_yaxis_transform())


@apply_style()
def plot_speed_comparison(
    seconds: Mapping[str, float], images: Mapping[str, np.ndarray], *, title: str
) -> Figure:
    """Plot each library's time, and its components of shape (n_components, height, width) as images."""
    figure = Figure(figsize=(10, 2 + 1.1 * len(images)))
    upper, *rows = _add_subfigures(figure, [2, *[1.1] * len(images)])
    axes = upper.subplots()
    bars = axes.barh(list(seconds), [1000 * time for time in seconds.values()], color=["C7", "C0"])
    axes.bar_label(bars, fmt="%.1f ms", padding=3)
    axes.set(title=title, xlabel="Milliseconds")
    axes.invert_yaxis()
    for row, (library, components) in zip(rows, images.items(), strict=True):
        row.suptitle(f"Components learned by {library}")
        for axes, component in zip(row.subplots(1, len(components)), components, strict=True):
            axes.imshow(component, cmap="gray_r")
            axes.set_axis_off()
    return figure


def _add_subfigures(figure: Figure, heights: list[float]) -> list[FigureBase]:
    return list(figure.subfigures(len(heights), squeeze=False, height_ratios=heights).flat)
