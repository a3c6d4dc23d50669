"""The vocalization recipes: sets of values for one pipeline."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..._audio.augmentation import Augmentation
from ..._audio.normalization import Denoiser
from ..estimator import select_recipe
from ..features import ActivationSolver
from .analysis import PaperAnalysis
from .svm import ScaledSVM
from .weighted_analysis import PeakAnalysis, RobustAnalysis

_CONVERGED_SOLVE = 200, 1e-4  # max_iter and tol, for solvers other than the default


@dataclass(frozen=True, kw_only=True)
class VocalizationRecipe:
    """Every value in which the recipes differ."""

    analysis: PaperAnalysis | RobustAnalysis | PeakAnalysis
    augmentation: Augmentation | None  # requires a RobustAnalysis
    max_dictionary_frames: int | None  # of a class, evenly spaced, from which its dictionary is learned
    # For solver="auto". The classes' spectra overlap, and later iterations only trade a component for a
    # similar one, which adds no recall. A fixed count also keeps a small change from moving the stop.
    activation_iterations: int
    log_activations: bool  # whether an activation feature a becomes log(1 + a / mean)
    scaling: str
    equal_blocks: bool  # whether activations and functionals count equally, whatever their widths
    duration_weight: float  # of the analysis's durations in distances, relative to one of those blocks
    C: float
    relative_gamma: float
    novelty_weight: float  # in the acceptance score

    def create_activation_solver(self, beta_loss: str, solver: str) -> ActivationSolver:
        """Return the settings with which a clip's activations are solved."""
        max_iter, tol = (self.activation_iterations, 0.0) if solver == "auto" else _CONVERGED_SOLVE
        return ActivationSolver(beta_loss, solver, max_iter, tol)

    def create_svm(self, block_sizes: Sequence[int] = ()) -> ScaledSVM:
        """Return the unfitted classifier for feature blocks of these widths; any durations come last."""
        block_weights = None
        if self.analysis.DURATION_NAMES:
            block_weights = [1.0] * (len(block_sizes) - 1) + [self.duration_weight]
        return ScaledSVM(
            C=self.C,
            relative_gamma=self.relative_gamma,
            scaling=self.scaling,
            block_sizes=list(block_sizes) if self.equal_blocks else None,
            block_weights=block_weights,
        )


ROBUST_ANALYSIS = RobustAnalysis(
    frame_seconds=0.025,
    n_bands=32,
    min_frequency=50.0,
    max_frequency_fraction=0.925,  # resamplers attenuate the rest, which would reveal a clip's source rate
    noise_quantile=0.1,
    denoiser=Denoiser(oversubtraction=1.5, min_gain=0.2, smoothing_frames=5),
    max_click_ratio=20.0,
    min_level_fraction=1e-4,
    power_floor=1e-8,
    n_cepstra=13,
    cepstral_exponent=0.2,
    delta_half_widths=(2, 10),  # so that MFCCs see as far as a patch does
    deviation_offset=2e-3,
    n_patch_bands=16,
    # Dense near the centre, for onsets and roughness. The far lags span a syllable or a pulse of a laugh.
    patch_lags=(-16, -8, -4, -2, -1, 0, 1, 2, 4, 8, 16),
    patch_stride=3,  # neighbouring patches are almost equal
    exponent=0.25,
    background_quantile=0.15,
    background_range=(1e-5, 1e-2),
)

RECIPES = {
    "tuned": VocalizationRecipe(
        analysis=ROBUST_ANALYSIS,
        augmentation=Augmentation(snr_range_db=(0.0, 50.0), max_warp=0.08, max_stretch=0.1, channel_db=2.0),
        max_dictionary_frames=3000,
        activation_iterations=15,
        log_activations=True,
        scaling="standard",
        equal_blocks=True,
        duration_weight=0.07,
        C=3.0,
        relative_gamma=0.1,
        novelty_weight=0.3,
    ),
    "paper": VocalizationRecipe(
        analysis=PaperAnalysis(
            frame_seconds=0.025, n_bands=26, n_cepstra=13, delta_half_widths=(2,), range_db=80.0
        ),
        augmentation=None,
        max_dictionary_frames=None,
        activation_iterations=15,
        log_activations=False,
        scaling="range",
        equal_blocks=False,
        duration_weight=0.0,
        C=1.0,
        relative_gamma=1.0,
        novelty_weight=0.0,
    ),
}


def get_recipe(name: str) -> VocalizationRecipe:
    """Return the recipe called `name`."""
    return select_recipe(name, RECIPES)
