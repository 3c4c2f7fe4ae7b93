"""A histogram that grows with its values, and gives the same counts in whatever order they come."""

import math
from dataclasses import dataclass, field

import numpy as np

from quantry.engine.compute.checkpoints import plain_data
from quantry.engine.compute.compiled import compiled
from quantry.engine.tensors.arrays import Array
from quantry.schemas.profile import HISTOGRAM_BINS

_HALF = HISTOGRAM_BINS // 2
# Far below any real activation, and far from float32's subnormal numbers.
_FINEST_EXPONENT = -100
# Of one array, about this many values are binned to stand for the rest. A judgement, for speed.
_SAMPLED = 2048
_CHUNK = 256


@plain_data
@dataclass
class StreamingHistogram:
    """Bins of width 2**exponent around zero. Exact zeros, which never round, count apart."""

    exponent: int = _FINEST_EXPONENT
    counts: Array = field(default_factory=lambda: np.zeros(HISTOGRAM_BINS, np.int64))
    zeros: int = 0

    @property
    def width(self) -> float:
        """The width of a bin."""
        return math.ldexp(1.0, self.exponent)

    def centres(self) -> Array:
        """The middle of each bin."""
        return (np.arange(-_HALF, _HALF) + 0.5) * self.width

    def add(self, values: Array, peak: float) -> None:
        """Count flat, finite float32 values, of which `peak` is the largest magnitude."""
        if peak > 0:
            self._widen(math.frexp(peak / _HALF)[1])
        self.zeros += _count(values, self.counts, 1 / self.width, np.float32(peak / 2))

    def _widen(self, exponent: int) -> None:
        """Widths are powers of two, so each old bin falls whole into a new one."""
        if exponent > self.exponent:
            merged = (np.arange(-_HALF, _HALF) >> min(exponent - self.exponent, 32)) + _HALF
            self.counts = np.bincount(merged, self.counts, HISTOGRAM_BINS).astype(np.int64)
            self.exponent = exponent


@compiled(nogil=True)
def _count(values: Array, counts: Array, bins_per_unit: float, tail: np.float32) -> int:
    """Sample the bulk, but count every one of the rare large values, which decide a range."""
    stride = max(1, values.size // _SAMPLED)
    while stride > 1 and math.gcd(stride, values.size) > 1:  # or it would keep to some channels
        stride += 1
    exact = stride > 1
    if exact:
        found = np.empty(_SAMPLED, np.float32)
        total = _large_values(values, tail, found)
        exact = total <= _SAMPLED
        if exact:
            for value in found[:total]:
                counts[math.floor(value * bins_per_unit) + _HALF] += 1
    zeros = 0
    for index in range(0, values.size, stride):
        value = values[index]
        # No branches: half the values after a Relu are zero, and no predictor can tell which.
        counted = (value != 0) & (not exact or abs(value) <= tail)
        counts[math.floor(value * bins_per_unit) + _HALF] += stride * counted
        zeros += stride * (value == 0)
    return zeros


@compiled(nogil=True)
def _large_values(values: Array, tail: np.float32, found: Array) -> int:
    """How many were put in `found`, or one more than it holds."""
    total = 0
    for start in range(0, values.size, _CHUNK):
        first, end = np.uint64(start), np.uint64(min(start + _CHUNK, values.size))
        any_large = False
        for index in range(first, end):  # unsigned, and with no early exit, so that it vectorises
            any_large |= abs(values[index]) > tail
        for index in range(first, end if any_large else first):
            if abs(values[index]) > tail:
                if total == found.size:
                    return total + 1
                found[total] = values[index]
                total += 1
    return total
