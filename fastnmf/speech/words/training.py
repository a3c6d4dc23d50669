"""Multi-condition training of the word HMMs, and their calibration on held-out recordings."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._audio.spectral import Frames
from ..._progress import ProgressCallback
from ..calibration import Calibration, fit_calibration, split_held_out
from ..hmm import WordHMMs
from ..hmm.alignment import Transcript
from ..hmm.estimation import Alignment, EmissionEstimator
from ..hmm.mixtures import Emissions, Mixtures
from ..hmm.scoring import WordScores
from .augmentation import Condition, CopyGenerator
from .features import FrameFeatures
from .normalization import detect_endpoints
from .recipes import TrainingRecipe, Weighting

_EM_ITERATIONS = 3  # for the mixtures of a condition, whose alignments are fixed
_MARGIN_FRAMES = 25  # of a recording's own background that a copy keeps on either side of the speech
_COPIES_PER_PAUSE = 10  # each condition also has sequences of noise alone, as in a stream's long pauses
_PAUSE_FRAMES = 100
_MAX_CALIBRATION_WORDS = 150  # in each fold
_DEFAULT_TEMPERATURE = 60.0  # with one example of each word none can be held out; typical of fitted values
_LEVEL_FEATURES = ("nmf_level", "mfcc0")


class CalibratedHMMs(NamedTuple):
    hmms: WordHMMs
    calibration: Calibration


def make_hmms(recipe: TrainingRecipe, state_count: int, gaussian_count: int) -> WordHMMs:
    """Return the unfitted HMMs, with validated parameters."""
    hmms = WordHMMs(
        state_count,
        n_gaussians=gaussian_count,
        n_silence_gaussians=recipe.n_silence_gaussians,
        skip_probability=recipe.skip_probability,
        pooling=recipe.pooling,
        silence_pooling=recipe.silence_pooling,
        n_iter=recipe.n_iter,
    )
    hmms.validate_parameters()
    return hmms.set_params(n_cut_states=int(recipe.cut_state_fraction * state_count))


class Trainer:
    """Train word HMMs on `recordings`, which are mel powers at `sample_rate`, and on copies of them.

    The recordings and the copies of `recipe.aligned_condition` are aligned. A copy of any other condition
    inherits its recording's alignment, which noise would only degrade.
    """

    def __init__(
        self,
        recipe: TrainingRecipe,
        features: FrameFeatures,
        recordings: Sequence[Frames],
        transcripts: Sequence[Transcript],
        sample_rate: int,
        rng: np.random.Generator,
    ) -> None:
        self._recipe, self._features, self._sample_rate = recipe, features, sample_rate
        self._recordings, self._transcripts = recordings, transcripts
        self._endpoints = list(map(detect_endpoints, recordings, map(len, transcripts), strict=True))
        spec = features.select_recipe().make_frame_spec(sample_rate)
        self._generator = CopyGenerator(recordings, transcripts, spec, rng)
        first_words = np.array([words[0] if words else -1 for words in transcripts])
        self._folds = list(split_held_out(first_words, np.arange(len(recordings))))

    def choose_state_count(self) -> int:
        """Return the recipe's number of states for the median duration of the words."""
        durations = [
            np.diff(spans).sum() / len(words)
            for spans, words in zip(self._endpoints, self._transcripts, strict=True)
            if words
        ]
        state_count = round(self._recipe.states_per_frame * np.median(durations))
        return int(np.clip(state_count, *self._recipe.state_count_range))

    def fit(self, hmms: WordHMMs, classes: NDArray[Any], progress: ProgressCallback | None) -> None:
        """Fit the features, align the recordings with `hmms`, and estimate each condition's emissions."""
        powers, sources, spans = (
            list(self._recordings),
            list(range(len(self._recordings))),
            [*self._endpoints],
        )
        if self._recipe.aligned_condition:
            whole_recordings = [(0, len(frames)) for frames in self._recordings]
            for copy in self._generator.generate_copies(self._recipe.aligned_condition, whole_recordings):
                powers.append(copy.powers)
                sources.append(copy.source)
                spans.append(copy.convert_frames(self._endpoints[copy.source]))
        self._features.fit_powers(powers, self._sample_rate)
        self._sequences = list(self._features.transform_powers(powers))

        hmms.set_params(feature_weights=self._make_feature_weights(self._recipe.clip_weighting))
        labels = [classes[list(self._transcripts[source])] for source in sources]
        self._alignments = hmms.fit_align(self._sequences, labels, spans=spans, progress=progress)
        self._hmms, self._spec = hmms, hmms.make_emission_spec(len(classes))
        # For each condition: the emissions from all recordings, and then those without each fold.
        self._conditions = [self._estimate_emissions(self._sequences, self._alignments, sources)]
        self._conditions += map(self._estimate_condition, self._recipe.conditions)

    def build_model(self, weighting: Weighting | None, *, keep_pauses: bool) -> CalibratedHMMs:
        """Return the HMMs that combine the conditions, calibrated on words with or without their pauses."""
        feature_weights = self._make_feature_weights(weighting)
        hmms, *fold_hmms = (
            self._hmms.replace_emissions(_combine_conditions(conditions, weighting), feature_weights)
            for conditions in zip(*self._conditions, strict=True)
        )
        scores, codes = [], []
        for scored_hmms, is_held_out in zip(fold_hmms, self._folds, strict=True):
            words = [
                word
                for index in np.flatnonzero(is_held_out).tolist()
                for word in self._split_words(index, keep_pauses)
            ]
            if words := words[:: 1 + len(words) // _MAX_CALIBRATION_WORDS]:
                scores.append(scored_hmms.make_scorer().score_sequences([frames for frames, _ in words]))
                codes += [code for _, code in words]
        calibration = Calibration(_DEFAULT_TEMPERATURE, ())
        if scores:
            log_likelihoods, acceptance_scores = WordScores.concatenate(scores)
            calibration = fit_calibration(log_likelihoods, np.array(codes), acceptance_scores)
        return CalibratedHMMs(hmms if weighting else self._hmms, calibration)

    def _make_feature_weights(self, weighting: Weighting | None) -> NDArray[np.float64] | None:
        if weighting is None:
            return None
        names = self._features.get_feature_names_out()
        orders = [name.count("delta_") for name in names]
        is_level = [name.endswith(_LEVEL_FEATURES) for name in names]
        return np.where(is_level, np.take(weighting.level, orders), np.take(weighting.spectrum, orders))

    def _estimate_condition(self, condition: Condition) -> list[Emissions]:
        silence = self._spec.silence_column
        spans = [
            _find_speech_span(alignment != silence) for alignment in self._alignments[: len(self._recordings)]
        ]
        copies = list(self._generator.generate_copies(condition, spans))
        pauses = [
            self._generator.generate_pause(condition, _PAUSE_FRAMES) for _ in copies[::_COPIES_PER_PAUSE]
        ]
        return self._estimate_emissions(
            list(self._features.transform_powers([copy.powers for copy in copies] + pauses)),
            [np.append(self._alignments[copy.source], silence)[copy.source_frames] for copy in copies]
            + [np.full(_PAUSE_FRAMES, silence)] * len(pauses),
            [copy.source for copy in copies] + [0] * len(pauses),
        )

    def _estimate_emissions(
        self, sequences: Sequence[Frames], alignments: Sequence[Alignment], sources: Sequence[int]
    ) -> list[Emissions]:
        """Return the emissions from all `sequences`, and then those without the words of each fold."""
        spec, alignment = self._spec, np.concatenate(alignments)
        estimator = EmissionEstimator(sequences, spec)
        emissions = estimator.estimate(alignment)
        for _ in range(_EM_ITERATIONS if max(spec.gaussian_count, spec.silence_gaussian_count) > 1 else 0):
            emissions = estimator.estimate(alignment, emissions)
        frame_sources = np.repeat(sources, [len(frames) for frames in sequences])
        results = [emissions]
        for is_held_out in self._folds:
            is_ignored = is_held_out[frame_sources] | (alignment == spec.silence_column)
            words = estimator.estimate(np.where(is_ignored, -1, alignment), emissions).words
            results.append(Emissions(words, emissions.silence))
        return results

    def _split_words(self, index: int, keep_pauses: bool) -> Iterator[tuple[Frames, int]]:
        """Yield the frames and the code of each word of a recording. A pause goes with the preceding word."""
        alignment, transcript = self._alignments[index], self._transcripts[index]
        is_speech = alignment != self._spec.silence_column
        is_first_state = is_speech & (alignment % self._spec.state_count == 0)
        starts = np.flatnonzero(is_first_state & (np.diff(alignment, prepend=-1) != 0))
        # With one state for each word, or fewer frames than states, the starts can be ambiguous.
        if transcript and len(starts) == len(transcript):
            for frames, code in zip(np.split(np.arange(len(alignment)), starts[1:]), transcript, strict=True):
                yield self._sequences[index][frames if keep_pauses else frames[is_speech[frames]]], code


def _find_speech_span(is_speech: NDArray[np.bool_]) -> tuple[int, int]:
    start, stop = int(is_speech.argmax()), len(is_speech) - int(is_speech[::-1].argmax())
    return max(start - _MARGIN_FRAMES, 0), min(stop + _MARGIN_FRAMES, len(is_speech))


def _combine_conditions(conditions: Sequence[Emissions], weighting: Weighting | None) -> Emissions:
    if weighting is None:
        return conditions[0]
    words = []
    for (weights, means, variances), log_weight in zip(
        (condition.words for condition in conditions), weighting.conditions, strict=True
    ):
        if log_weight is not None:
            pooled = (1 - weighting.pooling) * variances + weighting.pooling * variances.mean(axis=(0, 1, 2))
            words.append(Mixtures(weights * np.exp(log_weight) / len(conditions), means, pooled))
    silences = [condition.silence for condition in conditions if condition.silence is not None]
    silence = Mixtures.concatenate(silences)
    return Emissions(Mixtures.concatenate(words), silence._replace(weights=silence.weights / len(conditions)))
