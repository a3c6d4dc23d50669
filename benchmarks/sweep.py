"""Looks for worst cases: times fastnmf and scikit-learn on random combinations of call, shape, rank, density,
precision, order, loss, solver, penalty and thread count, and lists the lowest speedups.

    python benchmarks/sweep.py [--cases 150] [--seed 0] [--calls fit dask] [--busy] [--large] [--cpu-time]

Each line also has fastnmf's error divided by scikit-learn's. The exit status is 1 if any case is slower than
scikit-learn, or has a clearly higher error.
"""

import argparse
import multiprocessing
import random
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
import scipy.sparse as sp
import sklearn.decomposition
from matrices import FROBENIUS, KL, get_sklearn_solver, make_synthetic_matrix
from threadpoolctl import threadpool_limits
from timing import measure_best_time

import fastnmf

DENSE_SHAPES = [(20, 10), (100, 50), (500, 300), (1500, 1200), (4000, 40), (8000, 400), (100_000, 12)]
SPARSE_SHAPES = [(300, 200), (2000, 1500), (20_000, 300), (10_000, 8000)]
LARGE_DENSE_SHAPES = [(300_000, 257), (12_000, 6000)]
LARGE_SPARSE_SHAPES = [(25_000, 100_000)]
RANKS = [1, 2, 5, 10, 32, 100, 256]
CALLS = ["fit", "fit", "fit", "transform", "one-row", "mini-batch", "partial-fit", "dask"]
MAX_WORK = {False: 8e8, True: 2e10}  # by --large; scikit-learn then takes some seconds
MIN_DASK_WORK = 1e8  # below this, an iteration takes less time than scheduling its tasks
MAX_ERROR_RATIO = 1.1  # local minima differ, most of all after few iterations
BATCH_ROWS = 256


class Case(NamedTuple):
    call: str
    shape: tuple[int, int]
    rank: int
    density: float
    dtype: str
    column_major: bool
    solver: str
    loss: Any
    alpha: float
    l1_ratio: float
    thread_count: int


def draw_case(generator: random.Random, calls: list[str], large: bool) -> Case:
    choose = generator.choice
    call = choose(calls)
    while True:
        density = choose([1, 1, 1, 1, 0.001, 0.01, 0.1, 0.5])
        shapes = [[SPARSE_SHAPES, DENSE_SHAPES], [LARGE_SPARSE_SHAPES, LARGE_DENSE_SHAPES]][large][
            density == 1
        ]
        shape, rank = choose(shapes)[:: choose([1, -1])], choose(RANKS)
        loss = choose(
            [FROBENIUS, FROBENIUS, KL, KL, choose([0.5, 1.5, 3]), "itakura-saito" if density == 1 else 1.5]
        )
        entry_count = shape[0] * shape[1] * (min(1, 10 * density) if loss in (FROBENIUS, KL) else 1)
        work = entry_count * (rank + 30) + sum(shape) * rank**2 * 5
        if call == "dask" and (work < MIN_DASK_WORK or shape[0] < shape[1]):
            continue
        if work < MAX_WORK[large] and rank <= 2 * min(shape) and density * min(shape) >= 1:
            break
    solver = choose(["auto", "auto", "mu", get_sklearn_solver(loss)])
    solver = {"dask": "auto", "mini-batch": "mu", "partial-fit": "mu"}.get(call, solver)
    # scikit-learn's KL transform mishandles an L1 penalty, and stops at once.
    l1_ratio = 0 if loss == KL and call in ("transform", "one-row") else choose([0, 0.5, 1])
    storage = choose(["float32", "float64"]), choose([False, True])
    return Case(
        call,
        shape,
        rank,
        density,
        *storage,
        solver,
        loss,
        choose([0, 0, 1e-3 * density]),
        l1_ratio,
        choose([1, 2]),
    )


