"""Classify speech, laughter, coughs and other vocalizations, after Schuller and Weninger (2010)."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from ..._audio.clips import Clip, as_clip_list
from ..._audio.spectral import Frames
from ..._progress import ProgressCallback
from ..._runtime import limit_blas_threads
from ..calibration import Calibration, check_false_rejection_rate
from ..estimator import (
    FEATURE_SETS,
    ClipEstimator,
    RandomSeed,
    check_choice,
    check_labels,
    check_two_classes,
    choose_common_sample_rate,
)
from ..features import assemble_features
from .analysis import ClipDescription, analyze_clips
from .confidence import calibrate_svm, compute_acceptance
from .features import ActivationFeatures, DictionarySizes, MFCCFunctionals
from .recipes import VocalizationRecipe, get_recipe
from .svm import ScaledSVM
from .training import TrainingExample, generate_examples, generate_noise_references, select_training_clips


class VocalizationClassifier(ClassifierMixin, ClipEstimator):
    """Label whole clips by their NMF activation features and MFCC functionals, with an SVM.

    A clip is a path, an `AudioFile` or a `(signal, rate)` pair.

    Parameters
    ----------
    features : {"nmf+mfcc", "nmf", "mfcc"}
    recipe : {"tuned", "paper"}
        "tuned" suppresses noise and clicks, and also trains on noisy and band-limited copies of the clips.
        "paper" has the paper's features and classifier.
    n_components : int, or one int for each class
        The size of each class's dictionary: a mapping from labels, or a sequence in their sorted order.
    beta_loss : {"kullback-leibler", "frobenius"}
    solver : str
        As in `fastnmf.NMF`. "mu" gives Lee and Seung's updates, as in the paper.
    kernel : {"rbf", "linear"}
    C, relative_gamma : float, optional
        As in `ScaledSVM`. By default the recipe's.
    sample_rate : int, optional
        Clips are resampled to this. By default the highest rate that 90% of every class's training clips
        reach, at most 16 kHz.
    false_rejection_rate : float
        `predict` returns `unknown_label` for clips that resemble the training clips less than all but this
        fraction of held-out ones did. 0 rejects nothing. It may be changed after `fit`.
    unknown_label : str or int
    random_state : int or RandomState, optional
        Seeds the initialization of the dictionaries, and the training copies.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
    sample_rate_ : int
    n_short_clips_ : int
        How many training clips were excluded for lasting less than 100 ms.
    activations_ : ActivationFeatures
        Unfitted where `features="mfcc"`.
    functionals_ : MFCCFunctionals
    svm_ : ScaledSVM
    noise_features_ : array of shape (n_noises, n_features), or None
        The features of synthetic noises, for rejection.
    calibration_ : Calibration
        None in a model of format version 1.

    Examples
    --------
    >>> from fastnmf.speech import synthetic_vocalizations
    >>> clips, labels, *_ = synthetic_vocalizations()
    >>> model = VocalizationClassifier(random_state=0).fit(clips[:-12], labels[:-12])
    >>> model.predict(clips[-4:]).tolist()
    ['breath', 'cough', 'laughter', 'speech']
    """

    def __init__(
        self,
        features: str = "nmf+mfcc",
        recipe: str = "tuned",
        *,
        n_components: DictionarySizes = 20,
        beta_loss: str = "kullback-leibler",
        solver: str = "auto",
        kernel: str = "rbf",
        C: float | None = None,
        relative_gamma: float | None = None,
        sample_rate: int | None = None,
        false_rejection_rate: float = 0.0,
        unknown_label: str | int = "unknown",
        random_state: RandomSeed = None,
    ) -> None:
        self.features = features
        self.recipe = recipe
        self.n_components = n_components
        self.beta_loss = beta_loss
        self.solver = solver
        self.kernel = kernel
        self.C = C
        self.relative_gamma = relative_gamma
        self.sample_rate = sample_rate
        self.false_rejection_rate = false_rejection_rate
        self.unknown_label = unknown_label
        self.random_state = random_state

    def fit(self, X: Iterable[Clip], y: ArrayLike, *, progress: ProgressCallback | None = None) -> Self:
        """Learn from the clips that last at least 100 ms. `progress(done, total)` counts dictionaries."""
        check_choice("features", self.features, FEATURE_SETS)
        check_false_rejection_rate(self.false_rejection_rate)
        recipe = get_recipe(self.recipe)
        self._create_svm(recipe, []).check_options()
        clips = as_clip_list(X)
        labels = check_labels(y, clips)
        check_two_classes(labels)
        indices = select_training_clips(clips, labels)
        sample_rate = choose_common_sample_rate(clips, labels, self.sample_rate)
        examples = generate_examples(clips, indices, recipe, sample_rate, self.random_state)
        noise_references = list(generate_noise_references(recipe.analysis, sample_rate, self.random_state))
        self.fit_examples(examples, labels[indices], recipe, sample_rate, noise_references, progress)
        self.n_short_clips_ = len(clips) - len(indices)
        return self

    def predict(self, X: Iterable[Clip]) -> NDArray[Any]:
        """Return a label for each clip, however short: one of `classes_`, or `unknown_label`."""
        check_false_rejection_rate(self.false_rejection_rate)
        features = self.transform(X)
        labels = self.svm_.predict(features)
        if not self.false_rejection_rate:
            return labels
        return self._get_calibration().reject_labels(
            labels, self._compute_acceptance(features), self.false_rejection_rate, self.unknown_label
        )

    def predict_proba(self, X: Iterable[Clip]) -> NDArray[np.float64]:
        """Return the calibrated probability of each of `classes_`, given that a clip belongs to one."""
        features = self.transform(X)
        with limit_blas_threads():
            return self._get_calibration().compute_probabilities(self.svm_.compute_scores(features).margins)

    def score_samples(self, X: Iterable[Clip]) -> NDArray[np.float64]:
        """Return each clip's acceptance score, which is low for noise and for unknown sounds."""
        return self._compute_acceptance(self.transform(X))

    def transform(self, X: Iterable[Clip]) -> NDArray[np.float64]:
        """Return each clip's row of unscaled features: activations, functionals, then durations."""
        check_is_fitted(self)
        descriptions = analyze_clips(as_clip_list(X), self.functionals_.recipe_.analysis, self.sample_rate_)
        with limit_blas_threads():
            return self.transform_descriptions(descriptions)

    def get_feature_names_out(self, input_features: object = None) -> NDArray[np.object_]:
        """Return the name of each column of `transform`."""
        check_is_fitted(self)
        names = assemble_features(
            self.features,
            nmf=self.activations_.get_feature_names_out,
            mfcc=self.functionals_.get_feature_names_out,
        )
        return np.concatenate([*names, np.array(self.functionals_.recipe_.analysis.DURATION_NAMES, object)])

    def fit_examples(
        self,
        examples: Iterable[TrainingExample],
        clip_labels: NDArray[Any],
        recipe: VocalizationRecipe,
        sample_rate: int,
        noise_references: Sequence[ClipDescription] = (),
        progress: ProgressCallback | None = None,
    ) -> Self:
        """`fit` for examples from `recipe`'s analysis. Their `clip_index` selects from `clip_labels`."""
        classes, clip_codes = np.unique(clip_labels, return_inverse=True)
        activations = ActivationFeatures(
            **{name: getattr(self, name) for name in ActivationFeatures().get_params()}
        )
        clip_indices: list[int] = []
        is_copy: list[bool] = []

        def iterate_descriptions() -> Iterator[ClipDescription]:
            for example in examples:
                clip_indices.append(example.clip_index)
                is_copy.append(example.is_copy)
                yield example.description

        def fit_activations(sequences: Iterable[Frames]) -> NDArray[np.float64]:
            labelled_sequences = ((frames, clip_labels[clip_indices[-1]]) for frames in sequences)
            views = activations.fit_frames(labelled_sequences, classes, recipe, sample_rate, progress)
            return activations.transform_frames(views)

        with limit_blas_threads():
            blocks = self._compute_blocks(iterate_descriptions(), fit_activations)
            features, codes = np.hstack(blocks), clip_codes[clip_indices]
            svm = self._create_svm(recipe, [block.shape[1] for block in blocks])
            noise_features = None
            if noise_references:
                noise_features = np.hstack(
                    self._compute_blocks(noise_references, activations.transform_frames)
                )
            self.calibration_ = calibrate_svm(
                svm,
                features,
                codes,
                np.array(clip_indices),
                np.array(is_copy),
                noise_features,
                recipe.novelty_weight,
            )
            self.noise_features_ = noise_features
            self.svm_ = svm.fit(features, classes[codes])
        self.functionals_ = MFCCFunctionals(recipe=self.recipe, sample_rate=sample_rate)
        self.functionals_.recipe_, self.functionals_.sample_rate_ = recipe, sample_rate
        self.activations_, self.classes_, self.sample_rate_ = activations, classes, sample_rate
        return self

    def transform_descriptions(self, descriptions: Iterable[ClipDescription]) -> NDArray[np.float64]:
        """`transform` for descriptions from the recipe's analysis."""
        return np.hstack(self._compute_blocks(descriptions, self.activations_.transform_frames))

    def _create_svm(self, recipe: VocalizationRecipe, block_sizes: list[int]) -> ScaledSVM:
        overrides = {"kernel": self.kernel, "C": self.C, "relative_gamma": self.relative_gamma}
        svm = recipe.create_svm(block_sizes)
        return svm.set_params(**{name: value for name, value in overrides.items() if value is not None})

    def _compute_acceptance(self, features: NDArray[np.float64]) -> NDArray[np.float64]:
        with limit_blas_threads():
            return compute_acceptance(
                self.svm_, features, self.noise_features_, self.functionals_.recipe_.novelty_weight
            )

    def _get_calibration(self) -> Calibration:
        if self.calibration_ is None:
            raise ValueError("A model of format version 1 has no probabilities or rejection; train it again")
        return self.calibration_

    def _compute_blocks(
        self,
        descriptions: Iterable[ClipDescription],
        solve: Callable[[Iterable[Frames]], NDArray[np.float64]],
    ) -> list[NDArray[np.float64]]:
        """Return the blocks of features from one pass over `descriptions`, without retaining their frames."""
        functionals, durations = [], []

        def iterate_frames() -> Iterator[Frames]:
            for description in descriptions:
                functionals.append(description.functionals)
                durations.append(description.durations)
                yield description.frames

        if "nmf" not in self.features:
            deque(iterate_frames(), maxlen=0)
        blocks = assemble_features(
            self.features, nmf=lambda: solve(iterate_frames()), mfcc=lambda: np.array(functionals, np.float64)
        )
        return [*blocks, np.array(durations)] if durations[0] else blocks
