"""Timing for the benchmark scripts."""

import time
from collections.abc import Callable
from typing import Any


def measure_best_time(
    call: Callable[[], Any], seconds: float = 0.3, clock: Callable[[], float] = time.perf_counter
) -> tuple[float, Any]:
    """Return the shortest time over as many calls as fit in `seconds`, and the last result."""
    time.sleep(0.12)  # the other library's idle threads stop spinning
    times, deadline = [], time.perf_counter() + seconds
    while not times or time.perf_counter() < deadline:
        started = clock()
        result = call()
        times.append(clock() - started)
    return min(times), result
