"""The SQNR of each sample by itself, and of all samples without their shared offset."""

from math import ceil, floor, log, sqrt

import numpy as np

from quantry.engine.accuracy.estimates import (
    FEWEST_SAMPLES,
    SAFE_ERRORS,
    Estimate,
    SampleSums,
    bootstrapped,
)
from quantry.engine.accuracy.intervals import Z
from quantry.engine.accuracy.power_sums import CROSS, NOISE, SHIFT, SIGNAL
from quantry.engine.tensors.arrays import Array
from quantry.engine.tensors.sqnr import MAX_DB, sqnr_levels_db

QUANTILES = {"median_sample_sqnr_db": 0.5, "p5_sample_sqnr_db": 0.05, "p1_sample_sqnr_db": 0.01}

# A judgement. One odd sample can put a low quantile's neighbour anywhere, and a search that made
# room for that would give up most of its speed.
_MOST_MARGIN_DB = 5.0


def noise_after_gain(table: Array) -> Array:
    """Each sample's noise, once the candidate is scaled to come nearest to the float model."""
    signal, noise, cross = (table[:, column] for column in (SIGNAL, NOISE, CROSS))
    power = (signal + 2 * cross + noise).sum()
    gain = max((signal + cross).sum() / power, 0) if power > 0 and signal.any() else 1.0
    scaled = (gain - 1) ** 2 * signal + 2 * gain * (gain - 1) * cross + gain**2 * noise
    return np.asarray(np.maximum(scaled, 0))


def centred_sqnr(table: Array, noise: Array, centred: Array, shifts: Array) -> Estimate:
    """Estimates the SQNR with each sample's `centred` power as its signal.

    Logits are also measured with what moves whole rows taken out of both the signal and the noise.
    The lower figure counts, so that a wrongly guessed class axis hides nothing.
    """
    # What is left after a subtraction is never less than its own rounding error.
    unshifted = np.maximum(noise - table[:, SHIFT], 1e-12 * noise)
    sums = np.stack([centred, np.maximum(centred - shifts, 0), noise, unshifted], axis=1)
    return bootstrapped(
        lambda total: np.asarray(sqnr_levels_db(total[..., :2], total[..., 2:]).min(-1)),
        SampleSums(sums),
        np.negative,
        (-MAX_DB, MAX_DB),
    )


def quantile_level(levels_db: Array, share: float) -> Estimate:
    """Estimates the level that this share of the samples is at or under.

    The interval runs between the samples whose ranks the binomial distribution gives.
    """
    ordered, count = np.sort(levels_db), len(levels_db)
    rank, error = ceil(share * count) - 1, sqrt(count * share * (1 - share))

    def around(errors: float) -> tuple[float, float]:
        low, high = floor(rank - errors * error), ceil(rank + errors * error)
        return float(ordered[max(low, 0)]), float(ordered[min(high, count - 1)])

    value, (low, high) = float(ordered[rank]), around(1)
    margin = min(SAFE_ERRORS * (high - low) / 2, _MOST_MARGIN_DB)
    return Estimate(
        value,
        around(Z) if count > 1 else None,
        lambda limit: (value - limit, value - limit - margin),
        # With fewer, even the worst sample is too often above the quantile.
        fewest_samples=max(ceil(log(0.025) / log(1 - share)), FEWEST_SAMPLES),
    )
