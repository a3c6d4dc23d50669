"""Measure how whole default fits of large synthetic matrices scale with the thread count.

For each matrix and loss, it prints the speed-up over one thread, and the time outside parallel regions as a
percentage of the one-thread fit, in total and for the functions that take the most.
Run it on an idle machine.
"""

import argparse
import sys
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from types import FrameType
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.special import kl_div

import fastnmf
from fastnmf._runtime import FLOAT32, get_core, get_thread_count

RANK = 20
LOSSES = ("frobenius", "kullback-leibler")
CHECKED_ROW_COUNT = 200
MAX_LOSS_RATIO = 1.02  # to the one-thread fit: rounding can lead to another local minimum
MAX_RANK_ONE_LOSS_RATIO = 0.99
MIN_MEASURED_SECONDS = 0.6  # for each thread count
STAGE_COUNT = 8


class Measurement(NamedTuple):
    seconds: float
    serial_seconds: float
    iteration_count: int
    loss: float


def make_dense_matrix(row_count: int, column_count: int) -> np.ndarray:
    """A product of sparse factors, with multiplicative noise."""
    generator = np.random.default_rng(0)
    W, H = (generator.random(shape, np.float32) ** 6 for shape in ((row_count, RANK), (RANK, column_count)))
    X = generator.random((row_count, column_count), np.float32)
    X += 0.5
    X *= W @ H
    return X


def make_sparse_matrix(row_count: int, column_count: int, draws_per_row: int) -> sp.csr_array:
    """Word counts: each row draws from two topics, and each topic has a power law over its own word order."""
    generator = np.random.default_rng(0)
    word_orders = np.array([generator.permutation(column_count) for _ in range(RANK)], np.int32)
    topics = np.repeat(generator.integers(RANK, size=2 * row_count), draws_per_row // 2)
    word_ranks = (column_count * generator.random(len(topics)) ** 4).astype(np.int32)
    indptr = np.arange(row_count + 1, dtype=np.int32) * draws_per_row
    X = sp.csr_array(
        (np.ones(len(topics)), word_orders[topics, word_ranks], indptr), (row_count, column_count)
    )
    X.sum_duplicates()
    return X


MATRICES: dict[str, Callable[[float], Any]] = {
    "tall": lambda size: make_dense_matrix(int(100_000 * size), 500),
    "wide": lambda size: make_dense_matrix(2000, int(25_000 * size)),
    "sparse": lambda size: make_sparse_matrix(int(100_000 * size), int(20_000 * size), 100),
    "sparse-wide": lambda size: make_sparse_matrix(int(20_000 * size), int(100_000 * size), 400),
}


def compute_sample_loss(X: Any, W: np.ndarray, H: np.ndarray, loss: str) -> float:
    """Return the loss of evenly spaced rows."""
    rows = slice(None, None, max(1, X.shape[0] // CHECKED_ROW_COUNT))
    data = X[rows].toarray() if sp.issparse(X) else X[rows]
    product = np.maximum(W[rows] @ H, 1e-12)
    losses = np.square(data - product) / 2 if loss == "frobenius" else kl_div(data, product)
    return float(losses.sum(dtype=np.float64))


def compute_rank_one_loss(X: Any, loss: str) -> float:
    row_sums, column_sums = X.sum(axis=1), X.sum(axis=0)
    return compute_sample_loss(X, row_sums[:, None], column_sums[None] / column_sums.sum(), loss)


def read_serial_clock() -> float:
    """Return the seconds of a clock that stops during parallel regions."""
    return time.perf_counter() - get_core(FLOAT32).get_parallel_seconds()


def measure_fit(X: Any, model: fastnmf.NMF) -> Measurement:
    """Return the fastest of the fits that take MIN_MEASURED_SECONDS together."""
    times: list[tuple[float, float]] = []
    while sum(seconds for seconds, _ in times) < MIN_MEASURED_SECONDS:
        start, serial_start = time.perf_counter(), read_serial_clock()
        W = model.fit_transform(X)
        times.append((time.perf_counter() - start, read_serial_clock() - serial_start))
    return Measurement(
        *min(times), model.n_iter_, compute_sample_loss(X, W, model.components_, model.beta_loss)
    )


def profile_serial_seconds(call: Callable[[], Any]) -> Counter[str]:
    """Attribute the time outside parallel regions to the innermost function of fastnmf that is running."""
    seconds: Counter[str] = Counter()
    stack, previous_time = ["fit"], read_serial_clock()

    def record_event(frame: FrameType, event: str, _: Any) -> None:
        nonlocal previous_time
        if event in ("call", "return") and frame.f_globals.get("__name__", "").startswith("fastnmf"):
            seconds[stack[-1]] += read_serial_clock() - previous_time
            if event == "call":
                stack.append(frame.f_code.co_name)
            else:
                stack.pop()
            previous_time = read_serial_clock()

    sys.setprofile(record_event)
    try:
        call()
    finally:
        sys.setprofile(None)
    return seconds


def report_scaling(name: str, X: Any, loss: str, thread_counts: list[int]) -> bool:
    """Print the results for one matrix and loss, and return whether every fit is correct."""
    models = [fastnmf.NMF(RANK, beta_loss=loss, random_state=0, n_threads=count) for count in thread_counts]
    results = [measure_fit(X, model) for model in models]
    baseline = results[0]
    print(f"\n{name} {X.shape[0]} x {X.shape[1]}, {loss}")
    print(f"{'threads':>9}{'seconds':>9}{'speed-up':>10}{'serial':>8}{'n_iter':>8}{'loss ratio':>12}")
    for thread_count, result in zip(thread_counts, results, strict=True):
        serial_share = f"{result.serial_seconds / baseline.seconds:.1%}" if thread_count > 1 else ""
        print(
            f"{thread_count:9}{result.seconds:9.3f}{baseline.seconds / result.seconds:9.2f}x{serial_share:>8}"
            f"{result.iteration_count:8}{result.loss / baseline.loss:12.4f}"
        )
    stages = profile_serial_seconds(partial(models[-1].fit, X)).most_common(STAGE_COUNT)
    print("  serial ms:", ", ".join(f"{stage} {1e3 * seconds:.1f}" for stage, seconds in stages), flush=True)
    max_loss = min(MAX_LOSS_RATIO * baseline.loss, MAX_RANK_ONE_LOSS_RATIO * compute_rank_one_loss(X, loss))
    return all(result.loss <= max_loss for result in results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("matrices", nargs="*", choices=MATRICES, help="default: all")
    parser.add_argument("--size", type=float, default=1, help="multiplies the number of entries")
    parser.add_argument("--threads", type=int, nargs="+", help="default: 2, 8 and all that are available")
    arguments = parser.parse_args()
    max_thread_count = get_thread_count()
    requested = arguments.threads or [2, 8, max_thread_count]
    thread_counts = sorted({1, *(min(count, max_thread_count) for count in requested)})
    fastnmf.show_config()
    failures = []
    for name in arguments.matrices or MATRICES:
        X = MATRICES[name](arguments.size)
        failures += [f"{name} {loss}" for loss in LOSSES if not report_scaling(name, X, loss, thread_counts)]
    if failures:
        sys.exit(f"The loss is too high for: {', '.join(failures)}.")


if __name__ == "__main__":
    main()
