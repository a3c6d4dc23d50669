"""Find laughter, coughs, speech and other events in a signal, as Schuller and Weninger (2010) propose."""

from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_scalar

from ..._audio.clips import Clip, as_clip_list
from ..._progress import ProgressCallback
from ..._runtime import limit_blas_threads
from ..estimator import (
    FEATURE_SETS,
    ClipEstimator,
    RandomSeed,
    check_choice,
    choose_common_sample_rate,
    draw_seed,
)
from ..segments import Segment, SegmenterMixin, segment_recording
from ..vocalizations.classifier import VocalizationClassifier
from ..vocalizations.features import DictionarySizes, resolve_dictionary_sizes
from .decoder import EventDecoder
from .network import Network
from .recipes import RECIPE, TRAINING_CONFIG
from .recordings import NO_EVENT, Recording, check_targets, read_recordings
from .scenes import Scene, SceneGenerator
from .topology import count_columns
from .training import compute_step_targets, generate_segment_examples, learn_step_dictionary

_STAGE_COUNT = 4  # of training, for `progress`


class EventDetector(SegmenterMixin, ClipEstimator):
    """Find and label sound events in recordings of any length, or in live audio.

    Every 40 ms, a neural network scores NMF activations and MFCCs for the states of an HMM with a
    background model. Each segment of the best path is then classified as a whole, as by a
    `VocalizationClassifier`. Training mixes the events with synthetic noise.

    Parameters
    ----------
    features : {"nmf+mfcc", "nmf", "mfcc"}
    n_components : int, or one int for each class
        The size of each class's dictionary in the segment classifier, as in `VocalizationClassifier`.
    min_score : float
        Segments with a lower score are not returned. It may be changed after `fit`.
    sample_rate : int, optional
        As in `VocalizationClassifier`.
    random_state : int or RandomState, optional
        Seeds the training scenes, the dictionaries and the network.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
    sample_rate_ : int
    recipe_ : EventRecipe
    components_ : array of shape (n_patches, n_values), or None for "mfcc"
        The dictionary of the time-varying activations.
    network_ : Network
    classifier_ : VocalizationClassifier, or None for one class

    Examples
    --------
    >>> import numpy as np
    >>> from fastnmf.speech import synthetic_vocalizations
    >>> clips, labels, *_ = synthetic_vocalizations()
    >>> model = EventDetector(random_state=0).fit(clips[:-12], labels[:-12])
    >>> signal = np.concatenate([np.pad(signal, 8000) for signal, _ in clips[-3:]])
    >>> [segment.label for segment in model.detect((signal, 16000))]
    ['cough', 'laughter', 'speech']
    """

    def __init__(
        self,
        features: str = "nmf+mfcc",
        *,
        n_components: DictionarySizes = 16,
        min_score: float = 0.5,
        sample_rate: int | None = None,
        random_state: RandomSeed = None,
    ) -> None:
        self.features = features
        self.n_components = n_components
        self.min_score = min_score
        self.sample_rate = sample_rate
        self.random_state = random_state

    def fit(self, X: Iterable[Clip], y: Iterable[Any], *, progress: ProgressCallback | None = None) -> Self:
        """Learn the events. `progress(done, total)` counts the stages of training.

        Each item of `y` is a label, if its clip holds one event; or a list of `(start, end, label)` in
        seconds, if its clip is a recording of any length in which everything else is background.
        """
        self._check_parameters()
        clips = as_clip_list(X)
        targets = check_targets(y, clips)
        resolve_dictionary_sizes(self.n_components, np.unique(targets.labels).tolist())
        event_clips = [clips[index] for index in targets.clip_indices]
        sample_rate = choose_common_sample_rate(event_clips, targets.labels, self.sample_rate)
        with limit_blas_threads():
            recordings = read_recordings(clips, targets, RECIPE.create_frame_spec(sample_rate))
            return self._fit_recordings(
                recordings, targets.labels, sample_rate, progress or (lambda *_: None)
            )

    def detect(self, recording: Clip) -> list[Segment]:
        """Return the events of a recording of any length, in order.

        A segment's score is the probability of its label times the network's confidence that it is an event.
        """
        return segment_recording(self, recording)

    def _create_frame_decoder(self, sample_rate: int) -> EventDecoder:
        self._check_parameters()
        return EventDecoder(self, sample_rate)

    def _check_parameters(self) -> None:
        check_choice("features", self.features, FEATURE_SETS)
        check_scalar(self.min_score, "min_score", Real, min_val=0, max_val=1)

    def _fit_recordings(
        self,
        recordings: Sequence[Recording],
        labels: NDArray[Any],
        sample_rate: int,
        progress: ProgressCallback,
    ) -> Self:
        classes, codes = np.unique(labels, return_inverse=True)
        present_events = np.concatenate([np.unique(recording.event_indices) for recording in recordings])
        if hidden_classes := np.setdiff1d(
            classes, labels[present_events[present_events != NO_EVENT]]
        ).tolist():
            raise ValueError(f"Every event of the class {hidden_classes[0]!r} is covered by shorter events")
        rng = np.random.default_rng(draw_seed(self.random_state))
        progress(0, _STAGE_COUNT)
        generator = SceneGenerator(
            recordings, codes, RECIPE.create_frame_spec(sample_rate), TRAINING_CONFIG.scenes, rng
        )
        scenes = [scene._replace(powers=RECIPE.noise_tracker(scene.powers)) for scene in generator]
        targets = [compute_step_targets(scene, codes, len(classes)) for scene in scenes]
        progress(1, _STAGE_COUNT)
        components = (
            learn_step_dictionary(scenes, targets, len(classes), self.random_state)
            if "nmf" in self.features
            else None
        )
        features = np.vstack(
            [
                RECIPE.step_analysis.compute_features(scene.powers, self.features, components)
                for scene in scenes
            ]
        )
        progress(2, _STAGE_COUNT)
        network = Network.train(
            features, np.concatenate(targets), count_columns(len(classes)), TRAINING_CONFIG.network, rng
        )
        del features
        progress(3, _STAGE_COUNT)
        self.classifier_ = self._fit_classifier(scenes, labels, sample_rate) if len(classes) > 1 else None
        self.recipe_, self.components_, self.network_ = RECIPE, components, network
        self.classes_, self.sample_rate_ = classes, sample_rate
        progress(_STAGE_COUNT, _STAGE_COUNT)
        return self

    def _fit_classifier(
        self, scenes: Sequence[Scene], labels: NDArray[Any], sample_rate: int
    ) -> VocalizationClassifier:
        classifier = VocalizationClassifier(
            self.features,
            n_components=self.n_components,
            beta_loss=RECIPE.step_analysis.activation_solver.beta_loss,
            sample_rate=sample_rate,
            random_state=self.random_state,
        )
        return classifier.fit_examples(
            generate_segment_examples(scenes), labels, TRAINING_CONFIG.segment_recipe, sample_rate
        )
