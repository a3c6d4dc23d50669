"""The word error rate on transcribed strings of words."""

from itertools import product

import numpy as np

from ..._audio.clips import format_clip_name
from ..._progress import ProgressCallback, report_progress
from ...speech import WordRecognizer
from ..corpus import Corpus
from ..results import Misclassification, Results, Table
from ..sequence_metrics import WordErrors, count_word_errors
from .protocol import FEATURE_SYSTEMS, make_test_folds
from .speakers import make_speaker_table


def evaluate_strings(
    corpus: Corpus,
    *,
    model: WordRecognizer | None = None,
    random_state: int | None = 0,
    progress: ProgressCallback | None = None,
) -> Results:
    """Measure the word error rate of `WordRecognizer.transcribe`, with MFCCs, NMF features and both.

    Parameters
    ----------
    corpus : Corpus
        Each label is a transcript, with spaces between its words. If the corpus has splits, the test split
        is scored. Otherwise it is cross-validated, with each known speaker in one fold.
    model : WordRecognizer, optional
        Score this fitted model, and train nothing.
    random_state : int, optional
    progress : callable, optional
        Called as `progress(done, total)`.
    """
    transcripts = [label.split() for label in corpus.labels]
    folds, description = make_test_folds(corpus, corpus.speakers, random_state, is_fitted=model is not None)
    systems = FEATURE_SYSTEMS if model is None else {"Model": model.features}
    hypotheses: dict[str, dict[int, list[str]]] = {name: {} for name in systems}
    vocabulary: set[str] = set()
    for (train, test), name in report_progress(list(product(folds, systems)), progress):
        recognizer = model or WordRecognizer(systems[name], random_state=random_state).fit(
            [corpus.clips[index] for index in train], [transcripts[index] for index in train]
        )
        vocabulary.update(map(str, recognizer.classes_))
        for index in test.tolist():
            hypotheses[name][index] = [str(word.label) for word in recognizer.transcribe(corpus.clips[index])]

    test_indices = np.sort(np.concatenate([test for _, test in folds])).tolist()
    errors = {
        name: [count_word_errors(transcripts[index], words[index]) for index in test_indices]
        for name, words in hypotheses.items()
    }
    word_counts = [len(transcripts[index]) for index in test_indices]
    notes = [description, f"{len(test_indices)} strings with {sum(word_counts)} words were tested."]
    if unknown := sorted({word for index in test_indices for word in transcripts[index]} - vocabulary):
        notes.append(f"These words were never trained, so they count as errors: {', '.join(unknown)}.")
    return Results(
        title="Connected words",
        notes=notes,
        tables=[_make_error_table(errors)],
        comparisons=[],
        confusions={},
        mistakes={
            name: [
                Misclassification(format_clip_name(corpus.clips[i], i), corpus.labels[i], " ".join(words[i]))
                for i in test_indices
                if words[i] != transcripts[i]
            ]
            for name, words in hypotheses.items()
        },
        spectra=[],
        settings=model.get_params() if model else {"random_state": random_state},
        speaker_scores=make_speaker_table(
            corpus.subset(test_indices).speakers,
            {name: [e.word_count - e.error_count for e in counts] for name, counts in errors.items()},
            totals=word_counts,
            title="Word accuracy (100 minus the word error rate) for each speaker",
            unit="Words",
        ),
    )


def _make_error_table(errors: dict[str, list[WordErrors]]) -> Table:
    rows: dict[str, list[float | None]] = {}
    for name, counts in errors.items():
        total = WordErrors(*np.sum(counts, axis=0).tolist())
        string_accuracy = 100 * sum(not each.error_count for each in counts) / len(counts)
        rows[name] = [*(100 * n / total.word_count for n in (total.error_count, *total[:3])), string_accuracy]
    columns = ["Word error rate", "Substitutions", "Deletions", "Insertions", "Strings correct"]
    return Table("Errors in percent", columns, rows, "The first four are relative to the reference words.")
