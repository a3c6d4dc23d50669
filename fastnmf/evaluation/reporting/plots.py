"""Figures of the experiments' results."""

import math
from collections.abc import Sequence
from itertools import cycle

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..._plotting import add_axes_grid, apply_style, format_label, select_ticks
from ..results import Scatter, Spectra


@apply_style()
def plot_spectra(dictionaries: Sequence[Spectra]) -> Figure:
    """Plot spectra or patches, each scaled to a maximum of 1, sorted by the band of the maximum."""
    has_patches = dictionaries[0].components.ndim == 3
    column_count, row_height = (1, 1.5) if has_patches else (3, 2.8)
    figure = Figure(figsize=(10, 0.5 + row_height * math.ceil(len(dictionaries) / column_count)))
    panels = add_axes_grid(figure, len(dictionaries), column_count=column_count)
    for axes, dictionary in zip(panels, dictionaries, strict=True):
        component_count, band_count = len(dictionary.components), len(dictionary.frequencies)
        components = dictionary.components.reshape(
            component_count, -1, band_count
        )  # a spectrum is a patch of one frame
        components = components[np.argsort(components.max(axis=1).argmax(axis=1), kind="stable")]
        maxima = components.max(axis=(1, 2), keepdims=True)
        components = components / np.where(maxima > 0, maxima, 1)
        if has_patches:
            components = np.pad(
                components, [(0, 0), (0, 1), (0, 0)], constant_values=np.nan
            )  # a gap after each
        image = axes.imshow(
            components.reshape(-1, band_count).T,
            extent=(0.5, component_count + 0.5, -0.5, band_count - 0.5),
            origin="lower",
            aspect="auto",
            interpolation="nearest",
            cmap="magma",
            vmin=0,
            vmax=1,
        )
        bands = select_ticks(band_count)
        axes.set_yticks(bands, [f"{dictionary.frequencies[band] / 1000:.1f}" for band in bands])
        axes.set(title=format_label(dictionary.title), ylabel="kHz")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    figure.supxlabel("Patches, each a few frames long" if has_patches else "Spectra", fontsize=9)
    figure.colorbar(image, ax=panels, label="Fraction of the maximum", aspect=30, fraction=0.03, pad=0.02)
    return figure


@apply_style()
def plot_scatter(plots: Sequence[Scatter]) -> Figure:
    """Draw the first two coefficients of each group's frames."""
    figure = Figure(figsize=(10, 3.8 * math.ceil(len(plots) / 2)))
    for axes, plot in zip(add_axes_grid(figure, len(plots), column_count=2), plots, strict=True):
        handles = [
            axes.scatter(points[:, 0], points[:, 1], s=14, marker=marker, alpha=0.7, linewidths=0)
            for points, marker in zip(plot.groups.values(), cycle("o^sDvP*"))
        ]
        legend = axes.legend(handles, ["name"] * len(handles), loc="upper left", bbox_to_anchor=(1, 1))
        # Set afterwards, because a legend hides names that start with an underscore.
        for text, name in zip(legend.get_texts(), plot.groups, strict=True):
            text.set_text(format_label(name, 16))
        axes.set(title=format_label(plot.title, 64), xlabel="First coefficient", ylabel="Second coefficient")
    return figure
