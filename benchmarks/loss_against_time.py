"""Draws loss against time. Each point is a whole fit, from validation on, up to some `max_iter`.

python benchmarks/loss_against_time.py docs/loss-against-time.png
"""

import sys
import warnings
from functools import partial
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import sklearn.decomposition
from matplotlib.ticker import FormatStrFormatter
from matrices import FROBENIUS, KL, RANKS, get_sklearn_solver, load_matrix
from timing import measure_best_time

import fastnmf

COLOURS = {"auto": "#d55e00", "cd": "#009e73", "mu": "#0072b2"}


def measure_curve(model: Any, X: Any) -> np.ndarray:
    """Milliseconds and loss, up to the point at which the model stops by default."""
    points = []
    for max_iter in (1, 3, 7, 12, 25, 50, 100, 200):
        seconds = measure_best_time(partial(model.set_params(max_iter=max_iter).fit, X), 0.2)[0]
        points.append((1e3 * seconds, model.reconstruction_err_**2))
        if model.n_iter_ < max_iter:
            break
    return np.array(points).T


def draw_panel(axes: Any, name: str, loss: str) -> None:
    X, options = load_matrix(name), {"n_components": RANKS[name], "beta_loss": loss, "random_state": 0}
    times, sklearn_losses = measure_curve(
        sklearn.decomposition.NMF(solver=get_sklearn_solver(loss), **options), X
    )
    lines = [("scikit-learn", "0.4", times, sklearn_losses)]
    for solver in ("cd", "mu", "auto")[loss == KL :]:
        lines.append(
            (f"fastnmf {solver}", COLOURS[solver], *measure_curve(fastnmf.NMF(solver=solver, **options), X))
        )
    for label, colour, times, losses in lines:
        axes.plot(times, losses / sklearn_losses[-1], "o-", color=colour, label=label, markevery=[-1])
    axes.axhline(1, color="0.7", linestyle=":", zorder=0)
    lowest = min(line[3].min() for line in lines) / sklearn_losses[-1]
    title = f"{name}, {X.shape[0]} \N{MULTIPLICATION SIGN} {X.shape[1]}, rank {RANKS[name]}, {loss}"
    axes.set(xscale="log", ylim=(lowest - 0.07, 2.2), xlabel="milliseconds", title=title)
    axes.xaxis.set_major_formatter(FormatStrFormatter("%g"))
    axes.spines[["top", "right"]].set_visible(False)


def main(path: str) -> None:
    warnings.simplefilter("ignore")
    figure, panels = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
    for axes, loss in zip(panels, (FROBENIUS, KL), strict=True):
        draw_panel(axes, "faces" if "faces" in RANKS else "digits", loss)
    panels[0].set_ylabel("loss over scikit-learn's final loss")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    main(sys.argv[1])
