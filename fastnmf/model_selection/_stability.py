"""The stability and the error of the consensus at several ranks."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import clone

from .._problem.matrix import Array
from .._progress import ProgressCallback
from ._arguments import report_stage_progress, resolve_progress, validate_ranks
from ._consensus import ConsensusNMF

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_UNFILTERED_THRESHOLD = 2.0  # above every distance; a filter would hide the instability


@dataclass(frozen=True, eq=False)
class StabilityCurve:
    """The result of `compute_stability_curve`: the silhouette and the error for each of `ranks`."""

    ranks: Array
    silhouette: Array
    reconstruction_error: Array
    models: dict[int, ConsensusNMF]  # fitted, by rank

    def plot(self, ax: Axes | None = None) -> Axes:
        """Plot both curves against the rank, on `ax` or in a new pyplot figure. Requires matplotlib."""
        from ._plots import plot_stability_curve

        return plot_stability_curve(self, ax)


def compute_stability_curve(
    X: Any,
    ranks: Iterable[int],
    *,
    weights: Any = None,
    progress: ProgressCallback | None = None,
    **parameters: Any,
) -> StabilityCurve:
    """Fit a `ConsensusNMF` of each rank, validating X once.

    `parameters` are those of `ConsensusNMF`, except that `distance_threshold` defaults to keeping every
    component. `weights` and `progress` are as in its `fit`.
    """
    ranks = validate_ranks(ranks)
    parameters.setdefault("distance_threshold", _UNFILTERED_THRESHOLD)
    template = ConsensusNMF(ranks[0], **parameters)
    solver, problem, context = template._prepare_fit(X, None, None, weights)
    models = {rank: clone(template).set_params(n_components=rank) for rank in ranks}
    with resolve_progress(progress, template.verbose, "Restarts") as progress:
        for index, (rank, model) in enumerate(models.items()):
            rank_progress = progress and partial(report_stage_progress, progress, index, len(ranks))
            model._fit_problem(solver, problem._replace(rank=rank), context, rank_progress)
            model._validate_features(X, problem.matrix.X, reset=True)
    silhouette, error = np.array(
        [(model.silhouette_, model.reconstruction_err_) for model in models.values()]
    ).T
    return StabilityCurve(np.array(ranks), silhouette, error, models)
