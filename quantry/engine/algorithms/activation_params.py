"""From an activation's range to its quantization parameters."""

import math

import numpy as np

from quantry.catalog.targets import Symmetry
from quantry.engine.graph.quant_params import QuantParams

# Small enough for any real tensor, and large enough that a product of two stays a normal float32.
SMALLEST_SCALE = 2.0**-60


def is_symmetric(symmetry: Symmetry, low: float) -> bool:
    """Whether a tensor whose least value is `low` gets a zero point of 0 in a signed type."""
    return symmetry != "asymmetric" and not (symmetry == "symmetric-uint8" and low >= 0)


def choose_params(
    low: float, high: float, symmetry: Symmetry = "asymmetric", bits: int = 8
) -> QuantParams:
    """The parameters of least scale that cover the range and hold zero exactly."""
    if not -math.inf < low <= high < math.inf:
        raise ValueError(f"[{low}, {high}] is not a range")
    low, high = min(float(low), 0.0), max(float(high), 0.0)
    if is_symmetric(symmetry, low):
        scale = _usable(max(-low, high) / (2 ** (bits - 1) - 1))
        if symmetry == "power-of-two":
            scale = 2.0 ** math.ceil(math.log2(scale))
        return QuantParams(scale, 0, f"int{bits}")
    steps = 2**bits - 1
    scale = _usable((high - low) / steps)
    return QuantParams(scale, min(round(-low / scale), steps), f"uint{bits}")


def _usable(scale: float) -> float:
    """A tensor that was always zero gets a scale for ordinary values, in case it is not."""
    return float(np.float32(max(scale, SMALLEST_SCALE))) if scale else 2.0**-7
