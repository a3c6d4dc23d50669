"""Print the tables of docs/performance.md: default fits and transforms beside those of scikit-learn.

Run it on an idle machine.
"""

import warnings
from functools import partial
from typing import Any

import sklearn.decomposition
from matrices import FROBENIUS, KL, RANKS, compute_loss, get_sklearn_solver, load_matrix
from scipy.stats import gmean
from sklearn.exceptions import ConvergenceWarning
from timing import measure_best_time

import fastnmf

MAX_LOSS_RATIO = 1.03  # to scikit-learn's; the local minima differ
CONVERGED = {"tol": 1e-6, "max_iter": 1000}
HEADER = "Matrix", "scikit-learn", "fastnmf", "Speed-up", "Loss ratio", "Over converged", "`transform`"


def measure_matrix(name: str, loss: str) -> list[float]:
    """Return the numeric columns of HEADER."""
    X, options = load_matrix(name), {"n_components": RANKS[name], "beta_loss": loss, "random_state": 0}
    sklearn_model = sklearn.decomposition.NMF(solver=get_sklearn_solver(loss), **options)
    model, converged_model = fastnmf.NMF(**options), fastnmf.NMF(**options, **CONVERGED)
    sklearn_X = X.tocsr() if hasattr(X, "tocsr") else X  # its KL fit of a CSC matrix is wrong
    sklearn_seconds, W = measure_best_time(partial(sklearn_model.fit_transform, sklearn_X))
    sklearn_loss = compute_loss(X, W, sklearn_model.components_, loss)
    seconds, W = measure_best_time(partial(model.fit_transform, X))
    fit_loss = compute_loss(X, W, model.components_, loss)
    converged_loss = compute_loss(X, converged_model.fit_transform(X), converged_model.components_, loss)
    H = model.components_ = sklearn_model.components_
    sklearn_transform_seconds, sklearn_W = measure_best_time(partial(sklearn_model.transform, sklearn_X))
    transform_seconds, W = measure_best_time(partial(model.transform, X))
    assert fit_loss <= MAX_LOSS_RATIO * sklearn_loss
    assert compute_loss(X, W, H, loss) <= 1.005 * compute_loss(X, sklearn_W, H, loss)
    ratios = sklearn_seconds / seconds, fit_loss / sklearn_loss, fit_loss / converged_loss
    return [1e3 * sklearn_seconds, 1e3 * seconds, *ratios, sklearn_transform_seconds / transform_seconds]


def format_ratios(ratios: Any) -> str:
    return "{:.1f}x | {:.3f} | {:.3f} | {:.1f}x".format(*ratios)


def main() -> None:
    warnings.simplefilter("ignore", ConvergenceWarning)
    for loss in (FROBENIUS, KL):
        print(f"\n### {loss}\n\n| {' | '.join(HEADER)} |\n{'|---' * len(HEADER)}|")
        rows = []
        for name in RANKS:
            sklearn_ms, fastnmf_ms, *ratios = measure_matrix(name, loss)
            rows.append(ratios)
            print(f"| `{name}` | {sklearn_ms:.1f} | {fastnmf_ms:.1f} | {format_ratios(ratios)} |", flush=True)
        print(f"| Geometric mean | | | {format_ratios(gmean(rows))} |")


if __name__ == "__main__":
    main()
