"""Channels that calibration never excited, such as those of a state that was left at zero.

Taken at their word, their weights would cost nothing and be rounded anyhow. With no data, all
channels count alike, so a silent one is taken to vary as a typical one does.
"""

import numpy as np

from quantry.engine.tensors.arrays import Array

# A channel with under a millionth of the typical amplitude holds no more than float32's rounding.
_SILENT_POWER = 1e-12
_MOST_POWER = 1e24  # so that sums of products still fit float32
# About the largest of a few hundred normal values, in standard deviations.
_PEAK = 3.0


def assumed_variance(mean: Array, variance: Array) -> Array:
    """The variance to add to each channel, which is 0 for all that showed any value."""
    power = np.square(mean, dtype=np.float64) + variance
    if not power.any():
        return np.ones_like(variance)
    typical = np.median(power[power > 0])
    assumed = min(typical, _MOST_POWER)
    return np.where(power <= _SILENT_POWER * typical, assumed, 0).astype(variance.dtype)


def widened(extremes: Array, assumed: Array) -> Array:
    """Each sample's [lows, highs], as they would be if the silent channels had that variance."""
    return np.asarray(extremes + np.array([[-_PEAK], [_PEAK]], np.float32) * np.sqrt(assumed))


def excited(rows: Array, assumed: Array) -> Array:
    """The rows, with noise of that variance in their silent channels."""
    noise = np.random.default_rng(0).standard_normal(rows.shape, np.float32)
    return np.asarray(rows + noise * np.sqrt(assumed))
