"""Preparing a product's input for rounding at run time, and predicting the noise that is left."""

from dataclasses import dataclass

import numpy as np

from quantry.engine.algorithms.scale_migration import Rounded, balance
from quantry.engine.calibration.hessians import InputStatistics
from quantry.engine.tensors.arrays import Array

# Each step costs a pass over the input, so it has to take this share off the noise.
_WORTH_SMOOTHING = 0.9
_WORTH_SHIFTING = 0.85
_WORTH_SHIFTING_AND_A_BIAS = 0.7
_OUTLIERS = 8
_LEAST_EXPONENT = -100  # of a gain that weights are divided by, so that they stay finite
_ZERO_POINTS = (128, 0, 16, 32, 64, 96, 160, 192)


@dataclass(frozen=True)
class Conditioning:
    """What is done to a product's input before it is rounded: (x - shift) * gains."""

    gains: Array | None = None
    shift: Array | None = None
    outliers: Array | None = None
    """Channels that go round the integer product, in float."""
    zero_point: int = 128
    """Of a scale for each token."""


@dataclass(frozen=True)
class Design:
    conditioning: Conditioning
    noise: float
    """The squared error that it should add to a row of the layer's output."""


@dataclass(frozen=True)
class Product:
    """What the noise of x · W depends on."""

    moments: InputStatistics
    energy: Array
    """The squared length of each row of W: what an error in that input channel costs."""
    weights: Rounded
    has_bias: bool

    def design(self, per_token: bool, with_outliers: bool) -> Design:
        plain = self._design(per_token, None, with_outliers)
        moments = self.moments
        middle = moments.mean if per_token else (moments.lows + moments.highs).mean(0) / 2
        shifted = self._design(per_token, middle, with_outliers)
        worth = _WORTH_SHIFTING if self.has_bias else _WORTH_SHIFTING_AND_A_BIAS
        return shifted if shifted.noise < worth * plain.noise else plain

    def _design(self, per_token: bool, shift: Array | None, with_outliers: bool) -> Design:
        lows, highs = self.moments.lows, self.moments.highs
        if per_token and self.moments.held_out is not None:
            lows = highs = self.moments.held_out
        if shift is not None:
            lows, highs = lows - shift, highs - shift
        under, over = np.maximum(-lows, 0), np.maximum(highs, 0)
        magnitudes = np.maximum(under, over) if per_token else np.concatenate([under, over])

        outliers = self._outliers(magnitudes) if with_outliers else None
        kept = np.delete(np.arange(len(self.energy)), [] if outliers is None else outliers)
        under, over, cost = under[:, kept], over[:, kept], self.energy[kept] / 12
        weights = Rounded(self.weights.magnitudes[:, kept], self.weights.cost[kept])

        def outcome(gains: Array) -> tuple[float, int]:
            step, zero_point = _steps((under * gains).max(1), (over * gains).max(1), per_token)
            return step * float(np.sum(cost / gains**2)) + weights.noise(1 / gains), zero_point

        gains = balance([Rounded(magnitudes[:, kept], cost / 127.5**2)], [weights])
        noise, zero_point = outcome(gains)
        if outliers is None:
            unsmoothed = outcome(np.ones_like(gains))
            if noise > _WORTH_SMOOTHING * unsmoothed[0]:
                return Design(Conditioning(None, shift, None, unsmoothed[1]), unsmoothed[0])
            return Design(Conditioning(gains, shift, None, zero_point), noise)

        # Outliers are scaled down until they round to zero. In float that loses nothing.
        every = np.ones(len(self.energy), np.float32)
        every[kept] = gains
        ordinary = np.median((magnitudes[:, kept] * gains).max(1)) + 1e-20
        peaks = np.maximum(self.moments.highs, -self.moments.lows).max(0)[outliers] + ordinary
        exponents = np.floor(np.log2(ordinary / peaks)) - 16
        every[outliers] = np.exp2(np.maximum(exponents, _LEAST_EXPONENT))
        return Design(Conditioning(every, shift, outliers, zero_point), noise)

    def _outliers(self, magnitudes: Array) -> Array | None:
        """The channels that are both large and important, which no gain can fix."""
        count = min(_OUTLIERS, len(self.energy) // 8)
        sizes = np.sqrt(np.mean(np.square(magnitudes, dtype=np.float64) ** 2, axis=0))
        return np.sort(np.argsort(-sizes * self.energy)[:count]) if count else None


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
    """How many steps fit below zero and above it. Half a step still rounds to the last code."""
    return zero_point + 0.49, 255.49 - zero_point
