"""`fastnmf factorize`."""

from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..._progress import report_progress, show_progress_bar
from ...io import Matrix
from ...io.output import atomic_outputs, atomic_write, write_csv, write_table
from ...io.registry import select_reader
from ..arguments import Subparsers, add_command, add_seed_option, make_float_parser, make_integer_parser
from ..console import describe_missing_extras, print_diagnostic
from ..fitting import Factorization, fit_model, parse_rank
from ..matrix_input import (
    add_matrix_arguments,
    handle_silence,
    list_input_files,
    load_matrix,
    name_input_in_errors,
)
from ..outputs import check_outputs, name_components, write_activations

_LOSS_NAMES = {"euclidean": "frobenius", "kl": "kullback-leibler", "is": "itakura-saito"}


def add_parser(subparsers: Subparsers) -> None:
    parser = add_command(
        subparsers,
        "factorize",
        "factorize a table, a matrix or a recording",
        "Writes W.csv and H.csv, such that the data is close to W times H, with a figure and the model.",
        example="counts.csv --rank 5 --loss kl --out parts",
        handler=run_command,
    )
    add = parser.add_argument
    add(
        "--rank",
        type=parse_rank,
        required=True,
        metavar="K",
        help="the number of components; a range such as 2:30, or auto, selects it by cross-validation",
    )
    add("--out", type=Path, required=True, metavar="DIR", help="the output directory")
    add(
        "--top",
        type=make_integer_parser(1),
        default=20,
        metavar="N",
        help="top features to list (default: 20)",
    )
    add_matrix_arguments(parser)
    group = parser.add_argument_group("model")
    add = group.add_argument
    add(
        "--loss",
        type=lambda name: _LOSS_NAMES.get(name.lower(), name.lower()),
        choices=list(_LOSS_NAMES.values()),
        default="frobenius",
        metavar="LOSS",
        help="frobenius (or euclidean; the default), kullback-leibler (kl) or itakura-saito (is)",
    )
    add("--consensus", action="store_true", help="cluster the components of 100 restarts (or --restarts)")
    add(
        "--distance-threshold",
        type=make_float_parser(0),
        metavar="D",
        help="the outlier filter of --consensus (default: 0.5)",
    )
    add("--solver", choices=["auto", "cd", "mu"], help="default: auto; cd and mu are scikit-learn's")
    add("--tol", type=make_float_parser(0), help="the stopping tolerance (default: 1e-4)")
    add("--max-iter", type=make_integer_parser(1), metavar="N", help="the iteration limit (default: 200)")
    add("--restarts", type=make_integer_parser(1), metavar="N", help="keep the best of N fits (default: 1)")
    add(
        "--alpha-w", "--alpha-W", type=make_float_parser(0), metavar="A", help="the penalty on W (default: 0)"
    )
    add("--alpha-h", "--alpha-H", type=make_float_parser(0), metavar="A", help="on H (default: as on W)")
    add(
        "--l1-ratio",
        type=make_float_parser(0, 1),
        metavar="R",
        help="the penalties' L1 fraction (default: 0)",
    )
    add_seed_option(group)


def run_command(arguments: Namespace) -> None:
    if arguments.distance_threshold is not None and not arguments.consensus:
        raise ValueError("--distance-threshold applies only with --consensus.")
    names = _list_output_names(arguments)
    paths = {name: arguments.out / name for name in names}
    check_outputs(paths.values(), inputs=list_input_files(arguments.file))
    matrix = load_matrix(arguments)
    X, restore_rows = handle_silence(arguments, matrix.values, arguments.loss)
    with name_input_in_errors(arguments.file):
        result = fit_model(arguments, X)
    if matrix.column_names is not None:
        result.model.feature_names_in_ = np.array(matrix.column_names, dtype=object)

    arguments.out.mkdir(parents=True, exist_ok=True)
    writers = _make_writers(arguments, matrix, replace(result, W=restore_rows(result.W)))
    with atomic_outputs(), show_progress_bar("Writing") as progress:
        for name in report_progress(names, progress):
            writers[name](paths[name])
    *first_paths, last_path = map(str, paths.values())
    print(f"Wrote {', '.join(first_paths)} and {last_path}.")
    if missing := describe_missing_extras("plot"):
        print_diagnostic(f"Figures and reports need {missing}")
    for name in writers.keys() - names:
        if (path := arguments.out / name).exists():
            print_diagnostic(f"warning: {path} is not from this run.")


def _list_output_names(arguments: Namespace) -> list[str]:
    names = ["W.csv", "H.csv", "top_features.csv", "nmf_model.npz"]
    is_rank_selected = not isinstance(arguments.rank, int)
    names += ["ranks.csv"] * is_rank_selected + ["stability.csv"] * arguments.consensus
    reader = select_reader(arguments.file, arguments.raw_rate)
    if reader in ("h5ad", "tenx") and not describe_missing_extras("anndata"):
        names.append("nmf.h5ad")
    if not describe_missing_extras("plot"):
        names += ["parts.png"] + ["report.html"] * (is_rank_selected or arguments.consensus)
    return names


def _make_writers(
    arguments: Namespace, matrix: Matrix, result: Factorization
) -> dict[str, Callable[[Path], None]]:
    """Return the function that writes each possible output."""
    from ...model_file import save

    model, W, H = result.model, result.W, result.model.components_
    component_names = name_components(len(H))

    def write_H(path: Path) -> None:
        write_table(path, H, row_names=component_names, column_names=matrix.column_names, row_heading="part")

    def write_top_features(path: Path) -> None:
        from ...model_selection import find_top_features

        with atomic_write(path, text=True) as file:
            write_csv(file, [("part", "feature", "weight")])
            for name, features in zip(component_names, find_top_features(model, arguments.top), strict=True):
                write_csv(file, [(name, *feature) for feature in features.items()])

    def write_ranks(path: Path) -> None:
        table, ranks = result.build_rank_table(), list(map(str, result.selection.ranks))
        values = np.column_stack(list(table.values()))
        write_table(path, values, row_names=ranks, column_names=list(table), row_heading="rank")

    def write_stability(path: Path) -> None:
        values, headings = np.column_stack([model.stability_, result.compute_usage()]), ["stability", "usage"]
        write_table(path, values, row_names=component_names, column_names=headings, row_heading="part")

    def write_html(path: Path) -> None:
        from ..report import write_report

        write_report(path, arguments, matrix, result)

    def write_h5ad(path: Path) -> None:
        from ...io.anndata_output import write_anndata

        if arguments.transpose:
            write_anndata(path, matrix.transpose(), H.T, W.T)
        else:
            write_anndata(path, matrix, W, H)

    def write_figure(path: Path) -> None:
        from ..._plotting import plot_factorization, save_figure

        loss_curve = getattr(model, "loss_curve_", None)
        save_figure(plot_factorization(H, loss_curve, column_names=matrix.column_names), path)

    return {
        "W.csv": lambda path: write_activations(path, W, matrix),
        "H.csv": write_H,
        "top_features.csv": write_top_features,
        "ranks.csv": write_ranks,
        "stability.csv": write_stability,
        "report.html": write_html,
        "nmf_model.npz": lambda path: save(model, path),
        "nmf.h5ad": write_h5ad,
        "parts.png": write_figure,
    }