def prepare_call(
    library: Any, case: Case, X: Any, H: np.ndarray, max_iter: int
) -> Callable[[], tuple[Any, Any]]:
    """Return the function to time. It returns W and H for the leading rows of X."""
    parameters = {"beta_loss": case.loss, "alpha_W": case.alpha, "l1_ratio": case.l1_ratio, "random_state": 0}
    parameters["max_iter"] = 200 if case.call == "one-row" else max_iter
    if case.call in ("mini-batch", "partial-fit"):
        model = library.MiniBatchNMF(case.rank, **parameters)
    else:
        is_default = case.solver == "auto" and library is not fastnmf
        model = library.NMF(
            case.rank, solver=get_sklearn_solver(case.loss) if is_default else case.solver, **parameters
        )
    if case.call == "partial-fit":
        batch = X[:BATCH_ROWS]
        factors = model.partial_fit(batch).transform(batch), model.components_.copy()
        return lambda: model.partial_fit(batch) and factors
    if case.call in ("transform", "one-row"):
        model.components_, model.n_features_in_ = H, H.shape[1]
        rows = X[:1] if case.call == "one-row" else X
        return lambda: (model.transform(rows), H)
    if case.call == "dask" and library is fastnmf:
        X = da.from_array(
            X, (-(-case.shape[0] // case.thread_count), -1), asarray=False, name=False
        ).persist()
    return lambda: (model.fit_transform(X), model.components_)


def compute_error(case: Case, X: Any, W: Any, H: np.ndarray) -> float:
    """Return the root of the objective on evenly spaced rows with about 2 million entries, in plain NumPy."""
    W, H = np.asarray(W, float), H.astype(float)
    rows = slice(0, len(W), -(-len(W) * X.shape[1] // 2_000_000))
    W, X = W[rows], (X.tocsr()[rows].toarray() if sp.issparse(X) else X[rows]).astype(float)
    Y, beta = np.maximum(W @ H, 1e-7), {FROBENIUS: 2, KL: 1, "itakura-saito": 0}.get(case.loss, case.loss)
    if beta == 1:
        losses = X * np.log(np.maximum(X, 1e-300) / Y) - X + Y
    elif beta == 0:
        losses = X / Y - np.log(X / Y) - 1
    else:
        losses = (X**beta + (beta - 1) * Y**beta - beta * X * Y ** (beta - 1)) / (beta * (beta - 1))
    penalty = sum(
        case.alpha * count * (case.l1_ratio * F.sum() + (1 - case.l1_ratio) * np.square(F).sum() / 2)
        for count, F in ((X.shape[1], W), (len(W), H))
    )
    # The last term keeps the ratio of two nearly exact fits near 1.
    return float(np.sqrt(losses.sum() + penalty + 1e-4 * (X**beta).sum()))


def run_case(case: Case, max_iter: int, clock: Callable[[], float]) -> tuple[float, float]:
    """Return the speedup and the error ratio."""
    X = make_synthetic_matrix(*case.shape, case.rank, case.density, np.dtype(case.dtype))
    H = fastnmf.NMF(case.rank, beta_loss=KL, max_iter=10, random_state=0).fit(X).components_ + 1e-4
    if case.column_major:
        X = np.asfortranarray(X) if case.density == 1 else X.tocsc()
    times, errors = [], []
    with threadpool_limits(case.thread_count), dask.config.set(num_workers=case.thread_count):
        for library in (sklearn.decomposition, fastnmf):
            seconds, factors = measure_best_time(prepare_call(library, case, X, H, max_iter), 0.1, clock)
            times.append(seconds)
            errors.append(compute_error(case, X, *factors))
    speedup, error_ratio = times[0] / times[1], errors[1] / errors[0]
    print(f"{speedup:7.1f}x {1e3 * times[1]:9.2f} ms  error {error_ratio:5.3f} ", *case, flush=True)
    return speedup, error_ratio


def occupy_core() -> None:
    while True:
        pass


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cases", type=int, default=150)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--calls", nargs="+", choices=sorted(set(CALLS)), default=CALLS)
    parser.add_argument("--max-iter", type=int, default=30, help="for both libraries; one row gets 200")
    parser.add_argument("--busy", action="store_true", help="keep one core busy with another process")
    parser.add_argument("--large", action="store_true", help="matrices of about 75 million entries")
    parser.add_argument(
        "--cpu-time", action="store_true", help="compare CPU time on one thread, for a shared machine"
    )
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    if arguments.busy:
        multiprocessing.Process(target=occupy_core, daemon=True).start()
    generator = random.Random(arguments.seed)
    cases = [draw_case(generator, arguments.calls, arguments.large) for _ in range(arguments.cases)]
    if arguments.cpu_time:
        cases = [case._replace(thread_count=1) for case in cases]
    clock = time.process_time if arguments.cpu_time else time.perf_counter
    speedups, error_ratios = np.transpose(
        list(map(partial(run_case, max_iter=arguments.max_iter, clock=clock), cases))
    )
    print(f"\ngeometric mean {np.exp(np.log(speedups).mean()):.1f}x; the lowest:")
    for index in speedups.argsort()[:12]:
        print(f"{speedups[index]:7.2f}x", *cases[index])
    inaccurate = np.flatnonzero(~(error_ratios <= MAX_ERROR_RATIO))
    for index in inaccurate:
        print(f"error {error_ratios[index]:.3f} times scikit-learn's:", *cases[index])
    return speedups.min() >= 1 and not len(inaccurate)


if __name__ == "__main__":
    sys.exit(not main())
