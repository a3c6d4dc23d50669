"""Save and load fitted estimators, in a file that contains no code.

`registry` converts an estimator to a record of plain data, `codec` converts the record to JSON and arrays,
and `archive` stores those. `schemas` describes each estimator's attributes and migrations.
"""

import os
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .._version import __version__
from .archive import UnsupportedModelError, read_archive, write_archive
from .codec import decode_value, encode_value
from .registry import FORMAT_VERSION, build_estimator, create_record

_FORMAT_NAME = "fastnmf-model"


def save(model: BaseEstimator, path: str | os.PathLike[str]) -> None:
    """Save a fitted fastnmf estimator to ``path``, which is used as given.

    The file is an ``.npz`` of arrays and JSON, with no pickle. If the save fails or is interrupted,
    an existing file at ``path`` is unchanged.

    Examples
    --------
    >>> import pathlib, tempfile, fastnmf
    >>> model = fastnmf.NMF(1).fit([[1.0, 2.0], [2.0, 4.0]])
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     fastnmf.save(model, pathlib.Path(directory, "model.npz"))
    ...     fastnmf.load(pathlib.Path(directory, "model.npz")).components_.shape
    (1, 2)
    """
    if not isinstance(model, BaseEstimator):
        raise TypeError(f"save(model, path) takes a fastnmf estimator, not {type(model).__name__}.")
    record = create_record(model)
    check_is_fitted(model)
    arrays: dict[str, Any] = {}
    description = {
        "format": _FORMAT_NAME,
        "version": FORMAT_VERSION,
        "fastnmf": __version__,
        "model": encode_value(record, "model", arrays),
    }
    _decode_model(description, arrays)  # never write a file that `load` would reject
    write_archive(path, description, arrays)


def load(path: str | os.PathLike[str]) -> Any:
    """Load a model that :func:`save` wrote, in this release or an earlier one.

    Raises
    ------
    ValueError
        If the file is corrupt, is not a model, has an array of the wrong shape or with NaN, has a newer
        format version, or exceeds 2 GiB uncompressed.
    """
    with open(path, "rb") as file:
        try:
            description, arrays = read_archive(file, path)
            _check_format(description, path)
            return _decode_model(description, arrays)
        except UnsupportedModelError, ImportError:
            raise
        except Exception as error:  # zipfile, zlib, NumPy and json each raise several types
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            raise ValueError(f"{path} is corrupt, or is not a fastnmf model: {cause}") from error


def _check_format(description: dict[str, Any], path: object) -> None:
    if description["format"] != _FORMAT_NAME or description["version"] < 1:
        raise ValueError(f"its format is {description['format']!r}, version {description['version']}")
    if description["version"] > FORMAT_VERSION:
        raise UnsupportedModelError(
            f"{path} has model format {description['version']}, which is newer than the format "
            f"{FORMAT_VERSION} that fastnmf {__version__} reads. Upgrade fastnmf."
        )


def _decode_model(description: dict[str, Any], arrays: dict[str, Any]) -> BaseEstimator:
    model = build_estimator(decode_value(description["model"], arrays), description["version"])
    check_is_fitted(model)
    return model
