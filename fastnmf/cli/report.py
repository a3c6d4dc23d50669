"""The self-contained HTML report of a rank selection or a consensus."""

import math
from argparse import Namespace
from pathlib import Path

from matplotlib.figure import Figure

from .._plotting import add_axes_grid, apply_style, encode_data_url, plot_factorization
from .._templates import create_template_environment
from .._version import __version__
from ..io import Matrix
from ..io.output import atomic_write
from ..model_selection import find_top_features
from .fitting import Factorization
from .outputs import name_components


@apply_style()
def _plot_rank_curves(result: Factorization) -> Figure:
    curves = [curve for curve in (result.selection, result.stability_curve) if curve is not None]
    figure = Figure(figsize=(11, 4.2))
    for curve, axes in zip(curves, add_axes_grid(figure, len(curves), column_count=2), strict=True):
        curve.plot(axes)
    figure.axes[0].legend(loc="lower left", bbox_to_anchor=(0, 1), frameon=False)  # clear of the curves
    return figure


def write_report(path: Path, arguments: Namespace, matrix: Matrix, result: Factorization) -> None:
    model, selection = result.model, result.selection
    rank = len(model.components_)
    columns = zip(
        name_components(rank),
        result.compute_usage(),
        getattr(model, "stability_", [None] * rank),
        find_top_features(model, arguments.top),
        strict=True,
    )
    context = {
        "title": f"{arguments.file.absolute().name}: {rank} components",
        "notes": ["{} rows by {} columns.".format(*matrix.values.shape), *matrix.notes],
        "rank": rank,
        "rank_table": None,
        "silhouette": getattr(model, "silhouette_", None),
        "restart_count": model.n_init,
        "components": [
            {"name": name, "usage": usage, "stability": stability, "features": features}
            for name, usage, stability, features in columns
        ],
        "components_image": encode_data_url(
            plot_factorization(model.components_, None, column_names=matrix.column_names)
        ),
        "settings": {"model": repr(model), "fastnmf": __version__},
    }
    if selection is not None:
        context |= {
            "ranks": selection.ranks.tolist(),
            "rank_table": result.build_rank_table(),
            "is_at_boundary": selection.is_at_boundary,
            "rank_image": encode_data_url(_plot_rank_curves(result)),
        }
    templates = create_template_environment(__package__)
    templates.filters["number"] = lambda value, digits=5: "" if math.isnan(value) else f"{value:.{digits}g}"
    with atomic_write(path, text=True) as file:
        file.write(templates.get_template("report.html.jinja").render(context))
