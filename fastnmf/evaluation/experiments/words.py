"""The experiment of Park, Kim, Lee, Koh and Hur (2003): NMF features against MFCCs on isolated words."""

from collections import defaultdict
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import LeaveOneGroupOut

from ..._audio.clips import as_clip_list, read_clip_info
from ..._progress import ProgressCallback, report_progress
from ...speech.words import WordRecognizer
from ..corpus import Corpus
from ..metrics import confusion, mcnemar
from ..results import Comparison, Results, Spectra, Table, find_misclassifications
from ..splits import Fold, speaker_folds
from .protocol import FEATURE_SYSTEMS
from .speakers import make_speaker_table
from .word_spread import extract_active_coefficients, make_scatter_plots, make_spread_table

_MAX_EXAMPLES_PER_WORD = 10
_MAX_FOLD_COUNT = 20


def evaluate_words(
    corpus: Corpus,
    *,
    recipe: str = "tuned",
    random_state: int | None = 0,
    progress: ProgressCallback | None = None,
) -> Results:
    """Compare MFCCs, NMF features and both: the paper's Table 2 and Figures 3 to 6, and speakers left out.

    Parameters
    ----------
    corpus : Corpus
        If it has splits, Table 2 trains on every clip that is not marked "test". Otherwise it trains on ten
        examples of each word from half of the speakers, as the paper does. Without speakers there are
        only totals.
    recipe : {"tuned", "paper"}
    random_state : int, optional
    progress : callable, optional
        `progress(done, total)` counts the models that have been trained and tested.

    Examples
    --------
    >>> from fastnmf.speech import synthetic_words
    >>> results = evaluate_words(Corpus(*synthetic_words(n_speakers=2, n_takes=1)), recipe="paper")
    >>> list(results.tables[0].rows)
    ['MFCC', 'NMF', 'NMF+MFCC']
    """
    clips = as_clip_list(corpus.clips)
    labels, all_indices = np.array(corpus.labels), np.arange(len(corpus))
    is_train, folds = select_training_clips(corpus), make_speaker_folds(corpus)
    held_out = np.flatnonzero(~is_train)

    has_mixed_rates = len({read_clip_info(clip, index=i).sample_rate for i, clip in enumerate(clips)}) > 1
    models = {}
    table_predictions = {name: np.empty_like(labels) for name in FEATURE_SYSTEMS}
    fold_predictions = {name: np.empty_like(labels) for name in FEATURE_SYSTEMS}
    runs = [
        (table_predictions, np.flatnonzero(is_train), all_indices),
        *((fold_predictions, *fold) for fold in folds),
    ]
    for (predictions, train, test), name in report_progress(list(product(runs, FEATURE_SYSTEMS)), progress):
        model = WordRecognizer(
            FEATURE_SYSTEMS[name], recipe, narrowband=has_mixed_rates, random_state=random_state
        )
        model.fit([clips[i] for i in train], labels[train])
        predictions[name][test] = model.predict([clips[i] for i in test])
        if predictions is table_predictions:
            models[name] = model

    speaker_scores = None
    tables, scatter = [_make_table_2(corpus, is_train, table_predictions)], []
    protocols = {"held-out clips": (held_out, table_predictions)}
    if folds:
        tables.append(_make_cross_validation_table(corpus, len(folds), fold_predictions))
        speaker_scores = make_speaker_table(
            corpus.speakers,
            {name: y_pred == labels for name, y_pred in fold_predictions.items()},
            title="Percent correct for each speaker, when left out",
        )
        protocols["speakers left out"] = (all_indices, fold_predictions)
        coefficients = extract_active_coefficients(models["NMF+MFCC"].frame_features_, clips)
        tables.append(make_spread_table(corpus, coefficients))
        scatter = make_scatter_plots(corpus, coefficients)

    comparisons, confusions, mistakes = [], {}, {}
    for (protocol, (test_indices, predictions)), name in product(protocols.items(), FEATURE_SYSTEMS):
        system, y_true, y_pred = f"{name}, {protocol}", labels[test_indices], predictions[name][test_indices]
        confusions[system] = confusion(y_true, y_pred)
        mistakes[system] = find_misclassifications(corpus, test_indices.tolist(), y_pred.tolist())
        if name != "MFCC":
            test_result = mcnemar(y_true, y_pred, predictions["MFCC"][test_indices])
            comparisons.append(Comparison(name, f"MFCC, {protocol}", test_result))

    features = models["NMF"].frame_features_
    components, rate = features.components_, features.sample_rate_
    assert components is not None
    return Results(
        title=f"Word recognition, {recipe} recipe",
        notes=_make_notes(corpus, is_train),
        tables=tables,
        comparisons=comparisons,
        confusions=confusions,
        mistakes=mistakes,
        spectra=[Spectra("All words", features.recipe_.make_frame_spec(rate).frequencies, components)],
        settings={
            "recipe": recipe,
            "random_state": random_state,
            "sample_rate": rate,
            "n_components": len(components),
            **{name: value for name, value in models["NMF"].hmms_.get_params().items() if np.isscalar(value)},
        },
        scatter=scatter,
        speaker_scores=speaker_scores,
    )


