"""Progress callbacks, and the terminal progress bar that implements one."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

type ProgressCallback = Callable[[int, int], object]
"""Called as ``progress(completed, total)``: first with ``completed == 0``, last with ``total``."""

_BAR_FORMAT = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}, {remaining} left"


def report_progress[Step](steps: Sequence[Step], progress: ProgressCallback | None) -> Iterator[Step]:
    """Yield ``steps``, calling ``progress`` before each one and after the last."""
    for completed, step in enumerate(steps):
        if progress:
            progress(completed, len(steps))
        yield step
    if progress:
        progress(len(steps), len(steps))


@contextmanager
def show_progress_bar(description: str) -> Iterator[ProgressCallback]:
    """Yield a callback that draws a progress bar on standard error, if that is a terminal."""
    from tqdm import tqdm

    with tqdm(
        desc=description, total=1, bar_format=_BAR_FORMAT, disable=None, leave=False, miniters=0
    ) as bar:

        def update_bar(completed: int, total: int) -> None:
            bar.total = total
            bar.update(completed - bar.n)

        yield update_bar
