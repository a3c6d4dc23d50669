"""Transformers from clips to one feature vector each."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from ..._audio.clips import Clip, as_clip_list
from ..._audio.spectral import Frames
from ..._progress import ProgressCallback, report_progress
from ..._runtime import limit_blas_threads
from ...decomposition import activation_features
from ..estimator import ClipTransformer, RandomSeed, check_choice, check_labels, choose_common_sample_rate
from ..features import learn_dictionary
from .analysis import analyze_clips
from .recipes import VocalizationRecipe, get_recipe
from .training import select_training_clips

type DictionarySizes = int | Mapping[Any, int] | Sequence[int]


class MFCCFunctionals(ClipTransformer):
    """Summarize each clip's 13 MFCCs and their first and second deltas.

    Parameters
    ----------
    recipe : {"tuned", "paper"}
        "paper" gives 273 features: each track's mean, its standard deviation and its value at five
        equidistant frames. "tuned" adds slower deltas, and gives 130: each track's mean and log deviation,
        weighted by loudness.
    sample_rate : int, optional
        As in `VocalizationClassifier`.

    Attributes
    ----------
    sample_rate_ : int
    recipe_ : VocalizationRecipe

    Examples
    --------
    >>> from fastnmf.speech import synthetic_vocalizations
    >>> MFCCFunctionals(recipe="paper").fit_transform(synthetic_vocalizations().clips).shape
    (72, 273)
    """

    def __init__(self, *, recipe: str = "tuned", sample_rate: int | None = None) -> None:
        self.recipe = recipe
        self.sample_rate = sample_rate

    def fit(self, X: Iterable[Clip], y: ArrayLike | None = None) -> Self:
        """Choose the sample rate; there is nothing else to learn."""
        recipe, clips = get_recipe(self.recipe), as_clip_list(X)
        labels = np.zeros(len(clips)) if y is None else np.asarray(y).ravel()
        self.sample_rate_ = choose_common_sample_rate(clips, labels, self.sample_rate)
        self.recipe_ = recipe
        return self

    def transform(self, X: Iterable[Clip]) -> NDArray[np.float64]:
        """Return the features of the clips, of shape (n_clips, n_features)."""
        check_is_fitted(self)
        descriptions = analyze_clips(as_clip_list(X), self.recipe_.analysis, self.sample_rate_)
        with limit_blas_threads():
            return np.array([description.functionals for description in descriptions], np.float64)

    def get_feature_names_out(self, input_features: object = None) -> NDArray[np.object_]:
        """Return names such as `delta_mfcc3_mean`."""
        recipe = self.recipe_ if hasattr(self, "recipe_") else get_recipe(self.recipe)
        return np.array(recipe.analysis.get_functional_names(), object)


class ActivationFeatures(ClipTransformer):
    """Learn a dictionary of spectra for each class, and measure each spectrum's activation in a clip.

    A clip is solved with the joined dictionary fixed. Its features are the Euclidean norms of the
    activations over time, scaled to sum to 1.

    Parameters
    ----------
    n_components : int, or one int for each class
        The size of each class's dictionary: a mapping from labels, or a sequence in their sorted order.
    recipe : {"tuned", "paper"}
        "paper" models magnitude spectra. "tuned" models patches of the mel spectrogram that span a third
        of a second, and returns each feature a as log(1 + a / mean).
    beta_loss : {"kullback-leibler", "frobenius"}
    solver : str
        As in `fastnmf.NMF`. "mu" gives Lee and Seung's updates, as in the paper. "auto" solves a clip in
        15 iterations; the others run until they converge.
    sample_rate : int, optional
        As in `VocalizationClassifier`.
    random_state : int or RandomState, optional

    Attributes
    ----------
    components_ : array of shape (n_spectra, n_values)
        The joined dictionary.
    component_labels_ : array of shape (n_spectra,)
        The class from which each row was learned.
    activation_solver_ : ActivationSolver
    sample_rate_ : int
    recipe_ : VocalizationRecipe

    Examples
    --------
    >>> from fastnmf.speech import synthetic_vocalizations
    >>> clips, labels, *_ = synthetic_vocalizations(n_speakers=2)
    >>> features = ActivationFeatures(5, recipe="paper").fit_transform(clips, labels)
    >>> features.shape, bool(np.allclose(features.sum(axis=1), 1))
    ((24, 20), True)
    """

    def __init__(
        self,
        n_components: DictionarySizes = 20,
        *,
        recipe: str = "tuned",
        beta_loss: str = "kullback-leibler",
        solver: str = "auto",
        sample_rate: int | None = None,
        random_state: RandomSeed = None,
    ) -> None:
        self.n_components = n_components
        self.recipe = recipe
        self.beta_loss = beta_loss
        self.solver = solver
        self.sample_rate = sample_rate
        self.random_state = random_state

    def fit(self, X: Iterable[Clip], y: ArrayLike) -> Self:
        """Learn the dictionaries from the clips that last at least 100 ms."""
        recipe, clips = get_recipe(self.recipe), as_clip_list(X)
        labels = check_labels(y, clips)
        indices = select_training_clips(clips, labels)
        sample_rate = choose_common_sample_rate(clips, labels, self.sample_rate)
        sequences = (item.frames for item in analyze_clips(clips, recipe.analysis, sample_rate, indices))
        with limit_blas_threads():
            self.fit_frames(
                zip(sequences, labels[indices], strict=True), np.unique(labels), recipe, sample_rate
            )
        return self

    def transform(self, X: Iterable[Clip]) -> NDArray[np.float64]:
        """Return the features of the clips, of shape (n_clips, n_spectra)."""
        check_is_fitted(self)
        descriptions = analyze_clips(as_clip_list(X), self.recipe_.analysis, self.sample_rate_)
        with limit_blas_threads():
            return self.transform_frames(description.frames for description in descriptions)

    def get_feature_names_out(self, input_features: object = None) -> NDArray[np.object_]:
        """Return names such as `nmf7_laughter`."""
        check_is_fitted(self)
        return np.array([f"nmf{index}_{label}" for index, label in enumerate(self.component_labels_)], object)

    def fit_frames(
        self,
        labelled_sequences: Iterable[tuple[Frames, Any]],
        classes: NDArray[Any],
        recipe: VocalizationRecipe,
        sample_rate: int,
        progress: ProgressCallback | None = None,
    ) -> list[Frames]:
        """`fit` for (frames, label) pairs from `recipe`'s analysis; `classes` are the sorted labels.

        Returns the sequences as views of the training matrices, so that they need not be stored twice.
        """
        check_choice("beta_loss", self.beta_loss, ("kullback-leibler", "frobenius"))
        sizes = resolve_dictionary_sizes(self.n_components, classes.tolist())
        solver = recipe.create_activation_solver(self.beta_loss, self.solver)
        matrices, views = _concatenate_by_class(labelled_sequences, classes)
        self.components_ = np.vstack(
            [
                learn_dictionary(matrix, size, solver, self.random_state, recipe.max_dictionary_frames)
                for matrix, size in report_progress(list(zip(matrices, sizes, strict=True)), progress)
            ]
        )
        self.component_labels_ = np.repeat(classes, sizes)
        self.recipe_, self.activation_solver_, self.sample_rate_ = recipe, solver, sample_rate
        return views

    def transform_frames(self, sequences: Iterable[Frames]) -> NDArray[np.float64]:
        """`transform` for the frames from the recipe's analysis."""
        fractions = activation_features(sequences, self.components_, **asdict(self.activation_solver_))
        fractions = fractions.astype(np.float64)
        return np.log1p(fractions * fractions.shape[1]) if self.recipe_.log_activations else fractions


