"""Argument parsing, dispatch and exit statuses."""

import argparse
import io
import os
import sys
import warnings
from collections.abc import Sequence
from functools import cache

from .._version import __version__
from .commands import demo, evaluate, factorize, features, info, predict, segment, train, transform
from .console import format_error, print_diagnostic, require_extras

_COMMANDS = (demo, factorize, transform, train, predict, segment, features, evaluate, info)
_EXIT_INTERRUPTED = 130
_EXIT_BROKEN_PIPE = 141


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="fastnmf",
        description="Fast non-negative matrix factorization, and two speech systems built on it.",
        epilog="example:\n  fastnmf factorize counts.csv --rank 5 --out parts",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"fastnmf {__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True, title="commands", metavar="COMMAND")
    for command in _COMMANDS:
        command.add_parser(subparsers)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    arguments = build_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            print_once = cache(print_diagnostic)  # an experiment would repeat a warning for each fold
            warnings.showwarning = lambda message, *_, **__: print_once(f"warning: {format_error(message)}")
            require_extras(*arguments.extras)
            arguments.handler(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        print_diagnostic("interrupted")
        return _EXIT_INTERRUPTED
    except BrokenPipeError:  # as under `| head`; Python would fail again when it flushes at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _EXIT_BROKEN_PIPE
    except (ValueError, OSError, MemoryError, ImportError) as error:
        print_diagnostic(f"error: {format_error(error)}")
        return 1
    return 0
