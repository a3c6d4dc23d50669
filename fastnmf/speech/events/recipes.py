"""The event detector's recipe."""

from dataclasses import dataclass, replace

from ..._audio.augmentation import Augmentation
from ..._audio.normalization import Denoiser
from ..._audio.streaming import FrameSpec
from ..features import ActivationSolver
from ..vocalizations import recipes as vocalization_recipes
from ..vocalizations.recipes import ROBUST_ANALYSIS, VocalizationRecipe
from ..vocalizations.weighted_analysis import RobustAnalysis
from .features import NoiseTracker, StepAnalysis
from .network import NetworkConfig
from .scenes import SceneConfig
from .topology import EventTopology


@dataclass(frozen=True, kw_only=True)
class EventRecipe:
    """Every value on which detection depends."""

    segment_analysis: RobustAnalysis  # also defines the frames
    noise_tracker: NoiseTracker
    step_analysis: StepAnalysis
    topology: EventTopology
    segment_margin_steps: int  # of context on either side of a segment, for its classification
    max_segment_steps: int  # a longer segment is classified by its last steps, which bounds memory
    network_weight: float  # of the network's mean log posteriors, added to the SVM's log probabilities
    onset_lead_frames: int  # by which a start is advanced, because a sound rises from below the noise

    def create_frame_spec(self, sample_rate: int) -> FrameSpec:
        """Return the framing and the filter bank at `sample_rate`."""
        return self.segment_analysis.create_frame_spec(sample_rate)


@dataclass(frozen=True, kw_only=True)
class TrainingConfig:
    """The values on which only training depends."""

    scenes: SceneConfig
    network: NetworkConfig
    step_components: int  # for each class
    max_dictionary_steps: int  # of a class
    segment_recipe: VocalizationRecipe


RECIPE = EventRecipe(
    segment_analysis=ROBUST_ANALYSIS,
    # 4.5 s is longer than most sounds last without a pause.
    noise_tracker=NoiseTracker(
        past_blocks=56,
        quantile=0.15,
        denoiser=Denoiser(oversubtraction=1.5, min_gain=0.1, smoothing_frames=5),
    ),
    step_analysis=StepAnalysis(
        level_past_blocks=30,
        level_decay_db=10.0,
        min_level_ratio=3.0,
        min_level_fraction=1e-4,
        power_floor=1e-6,
        n_coarse_bands=4,
        envelope_windows=(
            *((lag, lag) for lag in range(-12, 5)),
            *((lag, lag + 3) for lag in (-16, -20, -24, -28)),
        ),
        n_cepstra=14,
        cepstral_exponent=0.15,
        cepstral_windows=((0, 0), (-1, -1), (1, 1), (-3, -2), (2, 4), (-7, -4), (-15, -8)),
        novelty_windows=((-8, -2), (-35, -2)),
        upcoming_window=(0, 4),
        repetition_lags=(-35, -6),
        repetition_level_weight=2.0,
        n_patch_bands=16,
        patch_lags=ROBUST_ANALYSIS.patch_lags,
        patch_exponent=0.25,
        activation_windows=((0, 0), (-6, 0)),
        # Eight passes of HALS, which need only the Gram matrix. More, or the KL loss, would halve the speed.
        activation_solver=ActivationSolver("frobenius", "auto", max_iter=2, tol=0.0),
    ),
    topology=EventTopology(
        onset_steps=3,
        event_penalty=3.0,
        pause_penalty=0.05,
        background_pause_fraction=0.97,
        activity_bonus=0.5,
        onset_weight=1.5,
        class_weight=0.3,
    ),
    segment_margin_steps=2,
    max_segment_steps=200,
    network_weight=0.6,
    onset_lead_frames=3,
)

TRAINING_CONFIG = TrainingConfig(
    scenes=SceneConfig(
        augmentation=Augmentation(snr_range_db=(-3.0, 35.0), max_warp=0.12, max_stretch=0.2, channel_db=2.0),
        copies_per_event=16,
        event_count_range=(300, 4000),
    ),
    network=NetworkConfig(
        hidden_size=160,
        epoch_count=3,
        min_update_count=200,
        learning_rate=3e-3,
        weight_decay=2e-3,
        input_dropout=0.2,
    ),
    step_components=8,
    max_dictionary_steps=1500,
    segment_recipe=replace(
        vocalization_recipes.RECIPES["tuned"], activation_iterations=3, C=2.0, relative_gamma=0.3
    ),
)
