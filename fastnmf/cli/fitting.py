"""The model that the options of `factorize` describe: its rank, its estimator and its fit."""

import sys
from argparse import ArgumentTypeError, Namespace
from dataclasses import dataclass
from typing import Any

import numpy as np

import fastnmf

_MAX_AUTO_RANK = 30
_STABILITY_RADIUS = 2  # with --rank auto, the ranks on each side of the best whose stability is computed


@dataclass(frozen=True)
class Factorization:
    model: Any
    W: np.ndarray
    selection: Any = None  # the result of `select_rank`
    stability_curve: Any = None  # the result of `compute_stability_curve`

    def build_rank_table(self) -> dict[str, np.ndarray]:
        """Return columns with one value for each rank of ``selection``. NaN means not computed."""
        names = ["train_loss", "train_loss_se", "test_loss", "test_loss_se"]
        table = {name: np.asarray(getattr(self.selection, name)) for name in names}
        if curve := self.stability_curve:
            for name, values in [
                ("silhouette", curve.silhouette),
                ("consensus_error", curve.reconstruction_error),
            ]:
                table[name] = np.full(len(self.selection.ranks), np.nan)
                table[name][np.isin(self.selection.ranks, curve.ranks)] = values
        return table

    def compute_usage(self) -> np.ndarray:
        """Return each component's fraction of the sum of W H."""
        sums = self.W.sum(axis=0, dtype=float) * self.model.components_.sum(axis=1, dtype=float)
        return sums / (sums.sum() or 1)


def parse_rank(text: str) -> int | range | str:
    """Parse K, FIRST:LAST, FIRST:LAST:STEP or "auto". A range includes LAST."""
    parts = text.split(":")
    if text.lower() == "auto":
        return "auto"
    if len(parts) <= 3 and all(part.isdecimal() and int(part) > 0 for part in parts):
        first, *others = map(int, parts)
        if not others:
            return first
        if (ranks := range(first, others[0] + 1, *others[1:]))[1:]:
            return ranks
    raise ArgumentTypeError(f"expected an integer of at least 1, a range such as 2:30, or auto, not {text!r}")


def fit_model(arguments: Namespace, X: Any) -> Factorization:
    parameters = {
        "beta_loss": arguments.loss,
        "random_state": arguments.seed,
        "missing": arguments.missing,
        "solver": arguments.solver,
        "tol": arguments.tol,
        "max_iter": arguments.max_iter,
        "alpha_W": arguments.alpha_w,
        "alpha_H": arguments.alpha_h,
        "l1_ratio": arguments.l1_ratio,
        "verbose": sys.stderr.isatty(),
    }
    parameters = {name: value for name, value in parameters.items() if value is not None}
    rank, selection = arguments.rank, None
    if not isinstance(rank, int):
        selection = _select_rank(X, rank, parameters)
        rank = int(selection.best_rank)
    if arguments.consensus:
        return _fit_consensus(arguments, X, rank, selection, parameters)
    model = fastnmf.NMF(rank, n_init=arguments.restarts or 1, **parameters)
    W = model.fit_transform(X)
    print(f"Reconstruction error {model.reconstruction_err_:.6g} after {model.n_iter_} iterations.")
    return Factorization(model.set_params(verbose=0), W, selection)


def _select_rank(X: Any, ranks: Any, parameters: dict[str, Any]) -> Any:
    from ..model_selection import select_rank

    if ranks == "auto":
        ranks = range(1, max(2, min(_MAX_AUTO_RANK, min(X.shape) - 1)) + 1)
    selection = select_rank(X, ranks, **parameters)
    print(
        f"Selected rank {selection.best_rank} of {ranks[0]} to {ranks[-1]} by cross-validation.", flush=True
    )
    return selection


def _fit_consensus(
    arguments: Namespace, X: Any, rank: int, selection: Any, parameters: dict[str, Any]
) -> Factorization:
    from ..model_selection import ConsensusNMF, compute_stability_curve

    if arguments.restarts:
        parameters = parameters | {"n_init": arguments.restarts}
    model = ConsensusNMF(rank, **parameters)
    if arguments.distance_threshold is not None:
        model.set_params(distance_threshold=arguments.distance_threshold)
    W = model.fit_transform(X)
    print(
        f"Consensus of {model.n_init} restarts: silhouette {model.silhouette_:.3f}, "
        f"reconstruction error {model.reconstruction_err_:.6g}.",
        flush=True,
    )
    curve = None
    if selection is not None:
        ranks = selection.ranks.tolist()
        if arguments.rank == "auto":
            ranks = [each for each in ranks if abs(each - rank) <= _STABILITY_RADIUS]
        curve = compute_stability_curve(X, ranks, **parameters)
    return Factorization(model.set_params(verbose=0), W, selection, curve)
