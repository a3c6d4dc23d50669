"""The stream from samples to labelled events."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from ..._audio.clips import Signal
from ..._audio.normalization import BLOCK_FRAMES
from ..._audio.spectral import Frames
from ..._audio.streaming import ContextStream, FrameExtractor
from ..._runtime import limit_blas_threads
from ..hmm.viterbi import FrameSegment, ViterbiDecoder
from ..segments import Segment
from ..vocalizations.analysis import ClipDescription
from .features import LOOKAHEAD_FRAMES, STEP_FRAMES
from .recipes import EventRecipe
from .topology import split_class_columns

if TYPE_CHECKING:
    from .detector import EventDetector

MAX_LATENCY_SECONDS = 1.0
_SCORE_DECIMALS = 3  # hides the rounding of matrix products, which depends on the length of a block
_MIN_DELAY_STEPS = 8  # reached where resampling from below 4 kHz takes most of the latency


def describe_segment(denoised: Frames, start: int, stop: int, recipe: EventRecipe) -> ClipDescription:
    """Return the description of the steps from `start` to `stop` of the frames `denoised`."""
    first_step = max(start, stop - recipe.max_segment_steps) - recipe.segment_margin_steps
    frames = denoised[max(first_step, 0) * STEP_FRAMES : (stop + recipe.segment_margin_steps) * STEP_FRAMES]
    return recipe.segment_analysis.describe_denoised(frames)


class EventDecoder:
    """Finds segments with the network and the HMM, then classifies each as a whole."""

    def __init__(self, model: EventDetector, source_rate: int) -> None:
        self._model, recipe = model, model.recipe_
        self._spec = recipe.create_frame_spec(model.sample_rate_)
        self._extractor = FrameExtractor(self._spec, source_rate)
        tracker = recipe.noise_tracker
        self._noise_stream = ContextStream(
            tracker, tracker.past_frames, tracker.future_frames, alignment=BLOCK_FRAMES
        )
        self._feature_stream = ContextStream(
            lambda tracked: recipe.step_analysis.compute_features(tracked, model.features, model.components_),
            recipe.step_analysis.past_frames,
            LOOKAHEAD_FRAMES,
            alignment=BLOCK_FRAMES,
            decimation=STEP_FRAMES,
        )
        # A step waits for the rest of its block and for both stages' lookahead; the decoder gets the rest.
        lookahead_frames = BLOCK_FRAMES - STEP_FRAMES + LOOKAHEAD_FRAMES + tracker.future_frames
        lookahead_seconds = (
            self._spec.convert_to_seconds(lookahead_frames) + self._extractor.max_delay_seconds
        )
        delay_steps = int((MAX_LATENCY_SECONDS - lookahead_seconds) / (STEP_FRAMES * self._spec.hop_seconds))
        delay_steps = max(delay_steps, _MIN_DELAY_STEPS)
        self._viterbi = ViterbiDecoder(recipe.topology.create_graph(len(model.classes_)), delay_steps)
        self._history_steps = recipe.max_segment_steps + recipe.segment_margin_steps + delay_steps
        self._previous_stop = 0  # the frame at which the last returned segment ended
        self._first_step = 0  # of the two histories
        self._denoised = np.empty((0, self._spec.n_bands), np.float32)
        self._class_posteriors = np.empty((0, len(model.classes_)), np.float32)

    def process(self, signal: Signal) -> list[Segment]:
        """Consume mono samples, and return the segments that are now final."""
        with limit_blas_threads():
            return self.decode_powers(self._extractor.process(signal), is_last=False)

    def flush(self) -> list[Segment]:
        """End the stream, and return the remaining segments."""
        with limit_blas_threads():
            return self.decode_powers(self._extractor.flush(), is_last=True)

    def decode_powers(self, powers: Frames, *, is_last: bool) -> list[Segment]:
        """Consume mel powers, and return the segments that are now final."""
        tracked = self._noise_stream.flush(powers) if is_last else self._noise_stream.process(powers)
        if not len(tracked):
            return []
        self._denoised = np.concatenate([self._denoised, tracked[:, 0]])
        features = self._feature_stream.flush(tracked) if is_last else self._feature_stream.process(tracked)
        if not len(features):
            return []
        posteriors = self._model.network_.compute_posteriors(features)
        self._class_posteriors = np.concatenate(
            [self._class_posteriors, np.add(*split_class_columns(posteriors))]
        )
        candidates = self._viterbi.decode(self._model.recipe_.topology.compute_emissions(posteriors))
        if is_last:
            candidates += self._viterbi.finish()
        segments = self._classify(candidates) if candidates else []

        expired_steps = max(len(self._class_posteriors) - self._history_steps, 0)
        self._first_step += expired_steps
        self._class_posteriors = self._class_posteriors[expired_steps:]
        self._denoised = self._denoised[expired_steps * STEP_FRAMES :]
        return segments

    def _classify(self, candidates: Sequence[FrameSegment]) -> list[Segment]:
        model, recipe = self._model, self._model.recipe_
        spans = [(item.start - self._first_step, item.stop - self._first_step) for item in candidates]
        log_posteriors, activities = map(
            np.array, zip(*(self._pool_posteriors(*span) for span in spans), strict=True)
        )
        logits = recipe.network_weight * log_posteriors
        if (classifier := model.classifier_) is not None:
            assert classifier.calibration_ is not None
            descriptions = (describe_segment(self._denoised, *span, recipe) for span in spans)
            features = classifier.transform_descriptions(descriptions)
            logits += classifier.svm_.compute_scores(features).margins / classifier.calibration_.temperature
        frame_count = self._first_step * STEP_FRAMES + len(self._denoised)
        segments = []
        for candidate, probabilities, activity in zip(
            candidates, softmax(logits, axis=1), activities, strict=True
        ):
            score = round(float(probabilities.max() * activity), _SCORE_DECIMALS)
            if score >= model.min_score:
                start = max(candidate.start * STEP_FRAMES - recipe.onset_lead_frames, self._previous_stop)
                self._previous_stop = min(candidate.stop * STEP_FRAMES, frame_count)
                times = (
                    self._spec.convert_to_seconds(start),
                    self._spec.convert_to_seconds(self._previous_stop),
                )
                segments.append(Segment(*times, model.classes_.item(probabilities.argmax()), score))
        return segments

    def _pool_posteriors(self, start: int, stop: int) -> tuple[NDArray[np.float64], float]:
        """Return each class's mean log posterior and the mean total posterior, weighted by that total."""
        posteriors = self._class_posteriors[max(start, stop - self._model.recipe_.max_segment_steps) : stop]
        activities = posteriors.sum(axis=1, dtype=np.float64)
        weights = activities / activities.sum()
        return weights @ np.log(posteriors, dtype=np.float64), float(weights @ activities)
