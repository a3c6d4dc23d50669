"""Train and test the columns of the vocalization tables, with shared feature extraction."""

from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV

from ..._progress import ProgressCallback, report_progress
from ..._runtime import limit_blas_threads
from ...speech.estimator import choose_common_sample_rate
from ...speech.vocalizations.features import ActivationFeatures
from ...speech.vocalizations.recipes import get_recipe
from ...speech.vocalizations.svm import ScaledSVM
from ...speech.vocalizations.training import generate_examples
from ..corpus import Corpus
from ..metrics import mean_recall
from ..results import Spectra
from ..splits import Fold
from .vocalization_protocol import Plan

LOSS_NAMES = {"frobenius": "Euclidean", "kullback-leibler": "KL"}


class System(NamedTuple):
    """One column of a table: activations (unless `loss` is None), MFCC functionals, or both."""

    loss: str | None
    size: str
    with_mfcc: bool

    @property
    def name(self) -> str:
        if self.loss is None:
            return "M"
        return f"M+{self.size}" if self.with_mfcc else f"{LOSS_NAMES[self.loss]} {self.size}"


class FeatureCache:
    """Analyses each clip and its training copies once, and learns each dictionary once for a training set.

    `labels` and the feature blocks have a row for each clip and for each copy.
    """

    def __init__(
        self,
        corpus: Corpus,
        selected_indices: NDArray[np.intp],
        prototype: ActivationFeatures,
        sizes: dict[str, dict[str, int]],
    ) -> None:
        clip_labels = np.array(corpus.labels)
        self.recipe = get_recipe(prototype.recipe)
        self.sample_rate = choose_common_sample_rate(corpus.clips, clip_labels, None)
        examples = generate_examples(
            corpus.clips, selected_indices, self.recipe, self.sample_rate, prototype.random_state
        )
        with limit_blas_threads():
            descriptions, clip_indices, is_copy = zip(*examples, strict=True)
        self._frames, functionals, durations = zip(*descriptions, strict=True)
        self._clip_indices, self._is_copy = np.array(clip_indices), np.array(is_copy)
        self.labels = clip_labels[selected_indices][self._clip_indices]
        self._functionals = np.array(functionals, np.float64)
        self._durations = [np.array(durations)] if durations[0] else []
        self._prototype, self._sizes = prototype, sizes
        self._train = np.array([], np.intp)
        self._solved: dict[tuple[str | None, str], tuple[ActivationFeatures, NDArray[np.float64]]] = {}

    def select_rows(self, fold: Fold) -> Fold:
        """Return the rows of the fold's training clips with their copies, and of its test clips alone."""
        train, test = fold
        return np.flatnonzero(np.isin(self._clip_indices, train)), np.flatnonzero(~self._is_copy)[test]

    def compute_blocks(self, system: System, train: NDArray[np.intp]) -> list[NDArray[np.float64]]:
        """Return the system's features for every row, with dictionaries learned from the rows `train`."""
        if system.loss is None:
            return [self._functionals, *self._durations]
        if not np.array_equal(train, self._train):
            self._train, self._solved = train, {}
        key = system.loss, system.size
        if key not in self._solved:
            model = clone(self._prototype)
            model.set_params(beta_loss=system.loss, n_components=self._sizes[system.size])
            labelled_sequences = ((self._frames[row], self.labels[row]) for row in train)
            model.fit_frames(labelled_sequences, np.unique(self.labels[train]), self.recipe, self.sample_rate)
            self._solved[key] = model, model.transform_frames(self._frames)
        activations = self._solved[key][1]
        return [activations, *([self._functionals] if system.with_mfcc else []), *self._durations]

    def get_spectra(self, system: System) -> list[Spectra]:
        """Return each class's dictionary, as learned from the last training set."""
        model = self._solved[system.loss, system.size][0]
        frequencies = self.recipe.analysis.compute_frequencies(self.sample_rate)
        spectra = model.components_
        if spectra.shape[1] > len(frequencies):
            spectra = spectra.reshape(len(spectra), -1, len(frequencies))
        component_labels = model.component_labels_
        return [
            Spectra(label, frequencies, spectra[component_labels == label])
            for label in np.unique(component_labels).tolist()
        ]


def run_systems(
    systems: list[System], plan: Plan, features: FeatureCache, kernel: str, progress: ProgressCallback | None
) -> tuple[dict[System, NDArray[Any]], dict[System, GridSearchCV]]:
    """Return each system's predictions for the test clips in fold order, and its search on the dev set."""
    predictions: dict[System, list[NDArray[Any]]] = {system: [] for system in systems}
    searches = {}
    folds = plan.folds if plan.development is None else [plan.development, *plan.folds]
    for fold, system in report_progress(list(product(folds, systems)), progress):
        train, test = features.select_rows(fold)
        blocks = features.compute_blocks(system, train)
        X = np.hstack(blocks)
        svm = features.recipe.create_svm([block.shape[1] for block in blocks]).set_params(kernel=kernel)
        if fold is plan.development:
            searches[system] = _make_grid_search(svm, (train, test)).fit(X, features.labels)
            continue
        if searches:
            svm.set_params(**searches[system].best_params_)
        predictions[system].append(svm.fit(X[train], features.labels[train]).predict(X[test]))
    return {
        system: np.concatenate(fold_predictions) for system, fold_predictions in predictions.items()
    }, searches


def _make_grid_search(svm: ScaledSVM, fold: Fold) -> GridSearchCV:
    # The recipe's values come first, so that ties select them.
    grid = {"C": [svm.C, svm.C / 10, svm.C * 10]}
    if svm.kernel == "rbf":
        grid["relative_gamma"] = [svm.relative_gamma * factor for factor in (1, 0.25, 4)]
    scoring = make_scorer(mean_recall)
    return GridSearchCV(svm, grid, scoring=scoring, cv=[fold], refit=False, error_score="raise")
