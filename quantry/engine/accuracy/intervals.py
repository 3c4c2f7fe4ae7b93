"""95% intervals for metrics that are functions of sums over samples."""

from math import sqrt

import numpy as np
from scipy.special import stdtrit

from quantry.engine.tensors.arrays import Array

Interval = tuple[float, float]
Z = 1.959964  # the normal distribution's 97.5% point
_RESAMPLES = 1000  # leaves 25 beyond each end of an interval
_AT_ONCE = 50  # resamples, which bounds the memory


def resampled_sums(per_sample: Array) -> Array:
    """The sums over axis 0 of each bootstrap resample. The same samples give the same draws."""
    count = len(per_sample)
    table = per_sample.reshape(count, -1)
    random = np.random.default_rng(0)
    offsets = count * np.arange(_AT_ONCE)[:, None]
    sums = []
    for _ in range(_RESAMPLES // _AT_ONCE):
        drawn = random.integers(count, size=(_AT_ONCE, count)) + offsets
        times = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape)
        sums.append(times @ table)
    return np.concatenate(sums).reshape(_RESAMPLES, *per_sample.shape[1:])


def widening(samples: int) -> float:
    """A bootstrap of few samples is too sure of itself, by about this factor."""
    return float(stdtrit(samples - 1, 0.975)) / Z * sqrt(samples / (samples - 1))


def percentile_interval(estimate: float, resampled: Array, samples: int) -> Interval:
    """The 95% interval from a bootstrap's values, widened where the samples are few."""
    low, high = (np.quantile(resampled, [0.025, 0.975]) - estimate) * widening(samples)
    return estimate + min(float(low), 0), estimate + max(float(high), 0)


def wilson(share: float, count: float) -> Interval:
    """Wilson's 95% interval for a share of `count` independent trials."""
    centre = (share + Z**2 / (2 * count)) / (1 + Z**2 / count)
    half = Z * sqrt(share * (1 - share) / count + (Z / (2 * count)) ** 2) / (1 + Z**2 / count)
    return min(share, max(0.0, centre - half)), max(share, min(1.0, centre + half))


def paired_difference(lost: float, gained: float, count: float) -> Interval:
    """Wald's interval for the share lost less the share gained, with one of each added."""
    down, up = (lost * count + 1) / (count + 2), (gained * count + 1) / (count + 2)
    half = Z * sqrt((down + up - (down - up) ** 2) / (count + 2))
    drop = lost - gained
    return min(drop, max(-1.0, down - up - half)), max(drop, min(1.0, down - up + half))


def independent_count(variance_of_one: float, resampled: Array, samples: int, rows: int) -> float:
    """How many independent decisions the rows are worth: those of one sample go together."""
    if rows <= samples:
        return rows
    variance = float(resampled.var()) * widening(samples) ** 2 if samples > 1 else 0.0
    if variance_of_one <= 0 or samples == 1:
        return samples
    return float(np.clip(variance_of_one / max(variance, 1e-30), samples, rows))
