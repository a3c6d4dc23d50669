"""The arguments that rank selection and consensus share."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext

from .._errors import InvalidParameterError
from .._problem.config import FitContext, SolverConfig
from .._problem.parameters import POSITIVE_INTEGER
from .._progress import ProgressCallback, show_progress_bar
from ..decomposition._arguments import ConvergenceWarning, emit_warning

# Each fit runs on one thread, so that its bits do not depend on how many fits run concurrently.
SINGLE_THREAD_CONTEXT = FitContext(thread_count=1)


def validate_ranks(ranks: Iterable[int]) -> list[int]:
    """Return the distinct ranks in ascending order."""
    if not isinstance(ranks, Iterable) or not (values := list(ranks)):
        raise InvalidParameterError(
            f"'{{parameter}}' must be a non-empty sequence such as range(2, 31), not {ranks!r}.", "ranks"
        )
    for rank in values:
        POSITIVE_INTEGER.check_value("ranks", rank)
    return sorted(set(map(int, values)))


def resolve_progress(
    progress: ProgressCallback | None, verbose: int, description: str
) -> AbstractContextManager[ProgressCallback | None]:
    """Yield `progress`, or a progress bar if there is none and `verbose` is set."""
    return show_progress_bar(description) if verbose and not progress else nullcontext(progress)


def warn_about_convergence(converged: list[bool], config: SolverConfig) -> None:
    """Emit one warning for all fits that reached `max_iter`."""
    if config.tol > 0 and not all(converged):
        emit_warning(
            ConvergenceWarning(
                f"{converged.count(False)} of {len(converged)} fits reached the limit of {config.max_iter} "
                f"iterations before tol={config.tol:g}. Increase {{parameter}} to improve convergence.",
                "max_iter",
            )
        )


def report_stage_progress(
    progress: ProgressCallback, stage_index: int, stage_count: int, completed: int, total: int
) -> None:
    """Report the progress within one of `stage_count` equally long stages."""
    progress(stage_index * total + completed, stage_count * total)
