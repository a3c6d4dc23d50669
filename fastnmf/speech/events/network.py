"""A multilayer perceptron with one hidden layer, which gives the HMM's states their posteriors.

scikit-learn's `MLPClassifier` has no dropout or decaying Adam step, which a few epochs over many
correlated copies of few clips need.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ..._audio.spectral import Frames

_BATCH_ROWS = 512
_WARMUP_UPDATES = 30
_ADAM_DECAYS = 0.9, 0.99
_ADAM_EPSILON = 1e-8
_MIN_WEIGHT = 1e-12
_MIN_LOGIT = -20.0  # relative to the largest; keeps every posterior positive
_DROPOUT_MASK_ROWS = 4096  # drawing a new mask for each batch would take longer than the batch
_MAX_STANDARD_SCORE = 8.0  # keeps a feature that training never varied from deciding alone


@dataclass(frozen=True, kw_only=True)
class NetworkConfig:
    """The size of the network and the settings of its training."""

    hidden_size: int
    epoch_count: int
    min_update_count: int
    learning_rate: float  # the largest; it falls linearly to 0
    weight_decay: float
    input_dropout: float


@dataclass(frozen=True, eq=False)
class Network:
    """Standardization, a ReLU layer and a softmax layer. The last row of each layer is its bias."""

    means: NDArray[np.float32]
    deviations: NDArray[np.float32]
    hidden_layer: NDArray[np.float32]
    output_layer: NDArray[np.float32]

    def __post_init__(self) -> None:
        feature_shape = (len(self.hidden_layer) - 1,)
        if not (
            self.means.shape == self.deviations.shape == feature_shape
            and self.hidden_layer.shape[1:] == (len(self.output_layer) - 1,)
            and self.output_layer.ndim == 2
        ):
            raise ValueError("The shapes of the network's arrays do not match")

    def compute_posteriors(self, features: Frames) -> Frames:
        """Return the probability of each output, of shape (n_rows, n_outputs)."""
        inputs = _standardize(features.copy(), self.means, self.deviations)
        hidden = np.maximum(inputs @ self.hidden_layer[:-1] + self.hidden_layer[-1], 0)
        return _softmax(hidden @ self.output_layer[:-1] + self.output_layer[-1])

    @classmethod
    def train(
        cls,
        features: Frames,
        targets: NDArray[np.intp],
        output_count: int,
        config: NetworkConfig,
        rng: np.random.Generator,
    ) -> Self:
        """Minimize the cross entropy with Adam. `features` is standardized in place."""
        means = features.mean(axis=0, dtype=np.float64).astype(np.float32)
        features -= means
        deviations = np.sqrt(np.einsum("ij,ij->j", features, features) / len(features)) + np.float32(1e-6)
        inputs = _standardize(features, np.zeros_like(means), deviations)
        layers = [
            _initialize_layer(inputs.shape[1], config.hidden_size, rng),
            _initialize_layer(config.hidden_size, output_count, rng),
        ]
        moments = [np.zeros((2, *layer.shape), np.float32) for layer in layers]
        is_kept = rng.random((_DROPOUT_MASK_ROWS + _BATCH_ROWS, inputs.shape[1])) >= config.input_dropout
        masks = is_kept / np.float32(1 - config.input_dropout)
        update_count = max(config.epoch_count * len(inputs) // _BATCH_ROWS, config.min_update_count)
        batches = np.resize(rng.permutation(len(inputs)), (update_count, _BATCH_ROWS))
        for update_index, rows in enumerate(batches):
            batch = inputs[rows]
            batch *= masks[rng.integers(_DROPOUT_MASK_ROWS) :][:_BATCH_ROWS]
            gradients = _compute_gradients(batch, targets[rows], *layers)
            schedule = min((update_index + 1) / _WARMUP_UPDATES, 1) * (1 - update_index / update_count)
            for layer, gradient, (mean, mean_square) in zip(layers, gradients, moments, strict=True):
                gradient[:-1] += config.weight_decay * layer[:-1]
                mean += (1 - _ADAM_DECAYS[0]) * (gradient - mean)
                mean_square += (1 - _ADAM_DECAYS[1]) * (gradient * gradient - mean_square)
                layer -= config.learning_rate * schedule * mean / (np.sqrt(mean_square) + _ADAM_EPSILON)
                # Weight decay drives an inactive unit's weights towards subnormal numbers, which are slow.
                layer[np.abs(layer) < _MIN_WEIGHT] = 0
        return cls(means, deviations, *layers)


def _standardize(features: Frames, means: NDArray[np.float32], deviations: NDArray[np.float32]) -> Frames:
    features -= means
    features /= deviations
    return np.clip(features, -_MAX_STANDARD_SCORE, _MAX_STANDARD_SCORE, out=features)


def _softmax(logits: Frames) -> Frames:
    exponentials = np.exp(np.maximum(logits - logits.max(axis=1, keepdims=True), _MIN_LOGIT))
    return exponentials / exponentials.sum(axis=1, keepdims=True)


def _initialize_layer(input_count: int, output_count: int, rng: np.random.Generator) -> NDArray[np.float32]:
    weights = rng.standard_normal((input_count, output_count)) / np.sqrt(input_count)
    return np.vstack([weights, np.zeros(output_count)]).astype(np.float32)


def _compute_gradients(
    inputs: Frames,
    targets: NDArray[np.intp],
    hidden_layer: NDArray[np.float32],
    output_layer: NDArray[np.float32],
) -> list[NDArray[np.float32]]:
    """Return the gradient of the mean cross entropy with respect to each layer."""
    hidden = np.maximum(inputs @ hidden_layer[:-1] + hidden_layer[-1], 0)
    output_errors = _softmax(hidden @ output_layer[:-1] + output_layer[-1])
    output_errors[np.arange(len(targets)), targets] -= 1
    output_errors /= len(targets)
    hidden_errors = (output_errors @ output_layer[:-1].T) * (hidden > 0)
    return [
        np.vstack([layer_inputs.T @ errors, errors.sum(axis=0)])
        for layer_inputs, errors in [(inputs, hidden_errors), (hidden, output_errors)]
    ]
