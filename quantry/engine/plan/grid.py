"""From a range to quantization parameters."""

import math
from dataclasses import dataclass

import numpy as np

from quantry.engine.arrays import Array
from quantry.schemas.recipe import Symmetry

# Small enough for any real tensor, and large enough that a product of two stays a normal float32.
SMALLEST_SCALE = 2.0**-60


@dataclass(frozen=True)
class Grid:
    """The values (code - zero_point) * scale, for every code of an integer type."""

    scale: float
    zero_point: int
    dtype: str = "uint8"

    @property
    def codes(self) -> tuple[int, int]:
        limits = np.iinfo(self.dtype)
        return int(limits.min), int(limits.max)

    @property
    def range(self) -> tuple[float, float]:
        low, high = self.codes
        return (low - self.zero_point) * self.scale, (high - self.zero_point) * self.scale

    def quantize(self, values: Array) -> Array:
        """As QuantizeLinear does: ties go to even, and the ends saturate."""
        with np.errstate(over="ignore"):
            codes = np.rint(np.nan_to_num(values) / np.float32(self.scale)) + self.zero_point
        return np.asarray(np.clip(codes, *self.codes), self.dtype)


def is_symmetric(symmetry: Symmetry, low: float) -> bool:
    return symmetry != "asymmetric" and not (symmetry == "symmetric-uint8" and low >= 0)


def choose_grid(low: float, high: float, symmetry: Symmetry = "asymmetric", bits: int = 8) -> Grid:
    """The finest grid that covers the range and holds zero exactly."""
    if not -math.inf < low <= high < math.inf:
        raise ValueError(f"[{low}, {high}] is not a range")
    low, high = min(float(low), 0.0), max(float(high), 0.0)
    if is_symmetric(symmetry, low):
        scale = _usable(max(-low, high) / (2 ** (bits - 1) - 1))
        if symmetry == "power-of-two":
            scale = 2.0 ** math.ceil(math.log2(scale))
        return Grid(scale, 0, f"int{bits}")
    steps = 2**bits - 1
    scale = _usable((high - low) / steps)
    return Grid(scale, min(round(-low / scale), steps), f"uint{bits}")


def _usable(scale: float) -> float:
    """A tensor that was always zero gets a grid for ordinary values, in case it is not."""
    return float(np.float32(max(scale, SMALLEST_SCALE))) if scale else 2.0**-7
