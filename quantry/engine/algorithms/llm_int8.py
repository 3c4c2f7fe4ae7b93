"""The outlier split of LLM.int8() (Dettmers et al., 2022).

A few input channels of a matmul are multiplied in float32, and the rest in int8. Ours differs from
the paper in these ways:

- The channels are fixed in calibration, and not found by a threshold at run time.
- They are chosen by their size times their weight in the output, and their number is capped.
- They are not cut out of the int8 input, which would cost a copy. Smoothing scales them down
  until they round to zero there.
"""

import numpy as np

from quantry.engine.tensors.arrays import Array

# With more than one channel in eight in float32, little of the integer kernel's speed is left.
_CHANNELS_FOR_AN_OUTLIER = 8
# An outlier's peak ends 2**16 times under the other channels', which leaves a margin of 256 times
# before an unseen value would reach half a step.
_HIDING_EXPONENT = -16
# Weights are divided by the factors, and have to stay finite in float32.
_LEAST_EXPONENT = -100


def outlier_channels(magnitudes: Array, energy: Array, most: int) -> Array | None:
    """Find the channels that are both large and important, which no smoothing can mend.

    `magnitudes` has a row for each observation, and `energy` the cost of an error in each channel.
    """
    count = min(most, len(energy) // _CHANNELS_FOR_AN_OUTLIER)
    if not count:
        return None
    sizes = np.sqrt(np.mean(np.square(magnitudes, dtype=np.float64) ** 2, axis=0))
    return np.sort(np.argsort(-sizes * energy)[:count])


def hiding_factors(peaks: Array, ordinary: float) -> Array:
    """Powers of two that make channels with these peaks round to zero beside ordinary values."""
    exponents = np.floor(np.log2(ordinary / (peaks + ordinary))) + _HIDING_EXPONENT
    return np.asarray(np.exp2(np.maximum(exponents, _LEAST_EXPONENT)))
