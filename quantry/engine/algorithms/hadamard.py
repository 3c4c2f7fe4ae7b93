"""Mixing a matmul's input in small blocks by a Hadamard matrix, which the weights undo.

One large value is thereby shared out over its block, so the step of 8 bits gets finer. QuaRot
(Ashkboos et al., 2024) mixes whole rows, with a kernel of its own. A block of 16 or 32 channels is
one small MatMul in any runtime.
"""

from dataclasses import replace
from functools import cache

import numpy as np
from scipy.linalg import hadamard

from quantry.engine.algorithms.smoothquant import Design, Smoothing
from quantry.engine.calibration.hessians import InputStatistics
from quantry.engine.tensors.arrays import Array

# Judgements. Factors cost a pass over the input, so they may leave at most this share of the noise.
_WORTH_SMOOTHING, _WIDEST_FACTOR = 0.85, 64
# A mixed channel is nearly normal, and its extreme in one run lies about so many deviations out.
_DEVIATIONS = 3.3


@cache
def mixing_matrix(size: int) -> Array:
    """It is orthogonal and symmetric, and so its own inverse."""
    return np.asarray(hadamard(size) / np.sqrt(size), np.float32)


def mixed(rows: Array, size: int) -> Array:
    """Mix each block of `size` values along the last axis."""
    return np.asarray(rows.reshape(-1, size) @ mixing_matrix(size)).reshape(rows.shape)


def mixed_statistics(seen: InputStatistics, smoothing: Smoothing) -> InputStatistics:
    """What calibration would have shown of the input after its smoothing and mixing."""
    size, factors = smoothing.mixed, smoothing.factors
    scales = np.ones_like(seen.mean) if factors is None else factors
    hessian = seen.hessian()
    if hessian is not None:
        by_block = scales.reshape(len(hessian), 1, -1)
        half = mixed(hessian * by_block, size).transpose(0, 2, 1)
        hessian = mixed(half * by_block, size)
    held_out = None if seen.held_out is None else mixed(seen.held_out * scales, size)
    variance = np.repeat(_by_block(seen.variance * scales**2, size).mean(-1), size)
    mean = mixed(seen.mean * scales, size)
    return replace(seen, mean=mean, variance=variance, held_out=held_out, stored=hessian)


def mixing_design(
    seen: InputStatistics,
    energy: Array,
    columns: Array,
    weight_costs: Array,
    size: int,
    per_token: bool,
) -> Design:
    """Choose the factors that go before the mixing, and predict the noise.

    An error in each input channel costs `energy`. `columns` are some of the weights, and a row's
    rounding costs `weight_costs` times the square of its column's peak.
    """

    def design(factors: Array | None) -> Design:
        scales = np.ones_like(energy) if factors is None else factors
        peaks = np.abs(mixed(columns / scales, size)).max(1).astype(np.float64)
        of_weights = np.mean(peaks**2) * np.sum(weight_costs * scales**2)
        of_input = _squared_step(seen, scales, size, per_token) / 12 * np.sum(energy / scales**2)
        return Design(Smoothing(factors, mixed=size), float(of_weights + of_input))

    # After mixing, the step follows the sum of the channels' powers and the cost that of their
    # energies. By Cauchy and Schwarz, these factors make the product of the two sums least.
    power = seen.variance + np.square(seen.mean, dtype=np.float64)
    best = ((energy + 1e-30) / (power + 1e-30)) ** 0.25
    best = np.clip(best / np.median(best), 1 / _WIDEST_FACTOR, _WIDEST_FACTOR)
    plain, smoothed = design(None), design(best.astype(np.float32))
    return smoothed if smoothed.noise < _WORTH_SMOOTHING * plain.noise else plain


def _squared_step(seen: InputStatistics, scales: Array, size: int, per_token: bool) -> float:
    rows = None if seen.held_out is None else mixed(seen.held_out * scales, size)
    if per_token and rows is not None:
        return float(np.mean(np.square(np.abs(rows).max(1) / 127.5, dtype=np.float64)))
    # The held-out rows seldom have a run's loudest token, but each channel's extremes show it.
    spikes = _by_block(np.maximum(seen.highs, -seen.lows) * scales, size).max(-1) / np.sqrt(size)
    power = (seen.variance + np.square(seen.mean, dtype=np.float64)) * scales**2
    spread = _DEVIATIONS * np.sqrt(_by_block(power, size).mean(-1))
    return float(np.mean(np.square(np.hypot(spikes, spread).max(1) / 127.5)))


def _by_block(rows: Array, size: int) -> Array:
    return rows.reshape(*rows.shape[:-1], -1, size)
