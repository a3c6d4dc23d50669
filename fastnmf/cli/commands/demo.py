"""`fastnmf demo`."""

import time
import warnings
from argparse import Namespace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ... import evaluation, speech
from ..._progress import show_progress_bar
from ..arguments import Subparsers, add_command
from ..console import describe_missing_extras, require_extras
from ..outputs import check_outputs

_RANK = 16
_REPEAT_COUNT = 3
_LOSSES = {"frobenius": "Euclidean", "kullback-leibler": "Kullback-Leibler"}
_FIGURE_NAMES = ("race.png", "vocalizations.png", "words.png")


class _TimedFit(NamedTuple):
    seconds: float
    loss: float
    components: np.ndarray


def add_parser(subparsers: Subparsers) -> None:
    parser = add_command(
        subparsers,
        "demo",
        "compare with scikit-learn on its digits",
        "With the speech extra, also run both speech systems on synthetic corpora.",
        example="--out figures",
        handler=run_command,
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="save the figures in this directory")


def run_command(arguments: Namespace) -> None:
    output_directory: Path | None = arguments.out
    if output_directory:
        require_extras("plot")
        check_outputs([output_directory / name for name in _FIGURE_NAMES], inputs=[])
        output_directory.mkdir(parents=True, exist_ok=True)
    _compare_with_sklearn(output_directory)
    if missing := describe_missing_extras("speech"):
        print(f"\nThe speech systems need {missing}")
    else:
        _evaluate_speech_systems(output_directory)
    if output_directory:
        print(f"\nThe pictures are in {output_directory}.")


def _compare_with_sklearn(output_directory: Path | None) -> None:
    import sklearn.decomposition
    from sklearn.datasets import load_digits

    from ...decomposition import NMF
    from ...evaluation.reporting.text import format_columns

    X = load_digits().data
    size = f"{len(X)} x {X.shape[1]}"
    print(f"scikit-learn's digits, {size}, rank {_RANK}, defaults, best of {_REPEAT_COUNT} runs.")
    for loss, loss_name in _LOSSES.items():
        # scikit-learn's default solver supports only the Euclidean loss.
        sklearn_solver = "cd" if loss == "frobenius" else "mu"
        baseline = _time_fit(
            sklearn.decomposition.NMF(_RANK, beta_loss=loss, solver=sklearn_solver, random_state=0), X
        )
        fits = {"scikit-learn": baseline, "fastnmf": _time_fit(NMF(_RANK, beta_loss=loss, random_state=0), X)}
        rows = [
            [
                library,
                f"{1000 * fit.seconds:.1f} ms",
                f"{fit.loss:,.0f}",
                f"{baseline.seconds / fit.seconds:.1f}x",
            ]
            for library, fit in fits.items()
        ]
        print(f"\n{format_columns([[f'{loss_name:16}', 'time', 'loss', 'speed'], *rows])}", flush=True)
    if output_directory:
        from ..._plotting import plot_speed_comparison, save_figure

        seconds = {library: fit.seconds for library, fit in fits.items()}
        images = {library: fit.components.reshape(-1, 8, 8) for library, fit in fits.items()}
        save_figure(
            plot_speed_comparison(seconds, images, title=f"Digits, {loss_name} loss"),
            output_directory / "race.png",
        )


def _time_fit(model: Any, X: np.ndarray) -> _TimedFit:
    from scipy.special import kl_div
    from sklearn.exceptions import ConvergenceWarning

    seconds = []
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        for _ in range(_REPEAT_COUNT):
            start = time.perf_counter()
            W = model.fit_transform(X)
            seconds.append(time.perf_counter() - start)
    # The same formula scores both libraries.
    reconstruction = np.maximum(W @ model.components_, np.finfo(np.float32).eps)
    losses = (X - reconstruction) ** 2 / 2 if model.beta_loss == "frobenius" else kl_div(X, reconstruction)
    return _TimedFit(min(seconds), float(losses.sum()), model.components_)


def _evaluate_speech_systems(output_directory: Path | None) -> None:
    from ...evaluation.reporting.text import format_table

    vocalizations = evaluation.Corpus(*speech.synthetic_vocalizations(n_speakers=4, n_takes=2))
    with show_progress_bar("Vocalizations") as progress:
        vocalization_results = evaluation.evaluate_vocalizations(vocalizations, sizes=[5], progress=progress)
    print(f"\nVocalizations, on a synthetic corpus. {vocalization_results.notes[0]}")
    print(format_table(vocalization_results.tables[1]))

    with show_progress_bar("Words") as progress:
        word_corpus = evaluation.Corpus(*speech.synthetic_words(n_speakers=4, n_takes=2))
        word_results = evaluation.evaluate_words(word_corpus, progress=progress)
    print(f"\nWords, on a synthetic corpus.\n{format_table(word_results.tables[1])}")
    if output_directory:
        from ..._plotting import save_figure
        from ...evaluation.reporting.plots import plot_scatter, plot_spectra

        save_figure(plot_spectra(vocalization_results.spectra), output_directory / "vocalizations.png")
        save_figure(plot_scatter(word_results.scatter), output_directory / "words.png")
