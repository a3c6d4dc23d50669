"""Recognize isolated and connected words from a few examples each, after Park et al. (2003)."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import batched
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, clone
from sklearn.utils.validation import check_is_fitted

from ..._audio.clips import Clip, as_clip_list
from ..._audio.spectral import Frames
from ..._progress import ProgressCallback
from ..calibration import Calibration, check_false_rejection_rate
from ..estimator import (
    ClipEstimator,
    RandomSeed,
    check_two_classes,
    choose_common_sample_rate,
    draw_seed,
    select_recipe,
)
from ..hmm import WordHMMs
from ..hmm.scoring import WordScores
from ..hmm.word_hmms import encode_transcripts
from ..segments import Segment, SegmenterMixin, segment_recording
from .decoder import Rejection, WordDecoder
from .features import FeatureStream, FrameFeatures
from .recipes import RECIPES
from .spectra import compute_mel_powers, read_word_clip
from .training import Trainer, make_hmms

_BATCH_CLIPS = 256
_NARROWBAND_RATE = 8000
# Audio below this fraction of the model's sample rate leaves most of the highest mel band empty.
_MIN_RATE_FRACTION = 0.9


class WordRecognizer(SegmenterMixin, ClassifierMixin, ClipEstimator):
    """Recognize words with NMF and MFCC frame features and one HMM for each word.

    `predict` labels clips of one word; `transcribe` and `open_stream` find the words in longer audio.
    A clip is a path, an `AudioFile` or a `(signal, rate)` pair. One that is silent or shorter than
    50 ms raises a `ValueError` that names it.

    Parameters
    ----------
    features : {"nmf+mfcc", "nmf", "mfcc"}
    recipe : {"tuned", "paper"}
        The most accurate and robust settings, or the paper's features and classifier.
    n_components : int
        The rank of the NMF, at most 20.
    n_states : int, optional
        The states of each word, at most 500. By default 8 for "paper", and for "tuned" 20 to 40,
        by the median duration of the training words.
    n_gaussians : int
        The Gaussians in each state for each training condition, at most 256.
    solver : {"auto", "mu"}
        As in `fastnmf.NMF`. "mu" gives Lee and Seung's updates, as in the paper.
    sample_rate : int, optional
        Clips are resampled to this. By default the highest rate that 90% of the clips of every word reach,
        at most 16 kHz.
    narrowband : bool
        Whether the tuned recipe also fits `narrowband_`, which doubles the time of `fit`. Without it,
        audio at a lower sample rate than the model's is recognized less accurately.
    false_rejection_rate : float
        The fraction of known words, from 0 to below 1, that may be rejected along with unknown sounds.
        With 0 nothing is rejected. It can be changed after `fit`.
    unknown_label : str or int
        The label of a rejected clip or segment.
    random_state : int or RandomState, optional
        Seeds the dictionary's initialization and the tuned recipe's training copies.

    Attributes
    ----------
    classes_ : array of shape (n_words,)
    sample_rate_ : int
    frame_features_ : FrameFeatures
    hmms_, loop_hmms_ : WordHMMs
        For clips, and for connected words. The paper recipe has no `loop_hmms_`.
    narrowband_ : WordRecognizer or None
        The same words at 8 kHz, for audio whose sample rate is below `sample_rate_`.
    calibration_, loop_calibration_ : Calibration or None
    decoding_ : DecodingRecipe or None

    Examples
    --------
    >>> from fastnmf.speech import synthetic_words
    >>> clips, labels, *_ = synthetic_words(n_takes=1)
    >>> model = WordRecognizer(random_state=0).fit(clips[:-5], labels[:-5])
    >>> model.predict(clips[-5:]).tolist()
    ['asi', 'isa', 'sue', 'eos', 'oia']
    >>> recording = np.concatenate([signal for signal, _ in clips[-3:]]), 16000
    >>> [segment.label for segment in model.transcribe(recording)]
    ['sue', 'eos', 'oia']
    """

    def __init__(
        self,
        features: str = "nmf+mfcc",
        recipe: str = "tuned",
        *,
        n_components: int = 10,
        n_states: int | None = None,
        n_gaussians: int = 1,
        solver: str = "auto",
        sample_rate: int | None = None,
        narrowband: bool = True,
        false_rejection_rate: float = 0.0,
        unknown_label: Any = "unknown",
        random_state: RandomSeed = None,
    ) -> None:
        self.features = features
        self.recipe = recipe
        self.n_components = n_components
        self.n_states = n_states
        self.n_gaussians = n_gaussians
        self.solver = solver
        self.sample_rate = sample_rate
        self.narrowband = narrowband
        self.false_rejection_rate = false_rejection_rate
        self.unknown_label = unknown_label
        self.random_state = random_state

    def fit(self, X: Iterable[Clip], y: Iterable[Any], progress: ProgressCallback | None = None) -> Self:
        """Learn the words; one example of each is enough.

        Each item of `y` is a clip's label, or the list of its words in order.
        `progress(completed, total)` counts alignments.
        """
        recipe = select_recipe(self.recipe, RECIPES)
        features = FrameFeatures(**{name: getattr(self, name) for name in FrameFeatures().get_params()})
        feature_recipe = features.select_recipe()
        make_hmms(
            recipe.training, 1 if self.n_states is None else self.n_states, self.n_gaussians
        )  # validates
        check_false_rejection_rate(self.false_rejection_rate)
        clips = as_clip_list(X)
        classes, transcripts = encode_transcripts(y, clips)
        check_two_classes(classes)
        first_words = np.array([words[0] if words else -1 for words in transcripts])
        sample_rate = choose_common_sample_rate(clips, first_words, self.sample_rate)
        recordings = [
            compute_mel_powers(*read_word_clip(clip, index), feature_recipe, sample_rate)
            for index, clip in enumerate(clips)
        ]

        is_wideband = _MIN_RATE_FRACTION * sample_rate > _NARROWBAND_RATE
        has_narrowband = bool(self.narrowband and recipe.decoding and is_wideband)
        model_count = 1 + has_narrowband

        def report_progress(model_index: int, completed: int, total: int) -> None:
            if progress and (completed or not model_index):
                progress(model_index * total + completed, model_count * total)

        rng = np.random.default_rng(draw_seed(self.random_state))
        trainer = Trainer(recipe.training, features, recordings, transcripts, sample_rate, rng)
        hmms = make_hmms(recipe.training, self.n_states or trainer.choose_state_count(), self.n_gaussians)
        trainer.fit(hmms, classes, partial(report_progress, 0))
        hmms, calibration = trainer.build_model(recipe.training.clip_weighting, keep_pauses=True)
        loop_hmms = loop_calibration = None
        if recipe.decoding:
            loop_hmms, loop_calibration = trainer.build_model(
                recipe.training.loop_weighting, keep_pauses=False
            )
        narrowband = None
        if has_narrowband:
            narrowband = clone(self).set_params(sample_rate=_NARROWBAND_RATE)
            labels = [classes[list(words)] for words in transcripts]
            narrowband.fit(clips, labels, progress=partial(report_progress, 1))
        self.frame_features_: FrameFeatures = features
        self.hmms_: WordHMMs = hmms
        self.narrowband_: WordRecognizer | None = narrowband
        self.calibration_: Calibration | None = calibration
        self.loop_hmms_: WordHMMs | None = loop_hmms
        self.loop_calibration_: Calibration | None = loop_calibration
        self.classes_, self.sample_rate_, self.decoding_ = classes, sample_rate, recipe.decoding
        return self

    def predict(self, X: Iterable[Clip]) -> NDArray[Any]:
        """Return the most likely word for each clip, or `unknown_label` where it is rejected."""
        scores, models = self._score_clips(X)
        labels = self.classes_[scores.log_likelihoods.argmax(axis=1)]
        if not self.false_rejection_rate:
            return labels
        return np.concatenate(
            [
                self._make_rejection(model._get_calibration())(
                    labels[[index]], scores.acceptance_scores[[index]]
                )
                for index, model in enumerate(models)
            ]
        )

    def predict_proba(self, X: Iterable[Clip]) -> NDArray[np.float64]:
        """Return each clip's calibrated probabilities of `classes_`, given that it holds one of them."""
        scores, models = self._score_clips(X)
        return np.vstack(
            [
                model._get_calibration().compute_probabilities(row[np.newaxis])
                for model, row in zip(models, scores.log_likelihoods, strict=True)
            ]
        )

    def log_likelihoods(self, X: Iterable[Clip]) -> NDArray[np.float64]:
        """Return each clip's log likelihood for each of `classes_`, of shape (n_clips, n_words)."""
        return self._score_clips(X)[0].log_likelihoods

    def score_samples(self, X: Iterable[Clip]) -> NDArray[np.float64]:
        """Return each clip's acceptance score, which is higher the more it resembles one of the words."""
        return self._score_clips(X)[0].acceptance_scores

    def transcribe(self, recording: Clip) -> list[Segment]:
        """Return the words of a recording of any length, in order. A word's `score` is its probability."""
        return segment_recording(self, recording)

    def transform(self, X: Iterable[Clip]) -> list[Frames]:
        """Return each clip's features at `sample_rate_`, of shape (n_frames, n_features)."""
        check_is_fitted(self)
        return self.frame_features_.transform(X)

    def get_feature_names_out(self, input_features: object = None) -> NDArray[np.object_]:
        """Return the name of each column of `transform`."""
        check_is_fitted(self)
        return self.frame_features_.get_feature_names_out()

    def _create_frame_decoder(self, sample_rate: int) -> WordDecoder:
        model = self._select_model(sample_rate)
        if model.decoding_ is None or model.loop_hmms_ is None or model.loop_calibration_ is None:
            raise ValueError(
                "This model normalizes whole clips, so it cannot transcribe: it has recipe='paper', or was "
                "saved in model format 1. Fit a model with recipe='tuned'."
            )
        features = FeatureStream(model.frame_features_, sample_rate)
        reject = self._make_rejection(model.loop_calibration_)
        return WordDecoder(features, model.loop_hmms_, model.decoding_, model.loop_calibration_, reject)

    def _select_model(self, source_rate: int) -> WordRecognizer:
        """Return the model whose frequency range audio at `source_rate` fills."""
        if self.narrowband_ is not None and source_rate < _MIN_RATE_FRACTION * self.sample_rate_:
            return self.narrowband_
        return self

    def _get_calibration(self) -> Calibration:
        if self.calibration_ is None:
            raise ValueError("This model was saved in model format 1, without a calibration; fit it again")
        return self.calibration_

    def _make_rejection(self, calibration: Calibration) -> Rejection:
        check_false_rejection_rate(self.false_rejection_rate)
        if not self.false_rejection_rate:
            return lambda labels, acceptance_scores: labels
        return partial(
            calibration.reject_labels,
            false_rejection_rate=self.false_rejection_rate,
            unknown_label=self.unknown_label,
        )

    def _score_clips(self, X: Iterable[Clip]) -> tuple[WordScores, Sequence[WordRecognizer]]:
        """Return the scores of the clips, and the model that scored each."""
        check_is_fitted(self)
        clips, models = as_clip_list(X), []
        scores = WordScores(np.empty((len(clips), len(self.classes_))), np.empty(len(clips)))
        for batch in batched(range(len(clips)), _BATCH_CLIPS, strict=False):
            groups: dict[WordRecognizer, dict[int, Frames]] = {}
            for index in batch:
                signal, source_rate = read_word_clip(clips[index], index)
                models.append(model := self._select_model(source_rate))
                powers = compute_mel_powers(
                    signal, source_rate, model.frame_features_.recipe_, model.sample_rate_
                )
                groups.setdefault(model, {})[index] = powers
            for model, group in groups.items():
                sequences, indices = list(model.frame_features_.transform_powers(group.values())), list(group)
                group_scores = model.hmms_.make_scorer().score_sequences(sequences)
                scores.log_likelihoods[indices], scores.acceptance_scores[indices] = group_scores
        return scores, models
