"""A transformer from clips to sequences of frame features, and its counterpart for streams."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import batched
from numbers import Integral
from typing import Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import TransformerMixin
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from ..._audio.clips import Clip, Signal, as_clip_list, choose_sample_rate
from ..._audio.normalization import BLOCK_FRAMES
from ..._audio.spectral import Frames, compute_deltas, compute_mfcc, get_dct_basis
from ..._audio.streaming import ContextStream, FrameExtractor
from ..estimator import FEATURE_SETS, ClipEstimator, RandomSeed, check_choice, select_recipe
from ..features import assemble_features, learn_dictionary
from .normalization import LocalNormalizer, detect_active_frames
from .recipes import BAND_COUNT, RECIPES, FeatureRecipe
from .spectra import read_mel_powers

_BATCH_CLIPS = 256  # one solve serves many clips, and memory stays bounded
_MU_ITERATIONS = 150  # multiplicative updates converge more slowly than the default solver's
_MAX_DICTIONARY_FRAMES = 10_000  # ample for a dictionary of at most 400 values


class FrameFeatures(TransformerMixin, ClipEstimator):
    """Describe each 10 ms frame by NMF activations of its 20 mel bands, by 10 MFCCs or by both, with deltas.

    Parameters
    ----------
    features : {"nmf+mfcc", "nmf", "mfcc"}
    recipe : {"tuned", "paper"}
        "paper" factorizes the bands' magnitudes and adds deltas. "tuned" normalizes and compresses the
        bands, separates each frame's level from its activations, and adds first and second deltas.
    n_components : int
        The rank, at most 20.
    solver : {"auto", "mu"}
        As in `fastnmf.NMF`. "mu" gives Lee and Seung's updates, as in the paper.
    sample_rate : int, optional
        By default the highest rate among the training clips, at most 16 kHz.
    random_state : int or RandomState, optional

    Attributes
    ----------
    components_ : array of shape (n_components, 20), or None for "mfcc"
        The learned spectra, of unit norm, in descending order of total activation.
    sample_rate_ : int
    recipe_ : FeatureRecipe
        The values that `transform` uses.

    Examples
    --------
    >>> from fastnmf.speech import synthetic_words
    >>> clips = synthetic_words(n_speakers=1).clips
    >>> transformer = FrameFeatures("nmf", "paper", random_state=0).fit(clips)
    >>> signal, rate = clips[0]
    >>> transformer.transform([(signal[: rate // 2], rate)])[0].shape
    (49, 20)
    """

    def __init__(
        self,
        features: str = "nmf+mfcc",
        recipe: str = "tuned",
        *,
        n_components: int = 10,
        solver: str = "auto",
        sample_rate: int | None = None,
        random_state: RandomSeed = None,
    ) -> None:
        self.features = features
        self.recipe = recipe
        self.n_components = n_components
        self.solver = solver
        self.sample_rate = sample_rate
        self.random_state = random_state

    def fit(self, X: Iterable[Clip], y: object = None) -> Self:
        """Learn one dictionary from the frames of all the clips."""
        recipe, clips = self.select_recipe(), as_clip_list(X)
        sample_rate = choose_sample_rate(clips, self.sample_rate)
        return self.fit_powers(read_mel_powers(clips, recipe, sample_rate), sample_rate)

    def transform(self, X: Iterable[Clip]) -> list[Frames]:
        """Return a float32 array of shape (n_frames, n_features) for each clip."""
        check_is_fitted(self)
        return list(self.transform_powers(read_mel_powers(as_clip_list(X), self.recipe_, self.sample_rate_)))

    def get_feature_names_out(self, input_features: object = None) -> NDArray[np.object_]:
        """Return names such as `nmf3`, `nmf_level`, `delta_mfcc1` and `delta_delta_mfcc1`."""
        check_is_fitted(self)
        recipe = self.recipe_
        level_names = [] if recipe.level_offset is None else ["nmf_level"]
        blocks = assemble_features(
            self.features,
            nmf=lambda: [f"nmf{index}" for index in range(self.n_components)] + level_names,
            mfcc=lambda: [f"mfcc{index}" for index in range(recipe.mfcc_count)],
        )
        orders = range(recipe.delta_order + 1)
        return np.array(
            ["delta_" * order + name for order in orders for block in blocks for name in block], object
        )

    def select_recipe(self) -> FeatureRecipe:
        """Validate the parameters, and return the values that `fit` would store as `recipe_`."""
        check_choice("features", self.features, FEATURE_SETS)
        check_choice("solver", self.solver, ("auto", "mu"))
        check_scalar(self.n_components, "n_components", Integral, min_val=1, max_val=BAND_COUNT)
        recipe = select_recipe(self.recipe, RECIPES).features
        if self.solver == "mu":
            return replace(recipe, solver=replace(recipe.solver, solver="mu", max_iter=_MU_ITERATIONS))
        return recipe

    def fit_powers(self, sequences: Iterable[Frames], sample_rate: int) -> Self:
        """Fit to mel powers that were computed at `sample_rate`."""
        recipe, components = self.select_recipe(), None
        if "nmf" in self.features:
            if recipe.normalizer is not None:  # it makes all pauses alike, so they would take no components
                normalized = map(recipe.normalizer.normalize, sequences)
                sequences = (powers[detect_active_frames(powers)] for powers in normalized)
            components = self._learn_components(np.vstack(list(sequences)) ** recipe.nmf_exponent, recipe)
        self.recipe_, self.components_, self.sample_rate_ = recipe, components, sample_rate
        return self

    def transform_powers(self, sequences: Iterable[Frames]) -> Iterator[Frames]:
        """Yield the features of each sequence of mel powers."""
        recipe = self.recipe_
        normalized = sequences if recipe.normalizer is None else map(recipe.normalizer.normalize, sequences)
        for batch in batched(normalized, _BATCH_CLIPS, strict=False):
            static = self.compute_static_features(batch)
            for frames in np.split(static, np.cumsum([len(powers) for powers in batch])[:-1]):
                yield _append_deltas(frames, recipe)

    def compute_static_features(self, sequences: Sequence[Frames]) -> Frames:
        """Return the features without deltas of the concatenated `sequences` of normalized mel powers."""
        recipe, powers = self.recipe_, np.concatenate(sequences)

        def compute_activations() -> Frames:
            assert self.components_ is not None
            activations = recipe.solver.solve(powers**recipe.nmf_exponent, self.components_)
            if recipe.level_offset is None:
                return activations
            levels = np.einsum("ij->i", activations)[:, np.newaxis]
            return np.hstack([activations / (levels + recipe.level_offset), levels])

        def compute_cepstra() -> Frames:
            if recipe.mfcc_exponent is not None:
                return np.vecmat(powers**recipe.mfcc_exponent, get_dct_basis(BAND_COUNT, recipe.mfcc_count))
            return np.concatenate(
                [compute_mfcc(clip, recipe.mfcc_count, range_db=recipe.mfcc_range_db) for clip in sequences]
            )

        return np.hstack(assemble_features(self.features, nmf=compute_activations, mfcc=compute_cepstra))

    def _learn_components(self, frames: Frames, recipe: FeatureRecipe) -> Frames:
        if not frames.any():
            raise ValueError("Every training clip is silent, so there are no spectra to learn")
        frames = frames[:: 1 + len(frames) // _MAX_DICTIONARY_FRAMES]
        components = learn_dictionary(frames, self.n_components, recipe.solver, self.random_state)
        norms = np.linalg.norm(components, axis=1, keepdims=True)
        components = (components / np.where(norms > 0, norms, 1)).astype(frames.dtype)
        return components[np.argsort(-recipe.solver.solve(frames, components).sum(axis=0), kind="stable")]


class FeatureStream:
    """Compute a fitted `FrameFeatures`' frames from consecutive blocks of samples at `source_rate`."""

    def __init__(self, features: FrameFeatures, source_rate: int) -> None:
        recipe, normalizer = features.recipe_, features.recipe_.normalizer
        assert isinstance(normalizer, LocalNormalizer)
        self.spec = recipe.make_frame_spec(features.sample_rate_)
        self._features = features
        self._extractor = FrameExtractor(self.spec, source_rate)
        self._normalizer = ContextStream(
            normalizer.normalize, normalizer.past_frames, normalizer.future_frames, alignment=BLOCK_FRAMES
        )
        delta_context = recipe.delta_order * recipe.delta_half_width
        self._deltas = ContextStream(partial(_append_deltas, recipe=recipe), delta_context, delta_context)
        lookahead_frames = normalizer.future_frames + BLOCK_FRAMES - 1 + delta_context
        # The longest time from a frame's first sample to its output.
        self.max_delay_seconds = (
            self._extractor.max_delay_seconds
            + recipe.frame_seconds
            + lookahead_frames * self.spec.hop_seconds
        )

    def process(self, signal: Signal) -> Frames:
        """Return the frames whose context `signal` completes."""
        powers = self._normalizer.process(self._extractor.process(signal))
        return self._deltas.process(self._compute_static_features(powers))

    def flush(self) -> Frames:
        """End the signal, and return the remaining frames."""
        return self._deltas.flush(
            self._compute_static_features(self._normalizer.flush(self._extractor.flush()))
        )

    def _compute_static_features(self, powers: Frames) -> Frames:
        return self._features.compute_static_features([powers]) if len(powers) else powers


def _append_deltas(static: Frames, recipe: FeatureRecipe) -> Frames:
    orders = [static]
    for _ in range(recipe.delta_order):
        orders.append(compute_deltas(orders[-1], half_width=recipe.delta_half_width))
    return np.hstack(orders)
