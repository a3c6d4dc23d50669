"""An experiment's results as JSON, and as one self-contained HTML file."""

import json
import math
import os
import platform
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from ..._plotting import encode_data_url
from ..._templates import create_template_environment
from ..._version import __version__
from ...io.output import atomic_outputs, atomic_write
from ..results import Results
from .plots import plot_scatter, plot_spectra
from .text import format_p_value, format_value

REPORT_FILES = ("results.json", "report.html")
_LIBRARIES = ("numpy", "scipy", "scikit-learn", "librosa", "soundfile", "soxr", "hmmlearn")


def write_report(results: Results, folder: str | os.PathLike[str]) -> None:
    """Write ``results.json`` and ``report.html`` into the directory ``folder``, both or neither.

    The directory is created if necessary. The HTML file embeds its figures and has no script.
    """
    json_path, html_path = (Path(folder, name) for name in REPORT_FILES)
    json_path.parent.mkdir(parents=True, exist_ok=True)
    versions = {"fastnmf": __version__, "Python": platform.python_version()}
    versions |= {library: version(library) for library in _LIBRARIES}
    json_report = json.dumps({**_to_json_value(results), "versions": versions}, ensure_ascii=False, indent=1)

    templates = create_template_environment(__package__)
    templates.filters.update(value=format_value, p_value=format_p_value)
    html_report = templates.get_template("report.html.jinja").render(
        results=results,
        settings=_to_json_value(results.settings),
        versions=versions,
        spectra_image=results.spectra and encode_data_url(plot_spectra(results.spectra)),
        scatter_image=results.scatter and encode_data_url(plot_scatter(results.scatter)),
    )
    with atomic_outputs():
        for path, content in [(json_path, json_report + "\n"), (html_path, html_report)]:
            with atomic_write(path, text=True) as file:
                file.write(content)


def _to_json_value(value: Any) -> Any:
    """Convert ``value`` to JSON types, with null for a number that is not finite."""
    if is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    elif hasattr(value, "_asdict"):
        value = value._asdict()
    elif isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json_value(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
