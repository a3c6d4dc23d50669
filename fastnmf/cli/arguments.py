"""Parser construction, and the arguments that several commands share."""

import argparse
import math
import textwrap
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

# argparse has no public name for either type.
type Subparsers = Any
type ArgumentContainer = Any  # a parser, or one of its argument groups


def add_command(
    subparsers: Subparsers,
    name: str,
    summary: str,
    details: str,
    *,
    example: str,
    handler: Callable[[argparse.Namespace], None],
    extras: Sequence[str] = (),
) -> argparse.ArgumentParser:
    """Register command ``name``. `main` checks that ``extras`` are installed, then calls ``handler``."""
    parser = subparsers.add_parser(
        name,
        help=summary,
        description=textwrap.fill(f"{summary[0].upper()}{summary[1:]}. {details}", 78),
        epilog=f"example:\n  fastnmf {name} {example}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.set_defaults(handler=handler, extras=extras)
    return parser


def add_seed_option(parser: ArgumentContainer) -> None:
    parser.add_argument(
        "--seed",
        type=make_integer_parser(0, 2**32 - 1),
        default=0,
        help="the random seed (default: %(default)s)",
    )


def add_raw_rate_option(parser: ArgumentContainer) -> None:
    parser.add_argument(
        "--raw-rate",
        type=make_integer_parser(1),
        metavar="HZ",
        help="the sample rate of headerless 16-bit PCM",
    )


def add_encoding_option(parser: ArgumentContainer) -> None:
    parser.add_argument(
        "--encoding", metavar="NAME", help="the text encoding, such as cp1252 or utf-16 (default: utf-8)"
    )


def make_float_parser(minimum: float, maximum: float = math.inf) -> Callable[[str], float]:
    def parse_float(text: str) -> float:
        with suppress(ValueError):
            if math.isfinite(value := float(text)) and minimum <= value <= maximum:
                return value
        raise argparse.ArgumentTypeError(
            f"expected a number {_format_bounds(minimum, maximum)}, not {text!r}"
        )

    return parse_float


def _format_bounds(minimum: float, maximum: float) -> str:
    return f"of at least {minimum}" if maximum == math.inf else f"from {minimum} to {maximum}"


def make_integer_parser(minimum: int, maximum: float = math.inf) -> Callable[[str], int]:
    def parse_integer(text: str) -> int:
        if not (text.isdecimal() and minimum <= int(text) <= maximum):
            bounds = _format_bounds(minimum, maximum)
            raise argparse.ArgumentTypeError(f"expected an integer {bounds}, not {text!r}")
        return int(text)

    return parse_integer
