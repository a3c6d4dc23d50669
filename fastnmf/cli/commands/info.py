"""`fastnmf info`."""

import textwrap
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import fastnmf

from ..arguments import Subparsers, add_command

_MAX_LISTED_ITEMS = 12


def add_parser(subparsers: Subparsers) -> None:
    parser = add_command(
        subparsers,
        "info",
        "show the build, or what a model holds",
        "The build includes the instruction set and the thread count in use.",
        example="digits.npz",
        handler=run_command,
    )
    parser.add_argument("model", type=Path, nargs="?", metavar="MODEL", help="a saved model")


def run_command(arguments: Namespace) -> None:
    if arguments.model is None:
        fastnmf.show_config()
    else:
        print(*_describe_model(fastnmf.load(arguments.model)), sep="\n")


def _describe_model(model: Any) -> Iterator[str]:
    yield type(model).__name__
    fitted = {name: value for name, value in vars(model).items() if name.endswith("_")}
    for title, values in [("Parameters", model.get_params(deep=False)), ("Fitted", fitted)]:
        yield f"  {title}"
        for name, value in values.items():
            yield textwrap.indent(f"{name}: {_format_value(value)}", "    ")


def _format_value(value: Any) -> str:
    if hasattr(value, "get_params"):
        return "\n".join(_describe_model(value))
    if getattr(value, "ndim", 0):
        if value.dtype.kind in "OU" or (value.ndim == 1 and value.dtype.kind != "f"):
            return _format_value(value.tolist())
        return f"{value.dtype} array, {' x '.join(map(str, value.shape))}"
    if isinstance(value, list | tuple):
        rest = [f"... ({len(value)} in all)"] if len(value) > _MAX_LISTED_ITEMS else []
        return ", ".join([*map(_format_value, value[:_MAX_LISTED_ITEMS]), *rest])
    return f"{value:.6g}" if isinstance(value, float) else str(value)
