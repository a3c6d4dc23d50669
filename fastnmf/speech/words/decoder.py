"""Decode a stream of samples into words, with a Viterbi word loop over the isolated-word HMMs."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._audio.clips import Signal
from ..._audio.spectral import Frames
from ..calibration import Calibration
from ..hmm import WordHMMs
from ..hmm.viterbi import FrameSegment, ViterbiDecoder
from ..segments import Segment
from .features import FeatureStream
from .recipes import DecodingRecipe

type Rejection = Callable[[NDArray[Any], NDArray[np.float64]], NDArray[Any]]
"""Takes labels and their acceptance scores, and returns the labels with the rejected ones replaced."""

_SCORE_DECIMALS = 3


class WordDecoder:
    """The `FrameDecoder` of `WordRecognizer`. Each word that the loop finds is rescored like a clip."""

    def __init__(
        self,
        features: FeatureStream,
        hmms: WordHMMs,
        recipe: DecodingRecipe,
        calibration: Calibration,
        reject: Rejection,
    ) -> None:
        self._features, self._recipe, self._calibration, self._reject = features, recipe, calibration, reject
        self._classes, self._scorer = hmms.classes_, hmms.make_scorer()
        graph = hmms.make_topology().make_word_loop(recipe.insertion_cost)
        remaining_frames = (recipe.max_delay_seconds - features.max_delay_seconds) / features.spec.hop_seconds
        self._delay_frames = max(int(remaining_frames), recipe.min_delay_frames)
        self._viterbi = ViterbiDecoder(graph, self._delay_frames)
        # The log densities of the frames that an undecided word may contain, from frame `_first_frame`.
        self._densities = np.empty((0, hmms.stay_.size + 1), np.float32)
        self._first_frame = 0

    def process(self, signal: Signal) -> list[Segment]:
        """Consume `signal`, and return the words that are now final."""
        return self._make_segments(self._decode(self._features.process(signal)))

    def flush(self) -> list[Segment]:
        """End the signal, and return the remaining words."""
        return self._make_segments(self._decode(self._features.flush()) + self._viterbi.finish())

    def _decode(self, frames: Frames) -> list[FrameSegment]:
        if not len(frames):
            return []
        densities = self._scorer.emission_scorer.compute_log_densities(frames)
        retained = self._densities[-self._delay_frames - self._recipe.max_word_frames :]
        self._first_frame += len(self._densities) - len(retained)
        self._densities = np.concatenate([retained, densities])
        return self._viterbi.decode(densities)

    def _make_segments(self, words: list[FrameSegment]) -> list[Segment]:
        if not words:
            return []
        starts, stops, codes = np.array([word[:3] for word in words]).T
        spans = np.column_stack([np.maximum(starts, stops - self._recipe.max_word_frames), stops])
        scores = self._scorer.score_spans(self._densities, spans - self._first_frame)
        probabilities = self._calibration.compute_probabilities(scores.log_likelihoods)
        labels = self._reject(self._classes[codes], scores.acceptance_scores)
        # The activations depend on the block size in their last bit; rounding hides that.
        word_scores = probabilities[np.arange(len(words)), codes].round(_SCORE_DECIMALS)
        convert_to_seconds = self._features.spec.convert_to_seconds
        return [
            Segment(convert_to_seconds(word.start), convert_to_seconds(word.stop), label, score)
            for word, label, score in zip(words, labels.tolist(), word_scores.tolist(), strict=True)
        ]
