"""Tests for numbers that are positions on an axis, and not measurements."""

import numpy as np

# Fewer numbers than these are too often evenly spaced, or monotonic, by chance.
_MIN_EVEN_LENGTH = 5
_MIN_MONOTONIC_LENGTH = 6


def is_monotonic(numbers: np.ndarray) -> bool:
    return bool((numbers[1:] > numbers[:-1]).all() or (numbers[1:] < numbers[:-1]).all())


def _is_evenly_spaced(numbers: np.ndarray, tolerance: float) -> bool:
    """``tolerance`` is relative, between neighbouring steps, so a calibrated axis may drift."""
    with np.errstate(invalid="ignore", over="ignore"):
        steps = np.diff(numbers)
        return is_monotonic(numbers) and np.allclose(steps[1:], steps[:-1], rtol=tolerance, atol=0)


def is_regular_axis(numbers: np.ndarray) -> bool:
    return len(numbers) >= _MIN_EVEN_LENGTH and _is_evenly_spaced(numbers, 0.2)


def is_axis(numbers: np.ndarray, neighbours: np.ndarray | None = None) -> bool:
    """Return whether ``numbers`` are monotonic beyond chance, and more regular than ``neighbours``."""
    if neighbours is not None and is_monotonic(neighbours):  # as in cumulative data
        return is_regular_axis(numbers) and not is_regular_axis(neighbours)
    return is_regular_axis(numbers) or (len(numbers) >= _MIN_MONOTONIC_LENGTH and is_monotonic(numbers))


def is_sorted(numbers: np.ndarray) -> bool:
    """A weaker test than `is_axis`, for numbers under the heading of an axis. Rounding may have made ties."""
    if len(numbers) < _MIN_EVEN_LENGTH:
        return len(numbers) > 2 and _is_evenly_spaced(numbers, 0.01)
    distinct = numbers[np.append(True, numbers[1:] != numbers[:-1])]
    return len(distinct) > 1 and is_monotonic(distinct)


def is_raster(slow: np.ndarray, fast: np.ndarray) -> bool:
    """Return whether ``fast`` repeats one monotonic scan for each value of ``slow``, as in a map."""
    scan_length = int(np.argmax(slow != slow[0])) or len(slow)
    return (
        len(slow) >= _MIN_MONOTONIC_LENGTH
        and scan_length > 2
        and is_monotonic(fast[:scan_length])
        and np.array_equal(fast, np.resize(fast[:scan_length], len(fast)))
        and np.array_equal(slow, np.repeat(slow[::scan_length], scan_length)[: len(slow)])
    )
