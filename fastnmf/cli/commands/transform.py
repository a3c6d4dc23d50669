"""`fastnmf transform`."""

from argparse import Namespace
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from ...io import Matrix
from ..arguments import Subparsers, add_command
from ..matrix_input import (
    add_matrix_arguments,
    handle_silence,
    list_input_files,
    load_matrix,
    name_input_in_errors,
)
from ..outputs import check_outputs, write_activations


def add_parser(subparsers: Subparsers) -> None:
    parser = add_command(
        subparsers,
        "transform",
        "apply a saved factorization to a matrix",
        "Writes W for the model's components. Columns are matched by name.",
        example="parts/nmf_model.npz new.csv --out activations.csv",
        handler=run_command,
    )
    parser.add_argument("model", type=Path, metavar="MODEL", help="a model from `fastnmf factorize`")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="the .csv file to write")
    add_matrix_arguments(parser)


def run_command(arguments: Namespace) -> None:
    from ...model_file import load

    if arguments.out.suffix.lower() != ".csv" and not arguments.out.is_char_device():
        raise ValueError(f"{arguments.out} must be named .csv.")
    check_outputs([arguments.out], inputs=[arguments.model, *list_input_files(arguments.file)])
    model = load(arguments.model)
    if not hasattr(model, "beta_loss") or not hasattr(model, "n_features_in_"):
        kind = type(model).__name__
        raise ValueError(f"{arguments.model} holds a {kind}, not a model from `fastnmf factorize`.")
    matrix = load_matrix(arguments)
    with name_input_in_errors(arguments.file):
        allow_absent = arguments.missing is not None or getattr(model, "missing", None) == "unstored"
        X = _align_columns(model, matrix, allow_absent=allow_absent)
    X, restore_rows = handle_silence(arguments, X, model.beta_loss)
    with name_input_in_errors(arguments.file):
        if arguments.missing:
            model.set_params(missing=arguments.missing)
        W = restore_rows(model.transform(X))
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    write_activations(arguments.out, W, matrix)
    print(f"Wrote {arguments.out}.")


def _align_columns(model: Any, matrix: Matrix, *, allow_absent: bool) -> Any:
    """Return the values in the model's column order. Remove absent columns, and the names, from ``model``."""
    expected, actual = list(vars(model).pop("feature_names_in_", [])), matrix.column_names
    if not (expected and actual):
        if matrix.values.shape[1] != model.n_features_in_:
            raise ValueError(
                f"it has {matrix.values.shape[1]} columns, but the model has {model.n_features_in_}."
            )
        if expected or actual:
            print(
                f"Matched the columns by position, since the {'file' if expected else 'model'} has no names."
            )
        return matrix.values
    if expected == list(actual):
        return matrix.values
    expected_counts, actual_counts = Counter(expected), Counter(actual)
    for name in expected_counts:
        if name in actual_counts and expected_counts[name] * actual_counts[name] > 1:
            raise ValueError(f"several columns are named {name!r}, so they must all be in the model's order.")
    is_present = np.array([name in actual_counts for name in expected])
    if not is_present.any():
        is_transposed = not expected_counts.keys().isdisjoint(matrix.row_names or ())
        advice = " Its rows do: add or remove --transpose." if is_transposed else ""
        raise ValueError(
            f"none of its columns has one of the model's names, such as {expected[0]!r}.{advice}"
        )
    if absent_count := np.count_nonzero(~is_present):
        example = expected[is_present.argmin()]
        problem = f"{absent_count} of the model's {len(expected)} columns, such as {example!r}"
        if not allow_absent:
            raise ValueError(f"it lacks {problem}. To fit the others only, pass --missing ignore.")
        print(f"The file lacks {problem}. They count as missing values.")
        model.components_ = model.components_[:, is_present]
        model.n_features_in_ -= absent_count
    indices = {name: index for index, name in enumerate(actual)}
    columns = np.array([indices[name] for name in expected if name in indices])
    if len(columns) < len(actual):
        print(f"Left out {len(actual) - len(columns)} columns that the model does not have.")
    return matrix.select_columns(columns).values
