"""The two word recipes: sets of values for one pipeline."""

from dataclasses import dataclass

from ..._audio.normalization import Denoiser
from ..._audio.streaming import FrameSpec
from ..features import ActivationSolver
from .augmentation import Condition
from .normalization import ClipNormalizer, LocalNormalizer

BAND_COUNT = 20


@dataclass(frozen=True)
class FeatureRecipe:
    """All that frame features depend on, besides the sample rate and the dictionary. Models store it."""

    frame_seconds: float
    preemphasis: float
    min_frequency: float
    max_frequency_fraction: float  # of the Nyquist frequency
    normalizer: LocalNormalizer | ClipNormalizer | None
    nmf_exponent: float  # of the mel powers
    solver: ActivationSolver
    level_offset: float | None  # added to a frame's total activation, which then divides its activations
    mfcc_count: int
    mfcc_exponent: float | None  # a root of the mel powers; None for their logarithm
    mfcc_range_db: float  # of the logarithm, below the clip's maximum
    delta_order: int
    delta_half_width: int

    @property
    def is_streamable(self) -> bool:
        """Whether a frame's features depend only on a bounded window around it."""
        return isinstance(self.normalizer, LocalNormalizer)

    def make_frame_spec(self, sample_rate: int) -> FrameSpec:
        max_frequency = self.max_frequency_fraction * sample_rate / 2
        return FrameSpec(
            sample_rate,
            self.frame_seconds,
            BAND_COUNT,
            self.min_frequency,
            max_frequency,
            self.preemphasis,
            True,
        )


@dataclass(frozen=True)
class DecodingRecipe:
    """The values that streams depend on. Models store it."""

    insertion_cost: float  # of each word, in log probability
    max_delay_seconds: float  # from a word's end to its output; the search gets what the features leave
    min_delay_frames: int  # of the search, even where resampling from a very low rate leaves less
    max_word_frames: int  # a segment's score is computed from at most this many of its last frames


@dataclass(frozen=True)
class Weighting:
    """How the Gaussians of the training conditions and the features count in one set of HMMs."""

    conditions: tuple[float | None, ...]  # the log weight of each one's word Gaussians; None omits them
    level: tuple[float, ...]  # the exponent of the density of the level's features, for each order of delta
    spectrum: tuple[float, ...]  # the same for the other features
    pooling: float  # the weight of the mean variance over all states in each variance


@dataclass(frozen=True)
class TrainingRecipe:
    """The values that only `fit` reads."""

    state_count_range: tuple[int, int]
    states_per_frame: float = 0.0  # of the median word's loud part
    cut_state_fraction: float = 0.0
    # These five are `WordHMMs` parameters.
    n_iter: int = 10
    n_silence_gaussians: int = 0
    skip_probability: float = 0.0
    pooling: float = 0.0
    silence_pooling: float = 0.0
    aligned_condition: Condition | None = None  # of the copies that join the recordings in the alignments
    conditions: tuple[Condition, ...] = ()  # each adds Gaussians to every state
    clip_weighting: Weighting | None = None
    loop_weighting: Weighting | None = None


@dataclass(frozen=True)
class Recipe:
    features: FeatureRecipe
    training: TrainingRecipe
    decoding: DecodingRecipe | None = None


RECIPES = {
    "tuned": Recipe(
        FeatureRecipe(
            frame_seconds=0.025,
            preemphasis=0.97,
            min_frequency=100.0,
            max_frequency_fraction=0.96,
            normalizer=LocalNormalizer(
                past_blocks=24,
                future_blocks=4,
                noise_quantile=0.15,
                denoiser=Denoiser(oversubtraction=1.3, min_gain=0.3, smoothing_frames=5),
                max_click_ratio=2.0,
                min_speech_fraction=0.1,
                decay_db=3.0,
                channel_range_db=15.0,
                channel_fraction=0.25,
                min_level_db=17.0,
                min_excess=0.4,
                leakage_fraction=0.01,
                max_frame_power=100.0,
                floor=1e-6,
            ),
            nmf_exponent=1 / 6,
            solver=ActivationSolver("kullback-leibler", "auto", max_iter=20, tol=0.0),
            level_offset=0.3,
            mfcc_count=10,
            mfcc_exponent=1 / 15,
            mfcc_range_db=80.0,
            delta_order=2,
            delta_half_width=2,
        ),
        TrainingRecipe(
            state_count_range=(20, 40),
            states_per_frame=0.8,
            n_iter=6,
            n_silence_gaussians=4,
            skip_probability=0.01,
            pooling=0.4,
            silence_pooling=0.6,
            cut_state_fraction=0.25,
            aligned_condition=Condition(40, snr_range_db=(25, 65), warp_range=(0.85, 1.18)),
            conditions=(
                Condition(40, (25, 65), (1.08, 1.32), high_pitch_probability=0.7, max_speedup=1.35),
                Condition(40, (8, 22), (0.85, 1.2), telephone_probability=0.2),
                Condition(40, (-3, 9), (0.85, 1.2)),
            ),
            clip_weighting=Weighting((0, 0, 0, 0), level=(1, 1.3, 1.3), spectrum=(1, 1, 1), pooling=0),
            # Fluent words differ from isolated ones most in level and dynamics. A broad or noisy state would
            # match any unfamiliar sound, which in a loop inserts a word.
            loop_weighting=Weighting(
                (0, 0, -4, None), level=(0, 0.8, 0.5), spectrum=(1, 1, 0.6), pooling=0.8
            ),
        ),
        DecodingRecipe(insertion_cost=35.0, max_delay_seconds=0.97, min_delay_frames=20, max_word_frames=300),
    ),
    "paper": Recipe(
        FeatureRecipe(
            frame_seconds=0.020,
            preemphasis=0.97,
            min_frequency=0.0,
            max_frequency_fraction=1.0,
            normalizer=None,
            nmf_exponent=0.5,
            solver=ActivationSolver("kullback-leibler", "auto", max_iter=60, tol=0.0),
            level_offset=None,
            mfcc_count=10,
            mfcc_exponent=None,
            mfcc_range_db=80.0,
            delta_order=1,
            delta_half_width=2,
        ),
        TrainingRecipe(state_count_range=(8, 8)),
    ),
}
