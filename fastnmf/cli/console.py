"""Diagnostics. They go to standard error, which keeps standard output for results."""

import sys
from importlib.util import find_spec

from .._errors import ParameterMessage

_EXTRA_MODULES = {
    "speech": ("librosa", "soundfile", "soxr", "hmmlearn"),
    "plot": ("matplotlib", "jinja2"),
    "anndata": ("anndata",),
}
# The option of a library parameter, where it is not the parameter's name with hyphens.
_OPTION_NAMES = {"n_components": "--rank", "ranks": "--rank", "beta_loss": "--loss", "n_init": "--restarts"}


def print_diagnostic(message: str) -> None:
    from tqdm import tqdm

    tqdm.write(f"fastnmf: {message}", file=sys.stderr)  # above a progress bar, if one is showing


def format_error(error: BaseException | str) -> str:
    """Return the message of an exception or a warning, with options in place of Python parameters."""
    if isinstance(error, ParameterMessage):
        return error.format_message(_format_option(error.parameter_name, error.suggested_value))
    if isinstance(error, ModuleNotFoundError):
        for extra, modules in _EXTRA_MODULES.items():
            if (error.name or "").partition(".")[0] in modules:
                return f"This needs {_format_install_hint(extra)}"
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, MemoryError):
        return f"There is not enough memory. {error}"
    return str(error)


def _format_option(parameter_name: str, value: object) -> str:
    """Return the command-line form of ``parameter_name=value``. None stands for no particular value."""
    option = _OPTION_NAMES.get(parameter_name, f"--{parameter_name.lower().replace('_', '-')}")
    return option if value is None else f"{option} {value}"


def describe_missing_extras(*extras: str) -> str | None:
    """Return what to install for these extras, or None if they are installed."""
    missing = [extra for extra in extras if not all(map(find_spec, _EXTRA_MODULES[extra]))]
    return _format_install_hint(",".join(missing)) if missing else None


def require_extras(*extras: str) -> None:
    if missing := describe_missing_extras(*extras):
        raise ImportError(f"This needs {missing}")


def _format_install_hint(extras: str) -> str:
    return f'fastnmf[{extras}]. In fastnmf\'s source directory, run: pip install ".[{extras}]"'
