"""Predicting the noise from rounding a layer's weights, without rounding them."""

from collections.abc import Callable

import numpy as np

from quantry.engine.algorithms.scale_migration import RoundingNoise
from quantry.engine.algorithms.smoothquant import Design, Smoothing
from quantry.engine.forms.problem import LayerProblem
from quantry.engine.tensors.arrays import Array

NoiseOf = Callable[[Array], float]
"""Gives the noise of the weights when their rows are first divided by these factors."""

# A scale for each row costs a Mul, so it has to take 15% off the noise. A judgement, not tuned.
_WORTH_ROW_SCALES = 0.85
# How much of a factor comes from the input rather than the weights, as AWQ's exponent does.
_INPUT_SHARES = (0.0, 0.25, 0.4, 0.55)
# A judgement: enough for real outliers, and too little to strain a float16 scale.
_WIDEST_FACTOR = 64


def channel_noise(problem: LayerProblem, levels: int) -> NoiseOf:
    """The noise with a scale for each output channel, whose largest weight lands on `levels`."""

    def noise(factors: Array) -> float:
        columns, costs = problem.sampled_columns / factors, problem.row_costs * factors**2
        return RoundingNoise(np.abs(columns), costs).noise() * problem.columns / 12 / levels**2

    return noise


def block_noise(problem: LayerProblem, bits: int, block: int) -> NoiseOf:
    """The noise with a scale and a zero point for each block of rows."""

    def noise(factors: Array) -> float:
        columns, costs = problem.sampled_columns / factors, problem.row_costs * factors**2
        starts = np.arange(0, columns.shape[1], block)
        highs = np.maximum(np.maximum.reduceat(columns, starts, axis=1), 0)
        lows = np.minimum(np.minimum.reduceat(columns, starts, axis=1), 0)
        squares = np.square((highs - lows) / (2**bits - 1)).mean(0)
        return float(squares @ np.add.reduceat(costs, starts)) * problem.columns / 12

    return noise


def unscaled_noise(problem: LayerProblem, noise_of: NoiseOf) -> float:
    """The noise of the weights as they are."""
    return noise_of(np.ones(len(problem.row_costs)))


def weight_only_design(problem: LayerProblem, noise_of: NoiseOf) -> Design:
    """Give the rows scales of their own where that pays, much as AWQ does."""
    layer, plain = problem.layer, Design(Smoothing(), unscaled_noise(problem, noise_of))
    if not (problem.statistics or layer.is_table) or layer.groups > 1:
        return plain
    factors = min(_row_factors(problem), key=noise_of)
    scaled = Design(Smoothing(factors), noise_of(factors))
    return scaled if scaled.noise < _WORTH_ROW_SCALES * plain.noise else plain


def _row_factors(problem: LayerProblem) -> list[Array]:
    """Rows with small weights or large inputs are stored larger, so that they round better."""
    squares = np.square(problem.sampled_columns, dtype=np.float64)
    if problem.layer.op == "Gather":  # each entry has its own scale, so each counts alike
        squares /= squares.max(1, keepdims=True) + 1e-60
    sizes = np.sqrt(squares.mean(0))
    sizes = np.maximum(sizes, 1e-3 * sizes.max() + 1e-30)
    spreads = np.sqrt(problem.row_costs) + 1e-30
    every = [sizes ** (1 - share) / spreads**share for share in _INPUT_SHARES]
    return [
        np.clip(one / np.median(one), 1 / _WIDEST_FACTOR, _WIDEST_FACTOR).astype(np.float32)
        for one in every
    ]