def select_training_clips(corpus: Corpus) -> NDArray[np.bool_]:
    """Return the mask of the clips on which Table 2 trains."""
    is_train = _select_paper_examples(corpus) if corpus.splits is None else np.array(corpus.splits) != "test"
    if is_train.all() or not is_train.any():
        raise ValueError(
            "The corpus leaves no clip to train on or none to test: it needs train and test splits, "
            "two speakers, or two clips of a word"
        )
    return is_train


def _select_paper_examples(corpus: Corpus) -> NDArray[np.bool_]:
    """Select up to ten examples of each word: the first takes of every second speaker, round-robin."""
    speakers = corpus.speakers or [""] * len(corpus)
    training_speakers = set(sorted(set(speakers))[::2])
    takes = defaultdict(list)
    for index, (word, speaker) in enumerate(zip(corpus.labels, speakers, strict=True)):
        if speaker in training_speakers:
            takes[word, speaker].append(index)
    candidates: dict[str, list[tuple[int, int]]] = defaultdict(list)
    for (word, _), indices in takes.items():
        # Half of a speaker's takes are reserved for the test.
        candidates[word] += enumerate(indices[: (len(indices) + 1) // 2])
    is_train = np.zeros(len(corpus), bool)
    for ranked_takes in candidates.values():
        is_train[[index for _, index in sorted(ranked_takes)[:_MAX_EXAMPLES_PER_WORD]]] = True
    return is_train


def make_speaker_folds(corpus: Corpus) -> list[Fold]:
    """Leave out each speaker, or groups of speakers to keep the time linear in the corpus's size."""
    speaker_count = len(set(corpus.speakers or ()))
    if speaker_count > _MAX_FOLD_COUNT:
        return speaker_folds(corpus, n_folds=_MAX_FOLD_COUNT)
    return list(LeaveOneGroupOut().split(corpus.labels, groups=corpus.speakers)) if speaker_count > 1 else []


def _make_table_2(corpus: Corpus, is_train: NDArray[np.bool_], predictions: dict[str, NDArray[Any]]) -> Table:
    is_known = is_unknown = np.zeros(len(corpus), bool)
    if corpus.speakers is not None:
        is_known = np.isin(corpus.speakers, np.array(corpus.speakers)[is_train])
        is_unknown = ~is_known
    columns = {
        "Trained speakers": is_known,
        "Other speakers": is_unknown,
        "Total": np.ones(len(corpus), bool),
        "Trained, held out": is_known & ~is_train,
        "Total, held out": ~is_train,
    }
    rows = {
        name: [_compute_percentage((y_pred == corpus.labels)[mask]) for mask in columns.values()]
        for name, y_pred in predictions.items()
    }
    note = "The first three columns test on the training clips too, as the paper does. The last two do not."
    return Table("Table 2: percent correct", list(columns), rows, note)


def _make_cross_validation_table(
    corpus: Corpus, fold_count: int, predictions: dict[str, NDArray[Any]]
) -> Table:
    speakers = np.array(corpus.speakers)
    names = np.unique(speakers)
    rows: dict[str, list[float | None]] = {}
    for system, y_pred in predictions.items():
        is_correct = y_pred == corpus.labels
        accuracies = [100 * float(is_correct[speakers == name].mean()) for name in names]
        rows[system] = [_compute_percentage(is_correct), min(accuracies), max(accuracies)]
    left_out = "one speaker" if fold_count == len(names) else f"one of {fold_count} groups of speakers"
    note = "Each model trains on every clip of the remaining speakers."
    return Table(
        f"Leaving {left_out} out: percent correct", ["Total", "Worst speaker", "Best speaker"], rows, note
    )


def _make_notes(corpus: Corpus, is_train: NDArray[np.bool_]) -> list[str]:
    training = corpus.subset(np.flatnonzero(is_train))
    source = "chosen as in the paper" if corpus.splits is None else "as the corpus's splits say"
    notes = [
        f"Table 2 trains on {len(training)} of {len(corpus)} clips, {source}. "
        f"The other {len(corpus) - len(training)} are held out."
    ]
    if corpus.speakers and training.speakers:
        trained_count, speaker_count = len(set(training.speakers)), len(set(corpus.speakers))
        notes.append(f"The training clips come from {trained_count} of {speaker_count} speakers.")
    if len(set(corpus.speakers or ())) < 2:
        notes.append("Leaving speakers out and Figures 3 to 6 need at least two known speakers.")
    if untrained := sorted(set(corpus.labels) - set(training.labels)):
        notes.append(f"These words have no training clip, so they count as wrong: {', '.join(untrained)}.")
    return notes


def _compute_percentage(is_correct: NDArray[np.bool_]) -> float | None:
    return 100 * float(is_correct.mean()) if len(is_correct) else None
