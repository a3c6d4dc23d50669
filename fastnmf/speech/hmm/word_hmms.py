"""An estimator with one left-to-right continuous HMM for each word."""

import copy
from collections.abc import Iterable, Sequence, Sized
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from ..._progress import ProgressCallback, report_progress
from ..._runtime import FLOAT32, FLOAT64
from ..estimator import ClipEstimator, check_labels
from .alignment import Transcript, align_sequences, make_flat_start_alignment
from .estimation import Alignment, EmissionEstimator, EmissionSpec, estimate_self_loops
from .mixtures import Array, Emissions, EmissionScorer, Mixtures
from .scoring import WordScorer, stretch_frames
from .topology import Topology

_MAX_STATES = 500  # hmmlearn's time grows with their square
_MAX_GAUSSIANS = 256
_MAX_TRANSCRIPT_WORDS = 100  # an alignment's time and memory grow with frames times words
_SILENCE_SELF_LOOP = 0.9
_CUT_STATE_COST = 10.0  # in log probability


class WordHMMs(ClassifierMixin, ClipEstimator):
    """Classify sequences of frames with one left-to-right HMM for each word.

    Training starts from a uniform segmentation, then alternates Viterbi alignment and re-estimation.
    A sequence with fewer frames than its words have states is stretched to that many.

    Parameters
    ----------
    n_states : int
        At most 500.
    n_gaussians : int
        The size of each state's mixture of diagonal Gaussians, at most 256.
    n_silence_gaussians : int
        The size of the mixture of a silence state, which is optional before and after each word.
        With 0 there is none.
    n_cut_states : int
        How many states may be missing, at a cost, where a word reaches either end of a scored sequence.
    skip_probability : float
        The probability, from 0 to below 1, that a transition within a word skips one state.
    pooling, silence_pooling : float
        The weight, from 0 to 1, of the pooled within-state variance in each variance of a word, and of
        silence. Every variance is at least 1% of its feature's variance over all frames.
    feature_weights : array of shape (n_features,), optional
        The exponent of each feature's density; by default 1.
    n_iter : int
        The number of alignments.

    Attributes
    ----------
    classes_ : array of shape (n_words,)
    weights_ : array of shape (n_words, n_states, n_gaussians)
    means_, variances_ : arrays of shape (n_words, n_states, n_gaussians, n_features)
    stay_ : array of shape (n_words, n_states)
        The self-loop probabilities.
    silence_ : list of arrays, or None
        The weights, means and variances of the silence mixture.
    silence_stay_, cut_state_cost_ : float
        The self-loop probability of silence, and the negative log probability of each missing state.

    Examples
    --------
    >>> rising = np.linspace(0, 1, 20)[:, np.newaxis]
    >>> hmms = WordHMMs(4).fit([rising, rising[::-1]], ["up", "down"])
    >>> hmms.predict([rising[::2] + 0.1]).tolist()
    ['up']
    """

    def __init__(
        self,
        n_states: int = 8,
        *,
        n_gaussians: int = 1,
        n_silence_gaussians: int = 0,
        n_cut_states: int = 0,
        skip_probability: float = 0.0,
        pooling: float = 0.0,
        silence_pooling: float = 0.2,
        feature_weights: ArrayLike | None = None,
        n_iter: int = 10,
    ) -> None:
        self.n_states = n_states
        self.n_gaussians = n_gaussians
        self.n_silence_gaussians = n_silence_gaussians
        self.n_cut_states = n_cut_states
        self.skip_probability = skip_probability
        self.pooling = pooling
        self.silence_pooling = silence_pooling
        self.feature_weights = feature_weights
        self.n_iter = n_iter

    def fit(
        self,
        X: Iterable[ArrayLike],
        y: Iterable[Any],
        *,
        spans: Sequence[ArrayLike] | None = None,
        progress: ProgressCallback | None = None,
    ) -> Self:
        """Learn from sequences of shape (n_frames, n_features), each with a label or a list of labels.

        Where there is a silence state, `spans` gives each sequence's initial estimate of the frames with
        speech: a (start, stop) pair, or a list of them. By default all frames are speech.
        `progress(completed, total)` counts alignments.
        """
        self.fit_align(X, y, spans=spans, progress=progress)
        return self

    def fit_align(
        self,
        X: Iterable[ArrayLike],
        y: Iterable[Any],
        *,
        spans: Sequence[ArrayLike] | None = None,
        progress: ProgressCallback | None = None,
    ) -> list[Alignment]:
        """Fit, and return each sequence's final alignment, as `hmm.estimation` defines it."""
        self.validate_parameters()
        originals = _validate_sequences(X)
        self.validate_feature_weights(originals[0].shape[1])
        classes, transcripts = encode_transcripts(y, originals)
        if not (self.n_silence_gaussians or all(transcripts)):
            raise ValueError("An empty transcript requires a silence state")
        sequences = [
            stretch_frames(frames, self.n_states * len(transcript))
            for frames, transcript in zip(originals, transcripts, strict=True)
        ]
        if spans is None or not self.n_silence_gaussians:
            spans = [(0, len(frames)) for frames in sequences]
        spec = self.make_emission_spec(len(classes))
        alignments = [
            make_flat_start_alignment(len(frames), span, transcript, spec)
            for frames, span, transcript in zip(sequences, spans, transcripts, strict=True)
        ]

        self.silence_stay_, self.cut_state_cost_ = _SILENCE_SELF_LOOP, _CUT_STATE_COST
        estimator, dtype = EmissionEstimator(sequences, spec), _choose_dtype(sequences)
        emissions = estimator.estimate(np.concatenate(alignments))
        for _ in report_progress(range(self.n_iter), progress):
            self.stay_ = estimate_self_loops(alignments, spec)
            alignments = align_sequences(
                sequences,
                transcripts,
                emissions,
                replace(self.make_topology(), cut_state_count=0),
                lambda emissions: EmissionScorer(emissions, self.feature_weights, dtype),
            )
            emissions = estimator.estimate(np.concatenate(alignments), emissions)
        self.stay_ = estimate_self_loops(alignments, spec)
        self._set_emissions(emissions)
        self.classes_ = classes
        return [
            alignment[np.arange(len(frames)) * len(alignment) // len(frames)]
            for alignment, frames in zip(alignments, originals, strict=True)
        ]

    def predict(self, X: Iterable[ArrayLike]) -> NDArray[Any]:
        """Return the most likely word for each sequence."""
        best = self.log_likelihoods(X).argmax(axis=1)
        return self.classes_[best]

    def log_likelihoods(self, X: Iterable[ArrayLike]) -> Array:
        """Return each sequence's log likelihood under each word's HMM, of shape (n_sequences, n_words)."""
        check_is_fitted(self, "classes_")
        sequences = _validate_sequences(X, self.means_.shape[-1])
        return self.make_scorer(_choose_dtype(sequences)).score_sequences(sequences).log_likelihoods

    def validate_parameters(self) -> None:
        """Raise an error that names the first parameter out of its range."""
        check_scalar(self.n_states, "n_states", Integral, min_val=1, max_val=_MAX_STATES)
        for name, minimum in {"n_gaussians": 1, "n_silence_gaussians": 0}.items():
            check_scalar(getattr(self, name), name, Integral, min_val=minimum, max_val=_MAX_GAUSSIANS)
        check_scalar(self.n_iter, "n_iter", Integral, min_val=0)
        check_scalar(self.n_cut_states, "n_cut_states", Integral, min_val=0, max_val=self.n_states - 1)
        for name in ("pooling", "silence_pooling"):
            check_scalar(getattr(self, name), name, Real, min_val=0, max_val=1)
        check_scalar(
            self.skip_probability, "skip_probability", Real, min_val=0, max_val=1, include_boundaries="left"
        )

    def make_emission_spec(self, word_count: int) -> EmissionSpec:
        """Return the parameters of `EmissionEstimator` for a vocabulary of `word_count` words."""
        sizes = word_count, self.n_states, self.n_gaussians, self.n_silence_gaussians
        return EmissionSpec(*sizes, self.pooling, self.silence_pooling)

    def make_topology(self) -> Topology:
        """Return the fitted transitions."""
        silence_self_loop = self.silence_stay_ if self.n_silence_gaussians else None
        return Topology(
            self.stay_, silence_self_loop, self.skip_probability, self.n_cut_states, self.cut_state_cost_
        )

    def make_scorer(self, dtype: np.dtype[Any] = FLOAT32) -> WordScorer:
        """Return the fitted model laid out for the compiled core, which computes in `dtype`."""
        words = Mixtures(self.weights_, self.means_, self.variances_)
        emissions = Emissions(words, Mixtures(*self.silence_) if self.silence_ else None)
        return WordScorer(EmissionScorer(emissions, self.feature_weights, dtype), self.make_topology())

    def replace_emissions(self, emissions: Emissions, feature_weights: ArrayLike | None) -> Self:
        """Return a copy with these transitions, and with `emissions`, whose mixtures may be larger."""
        hmms = copy.copy(self)
        hmms._set_emissions(emissions)
        hmms.n_gaussians = emissions.words.weights.shape[-1]
        hmms.n_silence_gaussians = 0 if emissions.silence is None else len(emissions.silence.weights)
        hmms.feature_weights = feature_weights
        return hmms

    def _set_emissions(self, emissions: Emissions) -> None:
        self.weights_, self.means_, self.variances_ = emissions.words
        self.silence_: list[Array] | None = None if emissions.silence is None else list(emissions.silence)

    def validate_feature_weights(self, feature_count: int) -> None:
        """Raise `ValueError` unless `feature_weights` suits frames of `feature_count` features."""
        if self.feature_weights is not None:
            weights = np.asarray(self.feature_weights, np.float64)
            if weights.shape != (feature_count,) or not (np.isfinite(weights) & (weights >= 0)).all():
                raise ValueError(f"feature_weights must be {feature_count} finite numbers, each at least 0")


def encode_transcripts(y: Any, clips: Sized) -> tuple[NDArray[Any], list[Transcript]]:
    """Return the sorted words, and the indices of each clip's words. An item of `y` is a label or a list."""
    items = [] if y is None or isinstance(y, str) else list(np.asarray(y) if hasattr(y, "__array__") else y)
    is_list = [isinstance(item, list | tuple) or np.ndim(item) == 1 for item in items]
    if not any(is_list):
        classes, codes = np.unique(check_labels(items or y, clips), return_inverse=True)
        return classes, [(code,) for code in codes.tolist()]
    if len(items) != len(clips):
        raise ValueError(f"Got {len(clips)} clips but {len(items)} transcripts")
    transcripts = [list(item) if flag else [item] for item, flag in zip(items, is_list, strict=True)]
    for index, words in enumerate(transcripts):
        if len(words) > _MAX_TRANSCRIPT_WORDS:
            raise ValueError(
                f"The transcript of clip {index} has {len(words)} words, and the limit is "
                f"{_MAX_TRANSCRIPT_WORDS}: divide the recording with AudioFile(path, start=, end=)"
            )
        try:
            check_labels(words, words)
        except ValueError:
            raise ValueError(
                f"The transcript of clip {index} must hold text or whole numbers, not {words!r:.200}"
            ) from None
    if not any(transcripts):
        raise ValueError("Every transcript is empty")
    classes, codes = np.unique([word for words in transcripts for word in words], return_inverse=True)
    stops = np.cumsum([len(words) for words in transcripts])
    return classes, [tuple(part.tolist()) for part in np.split(codes, stops[:-1])]


def _validate_sequences(X: Iterable[ArrayLike], feature_count: int | None = None) -> list[NDArray[Any]]:
    sequences = []
    for index, frames in enumerate(map(np.asarray, X)):
        if frames.ndim != 2 or not frames.size or frames.shape[1] != (feature_count or frames.shape[1]):
            expected = f"(n_frames, {feature_count or 'n_features'})"
            raise ValueError(f"Sequence {index} must have shape {expected}, not {frames.shape}")
        if not np.isfinite(frames).all():
            raise ValueError(f"Sequence {index} has NaN or infinite values")
        feature_count = frames.shape[1]
        sequences.append(frames)
    if not sequences:
        raise ValueError("Expected at least one sequence but got none")
    return sequences


def _choose_dtype(sequences: Sequence[NDArray[Any]]) -> np.dtype[Any]:
    return FLOAT32 if all(frames.dtype == FLOAT32 for frames in sequences) else FLOAT64
