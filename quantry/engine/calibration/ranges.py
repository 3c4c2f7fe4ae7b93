"""Calibration: a function from a tensor's histogram to the range that it is quantized to."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from quantry.engine.calibration.statistics import TensorProfile
from quantry.engine.tensors.arrays import Array
from quantry.schemas.recipe import Calibration

# The usual choice in the literature on post-training quantization.
_PERCENTILE = 99.99
# Sixteen bits can spare one, as room for values that calibration did not meet.
_WIDE_TYPE_HEADROOM = 2.0
# The largest of so few values falls well short of those to come. These two are judgements.
_FEW_VALUES, _FEW_VALUES_HEADROOM = 256, 1.5


@dataclass(frozen=True)
class _Spread:
    """The non-zero values of a tensor, from `low` to `high`, which include zero."""

    centres: Array
    counts: Array
    low: float
    high: float
    steps: int
    symmetric: bool
    quiet_weight: float

    def step(self, low: Array | float, high: Array | float) -> Array:
        width = 2 * np.maximum(np.negative(low), high) if self.symmetric else np.subtract(high, low)
        return np.asarray(width / self.steps)


def choose_range(
    tensor: TensorProfile, method: Calibration, bits: int, symmetric: bool = False
) -> tuple[float, float]:
    """Choose the range, which holds zero, that a tensor of so many bits is clipped to."""
    low, high = min(tensor.low, 0.0), max(tensor.high, 0.0)
    if tensor.histogram is None or method == "minmax" or not tensor.histogram.counts.any():
        return low, high
    if bits > 8 and method == "mse":
        return low * _WIDE_TYPE_HEADROOM, high * _WIDE_TYPE_HEADROOM
    filled = np.flatnonzero(tensor.histogram.counts)
    bins = slice(filled[0], filled[-1] + 1)
    centres = np.clip(tensor.histogram.centres()[bins], low, high)
    counts = tensor.histogram.counts[bins].astype(np.float64)
    spread = _Spread(centres, counts, low, high, 2**bits - 1, symmetric, tensor.quiet_weight)
    low, high = _METHODS[method](spread)
    room = _FEW_VALUES_HEADROOM if method == "mse" and counts.sum() < _FEW_VALUES else 1
    return low * room, high * room


def _least_squared_error(spread: _Spread) -> tuple[float, float]:
    """Clipping costs the squared distance to the range, and rounding a twelfth of a step's.

    Only loud samples clip, while rounding is what drowns the quiet ones.
    """
    shares = np.geomspace(1, 1 / 16, 64)
    lows, highs = spread.low * shares, spread.high * shares
    below = np.square(np.maximum(lows[:, None] - spread.centres, 0)) @ spread.counts
    above = np.square(np.maximum(spread.centres - highs[:, None], 0)) @ spread.counts
    rounding = np.square(spread.step(lows[:, None], highs)) / 12 * spread.counts.sum()
    error = below[:, None] + above + rounding * spread.quiet_weight
    low, high = np.unravel_index(error.argmin(), error.shape)
    return float(lows[low]), float(highs[high])


def _percentile(spread: _Spread) -> tuple[float, float]:
    share = np.cumsum(spread.counts) / spread.counts.sum()
    first, last = np.searchsorted(share, [1 - _PERCENTILE / 100, _PERCENTILE / 100])
    low = spread.low if first == 0 else min(spread.centres[first], 0)
    high = spread.high if last >= len(share) - 1 else max(spread.centres[last], 0)
    return float(low), float(high)


def _entropy(spread: _Spread) -> tuple[float, float]:
    """The least divergence between the clipped values and what quantizing keeps of them."""

    def divergence(ends: tuple[float, float]) -> float:
        inside = (spread.centres >= ends[0]) & (spread.centres <= ends[1])
        kept = spread.counts[inside]
        # Left alone the measure favours clipping nearly everything onto a few spikes.
        if kept.sum() < 0.999 * spread.counts.sum():
            return np.inf
        clipped = kept.copy()
        clipped[0] += spread.counts[spread.centres < ends[0]].sum()
        clipped[-1] += spread.counts[spread.centres > ends[1]].sum()
        levels = np.rint(spread.centres[inside] / spread.step(*ends)).astype(int)
        levels -= levels.min()
        filled = clipped > 0
        mass = np.bincount(levels, kept) / np.maximum(np.bincount(levels, filled), 1)
        coarse = np.maximum(mass[levels][filled], 1e-3)
        truth = clipped[filled] / clipped.sum()
        return float(truth @ np.log(truth * coarse.sum() / coarse))

    bounds = max(-spread.low, spread.high) * np.geomspace(1, 1 / 8, 48)
    return min(((max(spread.low, -b), min(spread.high, b)) for b in bounds), key=divergence)


_METHODS: Mapping[Calibration, Callable[[_Spread], tuple[float, float]]] = {
    "mse": _least_squared_error,
    "percentile": _percentile,
    "entropy": _entropy,
}
