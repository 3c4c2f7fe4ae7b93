"""Sharing the difficulty between activations and weights, for SmoothQuant and equalisation.

Multiplying an input channel by a factor and dividing its weights by it changes nothing in float.
But a tensor has one step size for all channels, set by the largest, and so has a column of weights.
With `s` the inverse factors, the noise at a layer's output is

    mean(max(peaks / s) ** 2) * sum(cost * s ** 2)       from rounding activations
    mean(max(magnitudes * s) ** 2) * sum(cost / s ** 2)  from rounding weights

which is convex in log s. A norm of high order stands in for each maximum, and every channel is
moved towards its own optimum, all at once, until they settle.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from quantry.engine.tensors.arrays import Array

SAMPLED_COLUMNS = 256
"""How many of a weight matrix's columns stand for the rest. A judgement, which bounds the time."""

# The norm's order and the number of rounds: a test shows that they match the best power law.
_ORDER = 8
_ROUNDS = 24
# Relative to the largest: keeps high powers clear of denormals, and silent channels in bounds.
_FAINTEST = 2e-3


@dataclass(frozen=True)
class RoundingNoise:
    """Rows of magnitudes that each share a step, and each channel's noise per squared step."""

    magnitudes: Array
    cost: Array

    def noise(self, factors: Array | float = 1.0) -> float:
        """The noise once each channel is multiplied by its factor."""
        peaks = (self.magnitudes * factors).max(1).astype(np.float64)
        return float(np.mean(peaks**2) * np.sum(self.cost / np.square(factors, dtype=np.float64)))


def total_noise(
    activations: Sequence[RoundingNoise],
    weights: Sequence[RoundingNoise],
    factors: Array | float = 1.0,
) -> float:
    """The noise with activations multiplied by the factors, and weights divided by them."""
    return sum(one.noise(factors) for one in activations) + sum(
        w.noise(1 / factors) for w in weights
    )


def migration_factors(
    activations: Sequence[RoundingNoise], weights: Sequence[RoundingNoise]
) -> Array:
    """The factors of least noise, with a median of one."""
    start = 1 / _typical(activations)
    if weights:
        start = np.sqrt(start * _typical(weights))
    terms = [(_Term(one, start), 1) for one in activations]
    terms += [(_Term(one, 1 / start), -1) for one in weights]
    factors = np.ones_like(start)
    for _ in range(_ROUNDS):
        up, down = np.full((2, len(factors)), 1e-300)
        for term, sign in terms:
            through_step, through_cost = term.slopes(factors**sign)
            up += through_cost if sign > 0 else through_step
            down += through_step if sign > 0 else through_cost
        factors *= np.clip(up / down, 1e-4, 1e4) ** (1 / (_ORDER + 2))
        factors = np.clip(factors / np.median(factors), 1 / 32, 32)
    factors *= start
    return np.asarray(factors / np.median(factors), np.float32)


def _typical(terms: Sequence[RoundingNoise]) -> Array:
    """Each channel's size, leaning towards its larger rows."""
    sizes = np.zeros(len(terms[0].cost))
    for term in terms:
        squares = np.square(term.magnitudes / max(float(term.magnitudes.max()), 1e-30))
        sizes = np.maximum(sizes, np.mean(np.square(squares, dtype=np.float64), axis=0) ** 0.25)
    return np.maximum(sizes, np.median(sizes[sizes > 0]) / 8 if sizes.any() else 1)


class _Term:
    def __init__(self, rounded: RoundingNoise, factors: Array) -> None:
        magnitudes = rounded.magnitudes * factors.astype(np.float32)
        peaks = np.maximum(magnitudes.max(1), 1e-30)
        powers = np.maximum(magnitudes / peaks[:, None], _FAINTEST)
        for _ in range(_ORDER.bit_length() - 1):
            powers *= powers
        self._powers = powers
        self._squared_peaks = np.square(peaks, dtype=np.float64) / len(peaks)
        self._cost = rounded.cost / factors**2

    def slopes(self, factors: Array) -> tuple[Array, Array]:
        """How the noise rises with each log factor by widening steps, and falls by its cost."""
        raised = factors**_ORDER
        sums = (self._powers @ raised.astype(np.float32)).astype(np.float64)
        steps = self._squared_peaks * sums ** (2 / _ORDER)
        shares = steps / sums
        largest = shares.max()
        widening = ((shares / largest).astype(np.float32) @ self._powers) * raised * largest
        costs = self._cost / factors**2
        return widening * costs.sum(), costs * steps.sum()
