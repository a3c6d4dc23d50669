"""Tables 1 and 2 of Schuller and Weninger (2010), for any corpus."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._audio.clips import as_clip_list
from ..._progress import ProgressCallback
from ...speech.estimator import check_choice, check_two_classes
from ...speech.vocalizations.features import ActivationFeatures, DictionarySizes, resolve_dictionary_sizes
from ...speech.vocalizations.recipes import get_recipe
from ...speech.vocalizations.training import select_clips_by_duration
from ..corpus import Corpus
from ..metrics import class_recalls, confusion, mcnemar, mean_recall
from ..results import Comparison, Results, Table, find_misclassifications
from .speakers import make_speaker_table
from .vocalization_protocol import make_plan
from .vocalization_systems import LOSS_NAMES, FeatureCache, System, run_systems


def evaluate_vocalizations(
    corpus: Corpus,
    *,
    recipe: str = "tuned",
    sizes: Sequence[DictionarySizes] = (10, 15, 20),
    protocol: str = "auto",
    combined_loss: str = "kullback-leibler",
    solver: str = "auto",
    kernel: str = "rbf",
    random_state: int | None = 0,
    progress: ProgressCallback | None = None,
) -> Results:
    """Compare KL with Euclidean activations (Table 1), and MFCCs with and without activations (Table 2).

    Parameters
    ----------
    corpus : Corpus
        Clips under 100 ms are excluded, and the notes count them.
    recipe, solver, kernel : str
        As in `VocalizationClassifier`.
    sizes : sequence
        An `n_components` for each column. Columns are named by the joined dictionary's size, such as N100.
    protocol : {"auto", "split", "cross-validation"}
        "split" uses the corpus's train, dev and test sets, or else `split_by_speaker`'s. It chooses each
        SVM's C and gamma on dev, then refits on train and dev. "cross-validation" uses `speaker_folds` and
        the recipe's settings. "auto" takes "split" where splits are given, or where there are at least
        three speakers and 150 clips of each class.
    combined_loss : {"kullback-leibler", "frobenius"}
        The loss of Table 2's activations.
    random_state : int, optional
        Seeds the folds and the dictionaries.
    progress : callable, optional
        Called as `progress(done, total)`.

    Returns
    -------
    Results
        Recalls are in percent.

    Examples
    --------
    >>> from fastnmf.speech import synthetic_vocalizations
    >>> corpus = Corpus(*synthetic_vocalizations(n_speakers=3, n_takes=2))
    >>> evaluate_vocalizations(corpus, sizes=[2, 3]).tables[1].columns
    ['M', 'M+N8', 'M+N12']
    """
    check_choice("protocol", protocol, ("auto", "split", "cross-validation"))
    check_choice("combined_loss", combined_loss, LOSS_NAMES)
    options = get_recipe(recipe)
    options.create_svm().set_params(kernel=kernel).check_options()
    labels = np.array(corpus.labels)
    selected_indices = select_clips_by_duration(as_clip_list(corpus.clips), labels)
    classes = np.unique(labels).tolist()
    check_two_classes(labels)
    named_sizes = _name_sizes(sizes, classes)
    plan = make_plan(corpus.subset(selected_indices), protocol, random_state)
    prototype = ActivationFeatures(recipe=recipe, solver=solver, random_state=random_state)
    features = FeatureCache(corpus, selected_indices, prototype, named_sizes)

    nmf_systems = [System(loss, size, False) for loss in LOSS_NAMES for size in named_sizes]
    mfcc = System(None, "", True)
    combined = [System(combined_loss, size, True) for size in named_sizes]
    predictions, searches = run_systems([*nmf_systems, mfcc, *combined], plan, features, kernel, progress)

    test_indices = selected_indices[np.concatenate([test for _, test in plan.folds])]
    order = np.argsort(test_indices)
    test_indices, predictions = (
        test_indices[order],
        {system: y_pred[order] for system, y_pred in predictions.items()},
    )
    y_true = labels[test_indices]
    pairs = [(nmf_systems[len(named_sizes) + i], nmf_systems[i]) for i in range(len(named_sizes))]
    pairs += [(system, mfcc) for system in combined]
    best_system = max(combined, key=lambda system: searches[system].best_score_) if searches else combined[-1]
    reported_systems = [best_system, mfcc, best_system._replace(with_mfcc=False)]

    notes = [
        plan.description,
        f"{len(test_indices)} of {len(corpus)} clips were tested. "
        f"{len(corpus) - len(selected_indices)} left out for lasting less than 100 ms.",
    ]
    if corpus.speakers is None:
        notes.append("Speakers are not known, so the same voice may be both trained on and tested.")
    if searches:
        notes.append(f"Of the combined systems, {best_system.name} was the best on the dev set.")
    return Results(
        title=f"Vocalizations, {recipe} recipe",
        notes=notes,
        tables=[
            _make_recall_table(
                "Table 1. Recall (%) with activation features alone",
                y_true,
                {system.name: predictions[system] for system in nmf_systems},
                "N is the number of spectra in the joined dictionary.",
            ),
            _make_recall_table(
                "Table 2. Recall (%) with MFCC functionals (M), without and with activation features",
                y_true,
                {system.name: predictions[system] for system in [mfcc, *combined]},
                f"The activations minimize the {LOSS_NAMES[combined_loss]} loss.",
            ),
        ],
        comparisons=[
            Comparison(a.name, b.name, mcnemar(y_true, predictions[a], predictions[b])) for a, b in pairs
        ],
        confusions={system.name: confusion(y_true, predictions[system]) for system in reported_systems},
        mistakes={
            system.name: find_misclassifications(corpus, test_indices.tolist(), predictions[system])
            for system in reported_systems
        },
        spectra=features.get_spectra(best_system),
        settings={
            "recipe": recipe,
            "sample_rate": features.sample_rate,
            "n_components": named_sizes,
            "combined_loss": combined_loss,
            "solver": solver,
            "kernel": kernel,
            "svm": {system.name: search.best_params_ for system, search in searches.items()}
            or {"C": options.C, "relative_gamma": options.relative_gamma},
            "random_state": random_state,
            "short_clips": len(corpus) - len(selected_indices),
        },
        speaker_scores=make_speaker_table(
            corpus.subset(test_indices).speakers,
            {system.name: predictions[system] == y_true for system in reversed(reported_systems)},
        ),
    )


def _name_sizes(sizes: Sequence[DictionarySizes], classes: list[str]) -> dict[str, dict[str, int]]:
    """Return each entry as a size for each class, under the name of its column."""
    by_class = [dict(zip(classes, resolve_dictionary_sizes(size, classes), strict=True)) for size in sizes]
    named = {f"N{sum(size.values())}": size for size in by_class}
    if not named or len(named) < len(by_class):
        raise ValueError(f"sizes must give one or more dictionaries of different total sizes, not {sizes!r}")
    return named


def _make_recall_table(
    title: str, y_true: NDArray[Any], predictions: dict[str, NDArray[Any]], note: str
) -> Table:
    recalls = [class_recalls(y_true, labels) for labels in predictions.values()]
    rows: dict[str, list[float | None]] = {
        label: [100 * column[label] for column in recalls] for label in recalls[0]
    }
    name = "mean"
    while name in rows:  # a class may have this name
        name = f"({name})"
    rows[name] = [100 * mean_recall(y_true, labels) for labels in predictions.values()]
    return Table(title, list(predictions), rows, note)
