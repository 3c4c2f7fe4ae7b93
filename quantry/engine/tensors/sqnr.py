"""The signal-to-quantization-noise ratio (SQNR), as every part of the engine reports it."""

import numpy as np

from quantry.engine.tensors.arrays import Array

MAX_DB = 200.0
"""The SQNR of identical values, as JSON has no infinity. Rounding to float32 alone gives 150 dB."""

_TINY = 1e-300  # stands in for a power of 0, which has no logarithm


def sqnr_levels_db(signal: Array | float, noise: Array | float) -> Array:
    """The SQNR in dB of each pair of sums of squares, within ±`MAX_DB`. No noise gives `MAX_DB`."""
    signal, noise = np.asarray(signal, np.float64), np.asarray(noise, np.float64)
    level = 10 * (np.log10(np.maximum(signal, _TINY)) - np.log10(np.maximum(noise, _TINY)))
    return np.where(noise == 0, MAX_DB, np.clip(level, -MAX_DB, MAX_DB))


def sqnr_db(signal: float, noise: float) -> float:
    """The SQNR in dB of one sum of squared values and one of squared errors."""
    return float(sqnr_levels_db(signal, noise))
