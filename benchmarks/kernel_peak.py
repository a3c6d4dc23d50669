"""The arithmetic rate of large dense iterations beside the BLAS's matrix product, and what threads gain.

python benchmarks/kernel_peak.py
"""

from functools import partial

import numpy as np
from matrices import FROBENIUS, KL, draw_initial_factors, make_synthetic_matrix
from timing import measure_best_time

import fastnmf

ITERATIONS = 30
CASES = [(30_000, 257, 20), (8000, 257, 100), (20_000, 1000, 64), (257, 30_000, 20)]


def measure_gflops(X: np.ndarray, rank: int, loss: str, threads: int | None) -> float:
    """GFLOP/s, counting only the matrix products. Two lengths of fit are timed, so that set-up cancels."""
    W, H = draw_initial_factors(X, rank)
    model = partial(fastnmf.NMF, init="custom", solver="mu", beta_loss=loss, tol=0, n_threads=threads)
    short, long = (
        measure_best_time(partial(model(max_iter=n).fit, X, W=W, H=H), 0.7)[0] for n in (1, 1 + ITERATIONS)
    )
    operations = 8 * X.size * rank if loss == KL else 4 * rank * (X.size + sum(X.shape) * rank)
    return operations * ITERATIONS / (long - short) / 1e9


def main() -> None:
    fastnmf.show_config()
    for dtype in (np.float32, np.float64):
        square = np.ones((3000, 3000), dtype)
        peak = 2 * 3000**3 / measure_best_time(partial(np.matmul, square, square.copy()), 1.5)[0] / 1e9
        print(f"{dtype.__name__}: GEMM {peak:.0f} GFLOP/s")
        for rows, columns, rank in CASES:
            X = make_synthetic_matrix(rows, columns, rank, dtype=dtype)
            for loss in (KL, FROBENIUS):
                serial, parallel = (measure_gflops(X, rank, loss, threads) for threads in (1, None))
                print(
                    f"  {rows} x {columns}, rank {rank}, {loss}: {parallel:.0f} GFLOP/s, "
                    f"{parallel / peak:.0%} of GEMM, {parallel / serial:.2f}x one thread",
                    flush=True,
                )


if __name__ == "__main__":
    main()
