"""The `fastnmf` command. Nothing heavy is imported until the arguments have been parsed."""

import io
import os
import sys
import warnings
from collections.abc import Sequence
from functools import cache
from importlib import import_module

from .console import describe_failure, require_extras, tell
from .parser import build_parser

_EXTRAS_NEEDED = {
    "train": ["speech"],
    "predict": ["speech"],
    "features": ["speech"],
    "evaluate": ["speech", "plot"],
}
_INTERRUPTED = 130
_BROKEN_PIPE = 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    arguments = build_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            tell_once = cache(tell)  # an experiment would repeat a warning for each fold
            warnings.showwarning = lambda message, *_, **__: tell_once(f"warning: {message}")
            require_extras(*_EXTRAS_NEEDED.get(arguments.command, ()))
            import_module(f".{arguments.command}", __name__).run(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        tell("interrupted")
        return _INTERRUPTED
    except BrokenPipeError:  # as under `| head`; Python would fail again when it flushes at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _BROKEN_PIPE
    except (ValueError, OSError, MemoryError, ImportError) as error:
        tell(f"error: {describe_failure(error)}")
        return 1
    return 0
