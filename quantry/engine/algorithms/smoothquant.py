"""SmoothQuant (Xiao et al., 2022): moving the outliers of a matmul's input into its weights.

Ours differs from the paper in these ways:

- There is no migration strength to tune. `scale_migration` finds the factors of least noise.
- Each channel may also be shifted, with the difference moved into the bias.
- A step is kept only for layers where it is predicted to repay its pass over the input.
"""

from dataclasses import dataclass

import numpy as np

from quantry.engine.algorithms.llm_int8 import hiding_factors, outlier_channels
from quantry.engine.algorithms.scale_migration import RoundingNoise, migration_factors
from quantry.engine.calibration.hessians import InputStatistics
from quantry.engine.compute.checkpoints import plain_data
from quantry.engine.tensors.arrays import Array

# Each step costs a pass over the input, so it may leave at most this share of the noise. These
# are judgements: the more a step costs, the more it has to gain.
_WORTH_SMOOTHING = 0.9
_WORTH_SHIFTING = 0.85
_WORTH_SHIFTING_AND_A_BIAS = 0.7
# The kernel takes one zero point for all tokens. These are tried, densest near 0, where the
# one-sided results of Relu and Gelu want it.
_ZERO_POINTS = (128, 0, 16, 32, 64, 96, 160, 192)


@plain_data
@dataclass(frozen=True)
class Smoothing:
    """What is done to a matmul's input before it is rounded: (x - shift) * factors."""

    factors: Array | None = None
    shift: Array | None = None
    outliers: Array | None = None
    """The channels that are multiplied in float32."""
    zero_point: int = 128
    """The zero point that all tokens share, where each has its own scale."""
    mixed: int = 0
    """Last of all, blocks of so many channels are mixed by a Hadamard matrix."""


@plain_data
@dataclass(frozen=True)
class Design:
    """How a layer's input is to be smoothed, and the noise that the layer then adds."""

    smoothing: Smoothing
    noise: float
    """The predicted squared error in one row of the layer's output."""


@dataclass(frozen=True)
class SmoothingProblem:
    """What the noise of x · W depends on, when x is quantized to 8 bits at run time."""

    statistics: InputStatistics
    energy: Array
    """The squared length of each row of W, which is what an error in that input channel costs."""
    weights: RoundingNoise
    has_bias: bool
    may_shift: bool = True

    def design(self, per_token: bool, most_outliers: int) -> Design:
        """Choose the factors, the shift and the outlier channels."""
        plain = self._design(per_token, None, most_outliers)
        if not self.may_shift:
            return plain
        seen = self.statistics
        middle = seen.mean if per_token else (seen.lows + seen.highs).mean(0) / 2
        shifted = self._design(per_token, middle, most_outliers)
        worth = _WORTH_SHIFTING if self.has_bias else _WORTH_SHIFTING_AND_A_BIAS
        return shifted if shifted.noise < worth * plain.noise else plain

    def _design(self, per_token: bool, shift: Array | None, most_outliers: int) -> Design:
        lows, highs = self.statistics.lows, self.statistics.highs
        if per_token and self.statistics.held_out is not None:
            lows = highs = self.statistics.held_out
        if shift is not None:
            lows, highs = lows - shift, highs - shift
        under, over = np.maximum(-lows, 0), np.maximum(highs, 0)
        magnitudes = np.maximum(under, over) if per_token else np.concatenate([under, over])
        outliers = outlier_channels(magnitudes, self.energy, most_outliers)
        kept = np.delete(np.arange(len(self.energy)), [] if outliers is None else outliers)
        under, over, cost = under[:, kept], over[:, kept], self.energy[kept] / 12
        weights = RoundingNoise(self.weights.magnitudes[:, kept], self.weights.cost[kept])

        def outcome(factors: Array) -> tuple[float, int]:
            step, zero_point = _steps((under * factors).max(1), (over * factors).max(1), per_token)
            return step * float(np.sum(cost / factors**2)) + weights.noise(1 / factors), zero_point

        inputs = RoundingNoise(magnitudes[:, kept], cost / 127.5**2)
        factors = migration_factors([inputs], [weights])
        noise, zero_point = outcome(factors)
        if outliers is None:
            unsmoothed = outcome(np.ones_like(factors))
            if noise > _WORTH_SMOOTHING * unsmoothed[0]:
                return Design(Smoothing(None, shift, None, unsmoothed[1]), unsmoothed[0])
            return Design(Smoothing(factors, shift, None, zero_point), noise)

        every = np.ones(len(self.energy), np.float32)
        every[kept] = factors
        ordinary = np.median((magnitudes[:, kept] * factors).max(1)) + 1e-20
        peaks = np.maximum(self.statistics.highs, -self.statistics.lows).max(0)
        every[outliers] = hiding_factors(peaks[outliers], ordinary)
        return Design(Smoothing(every, shift, outliers, zero_point), noise)


def _steps(under: Array, over: Array, per_token: bool) -> tuple[float, int]:
    """The mean squared step, and the zero point that all tokens should share."""
    under, over = under.astype(np.float64), over.astype(np.float64)
    if not per_token:
        return float(np.mean(np.square((under + over) / 255))), 128

    def squared(zero_point: int) -> float:
        below, above = token_reach(zero_point)
        return float(np.mean(np.square(np.maximum(under / below, over / above))))

    best = min(_ZERO_POINTS, key=squared)
    return squared(best), best


def token_reach(zero_point: int) -> tuple[float, float]:
    """How many steps of uint8 fit below zero and above it. Half a step more still rounds in."""
    return zero_point + 0.49, 255.49 - zero_point
