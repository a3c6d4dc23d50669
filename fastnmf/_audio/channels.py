"""Downmixing to mono."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

# At this correlation, averaging two channels of equal power loses 6 dB.
_INVERSION_CORRELATION = -0.5
_MIN_CORRELATION_FRAMES = 100  # fewer can reach that correlation by chance


def downmix_blocks(blocks: Iterable[NDArray[Any]]) -> Iterator[NDArray[np.float32]]:
    """Yield the channel mean of each block of shape (n_frames, n_channels), with integers scaled to +/-1.

    A channel in opposite phase to the preceding channels is inverted first, since it would cancel them.
    The covariance of all blocks so far decides that.
    """
    covariance = np.zeros(())
    for block in blocks:
        with np.errstate(over="ignore", invalid="ignore"):  # the caller rejects non-finite samples
            channels = np.array(block.T, np.float32, order="C")
            if block.dtype.kind in "iu":
                channels /= 2.0 ** (8 * block.dtype.itemsize - 1)
                channels -= block.dtype.kind == "u"
            mono = channels[0]
            if len(channels) > 1:
                if len(block) >= _MIN_CORRELATION_FRAMES:
                    centred = channels - channels.mean(axis=1, keepdims=True)
                    covariance = covariance + np.einsum("it,jt->ij", centred, centred)
                if covariance.ndim:
                    channels *= _choose_polarities(covariance)[:, np.newaxis]
                mono = channels.sum(axis=0) / len(channels)
        yield mono


def _choose_polarities(covariance: NDArray[np.float64]) -> NDArray[np.float32]:
    """Return 1 or -1 for each channel, from its correlation with the signed sum of the preceding ones."""
    polarities = np.ones(len(covariance), np.float32)
    sum_variance = covariance[0, 0]
    for channel in range(1, len(covariance)):
        cross, variance = polarities[:channel] @ covariance[channel, :channel], covariance[channel, channel]
        if cross < _INVERSION_CORRELATION * np.sqrt(sum_variance * variance):
            polarities[channel] = -1
        sum_variance += 2 * polarities[channel] * cross + variance
    return polarities