def resolve_dictionary_sizes(n_components: DictionarySizes, classes: Sequence[Any]) -> list[int]:
    """Return one dictionary size for each of the sorted classes."""
    if isinstance(n_components, Mapping):
        if missing := [label for label in classes if label not in n_components]:
            raise ValueError(f"n_components gives no size for the class {missing[0]!r}")
        sizes = [n_components[label] for label in classes]
    else:
        sizes = np.repeat(n_components, 1 if np.ndim(n_components) else len(classes)).tolist()
        if len(sizes) != len(classes):
            raise ValueError(f"n_components has {len(sizes)} sizes for the {len(classes)} classes {classes}")
    return [int(check_scalar(size, "n_components", Integral, min_val=1)) for size in sizes]


def _concatenate_by_class(
    labelled_sequences: Iterable[tuple[Frames, Any]], classes: NDArray[Any]
) -> tuple[list[Frames], list[Frames]]:
    """Return one matrix for each class, and each sequence as a view of its class's matrix."""
    # A bytearray grows in place. Concatenating arrays would hold ten hours of spectra twice.
    buffers = [bytearray() for _ in classes]
    spans = []
    for frames, label in labelled_sequences:
        code = np.searchsorted(classes, label)
        start = len(buffers[code]) // frames[0].nbytes
        spans.append((code, slice(start, start + len(frames))))
        buffers[code] += frames.data
    matrices = [np.frombuffer(buffer, np.float32).reshape(-1, frames.shape[1]) for buffer in buffers]
    return matrices, [matrices[code][span] for code, span in spans]
