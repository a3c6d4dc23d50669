"""The figures of rank selection and consensus."""

from typing import TYPE_CHECKING

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from .._plotting import apply_style

if TYPE_CHECKING:
    from ._rank import RankSelection
    from ._stability import StabilityCurve


@apply_style()
def plot_rank_selection(selection: RankSelection, axes: Axes | None) -> Axes:
    axes = _prepare_axes(axes)
    axes.plot(selection.ranks, selection.train_loss, ".-", color="C7", label="Training")
    axes.errorbar(
        selection.ranks,
        selection.test_loss,
        selection.difference_se,
        fmt=".-",
        color="C0",
        label="Test \N{PLUS-MINUS SIGN} paired standard error",
    )
    suffix = ", at an end of the range" if selection.is_at_boundary else ""
    axes.axvline(
        selection.best_rank, color="C1", linestyle=":", label=f"Best rank: {selection.best_rank}{suffix}"
    )
    axes.set_ylabel("Mean loss of an entry")
    axes.legend()
    return axes


@apply_style()
def plot_stability_curve(curve: StabilityCurve, axes: Axes | None) -> Axes:
    axes = _prepare_axes(axes)
    axes.plot(curve.ranks, curve.silhouette, ".-", color="C0")
    axes.set_ylabel("Stability (silhouette)", color="C0")
    axes.set_ylim(min(0, curve.silhouette.min()), 1.03)
    error_axes = axes.twinx()
    error_axes.plot(curve.ranks, curve.reconstruction_error, ".--", color="C1")
    error_axes.set_ylabel("Reconstruction error", color="C1")
    error_axes.spines.right.set_visible(True)
    return axes


def _prepare_axes(axes: Axes | None) -> Axes:
    if axes is None:
        from matplotlib import pyplot

        axes = pyplot.figure().add_subplot()
    axes.set_xlabel("Rank")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.ticklabel_format(useOffset=False)
    return axes
