"""The steps that all speech systems share in building features from NMF activations and MFCCs."""

import warnings
from collections.abc import Callable
from dataclasses import asdict, dataclass

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._audio.spectral import Frames
from ..decomposition import NMF, non_negative_factorization
from ..decomposition._features import compute_stable_activations


@dataclass(frozen=True)
class ActivationSolver:
    """The settings of the solve for a fixed dictionary, as `fastnmf.NMF` names them.

    `solver="auto"` is the first-order recurrence that is stable across releases, so a stored model keeps its
    predictions. Each frame's result is then independent of the other frames, up to rounding.
    """

    beta_loss: str
    solver: str
    max_iter: int
    tol: float

    def solve(self, frames: Frames, components: Frames) -> Frames:
        """Return the activations of `frames`, of shape (n_frames, n_components)."""
        if self.solver == "auto":
            return compute_stable_activations(
                frames, components, beta_loss=self.beta_loss, tol=self.tol, max_iter=self.max_iter
            )
        return non_negative_factorization(frames, H=components, update_H=False, **asdict(self))[0]


def learn_dictionary(
    frames: Frames,
    n_components: int,
    solver: ActivationSolver,
    random_state: int | np.random.RandomState | None,
    max_frames: int | None = None,
) -> Frames:
    """Return `n_components` rows that model at most `max_frames` evenly spaced `frames`."""
    if max_frames is not None and len(frames) > max_frames:
        frames = frames[np.arange(max_frames) * len(frames) // max_frames]
    # A multistart lowers the loss, but takes most of a small class's time and adds no recall.
    init = "nndsvda" if n_components <= min(frames.shape) else "random"
    nmf = NMF(
        n_components, init=init, beta_loss=solver.beta_loss, solver=solver.solver, random_state=random_state
    )
    # Features need no converged dictionary, and the warning's advice names a parameter that callers lack.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return nmf.fit(frames).components_


def assemble_features[Block](
    features: str, *, nmf: Callable[[], Block], mfcc: Callable[[], Block]
) -> list[Block]:
    """Return the blocks of values, or of names, that `features` selects, in the order of the columns."""
    return [{"nmf": nmf, "mfcc": mfcc}[name]() for name in features.split("+")]
