"""The loss of a fit on a sample of entries."""

import math

import numpy as np
from scipy.special import kl_div

from .._problem.loss import Loss
from .._problem.matrix import Array
from ._splits import EntrySample, Split

# A fit can predict 0 where a held-out entry is positive, and one such entry would dominate a loss with
# beta < 2. Predictions are therefore mixed with a fraction of the rank-1 matrix that has their margins. The
# fraction follows the fit's relative squared error, so that its bias stays below the noise.
_MIN_SMOOTHING, _MAX_SMOOTHING = 1e-7, 0.08
_MAX_ERROR_ENTRIES = 10_000  # that estimate the error
_MIN_MARGIN = 1e-3  # relative to the mean margin, for rows and columns without training data
_BLOCK_ENTRIES = 1 << 17  # a block's temporaries fit in the cache
_MIN_PRODUCT_DENSITY = 0.02  # of a sample, above which BLAS is faster than gathering rows of the factors


def score_factors(split: Split, W: Array, H: Array, loss: Loss, data_scale: float) -> Array:
    """Return sums over the rows of X / data_scale, indexed by (train or test, loss or weight, row)."""
    train, test = (
        sample._replace(values=sample.values / np.float64(data_scale)) for sample in (split.train, split.test)
    )
    W, H = W / np.float64(data_scale) * (split.thinning_ratio or 1), H.astype(np.float64)
    if loss.beta < 2:
        W, H = _smooth_factors(W, H, _estimate_smoothing(train, W, H))
    omits_zeros = split.thinning_ratio is not None
    return np.array([compute_row_losses(sample, W, H, loss, omits_zeros) for sample in (train, test)])


def compute_row_losses(
    sample: EntrySample, W: Array, H: Array, loss: Loss, omits_zeros: bool
) -> tuple[Array, Array]:
    """Return each row's sum of losses over `sample`, and its sum of weights."""
    predictions = predict_entries(sample, W, H)
    losses = _compute_divergences(sample.values, predictions, loss.beta) * sample.weights
    if not omits_zeros:
        weights = np.broadcast_to(sample.weights, len(losses))
        return np.bincount(sample.rows, losses, len(W)), np.bincount(sample.rows, weights, len(W))
    # The loss of an all-zero row follows from the factors, and the sample's entries correct it.
    if loss.is_frobenius:
        zero_losses, corrections = ((W @ (H @ H.T)) * W).sum(axis=1) / 2, losses - predictions**2 / 2
    else:
        zero_losses, corrections = W @ H.sum(axis=1), losses - predictions
    return zero_losses + np.bincount(sample.rows, corrections, len(W)), np.full(len(W), H.shape[1])


def _estimate_smoothing(train: EntrySample, W: Array, H: Array) -> float:
    stride = 1 + len(train.rows) // _MAX_ERROR_ENTRIES
    sample = EntrySample(train.rows[::stride], train.columns[::stride], train.values[::stride])
    residuals, squared_norm = sample.values - predict_entries(sample, W, H), sample.values @ sample.values
    relative_error = min(1, residuals @ residuals / squared_norm) if squared_norm else 1
    return max(_MIN_SMOOTHING, _MAX_SMOOTHING * relative_error)


def _smooth_factors(W: Array, H: Array, fraction: float) -> tuple[Array, Array]:
    row_sums, column_sums = W @ H.sum(axis=1), W.sum(axis=0) @ H
    row_sums, column_sums = (
        np.maximum(sums, _MIN_MARGIN * (sums.mean() or 1)) for sums in (row_sums, column_sums)
    )
    W = np.column_stack([(1 - fraction) * W, fraction * row_sums])
    return W, np.vstack([H, column_sums / column_sums.sum()])


def predict_entries(sample: EntrySample, W: Array, H: Array) -> Array:
    rows, columns, predictions = sample.rows, sample.columns, np.empty(len(sample.rows))
    if len(rows) < _MIN_PRODUCT_DENSITY * len(W) * H.shape[1]:
        H_columns, block_size = np.ascontiguousarray(H.T), math.ceil(_BLOCK_ENTRIES / len(H))
        for start in range(0, len(rows), block_size):
            block = slice(start, start + block_size)
            predictions[block] = np.vecdot(W.take(rows[block], 0), H_columns.take(columns[block], 0))
        return predictions
    block_rows = math.ceil(_BLOCK_ENTRIES / H.shape[1])
    starts = np.arange(0, len(W) + block_rows, block_rows)
    offsets = np.searchsorted(rows, starts)
    for start, block in zip(starts[:-1], map(slice, offsets[:-1], offsets[1:], strict=True), strict=True):
        product = W[start : start + block_rows] @ H
        predictions[block] = product.take((rows[block] - start) * H.shape[1] + columns[block])
    return predictions


def _compute_divergences(x: Array, y: Array, beta: float) -> Array:
    match beta:
        case 2:
            return (x - y) ** 2 / 2
        case 1:
            return kl_div(x, y)
        case 0:
            return x / y - np.log(x / y) - 1
    return (x**beta + (beta - 1) * y**beta - beta * x * y ** (beta - 1)) / (beta * (beta - 1))


def estimate_mean(losses: Array, weights: Array) -> tuple[Array, Array]:
    """Return sum(losses) / sum(weights) along the last axis, and its standard error over independent rows."""
    total_weight, row_count = weights.sum() or 1.0, int(np.count_nonzero(weights))
    means = losses.sum(axis=-1) / total_weight
    residuals = (losses - means[..., None] * weights) / total_weight
    return means, np.hypot.reduce(residuals, axis=-1) * math.sqrt(row_count / max(row_count - 1, 1))
