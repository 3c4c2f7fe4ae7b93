"""The levels, scales and biases with which a float layer loses least."""

from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from quantry.engine.algorithms.binarisation.quantizers import Quantizer, evenly_spaced
from quantry.engine.calibration.statistics import TensorProfile
from quantry.engine.tensors.arrays import Array

# Lloyd's algorithm runs on so many values, from starts that leave out these tails, for so many
# rounds. These are judgements; a test shows that they reach the known optimum for normal data.
_MOST_VALUES = 2**13
_TAILS = (0, 0.002, 0.02, 0.1, 0.25)
_ROUNDS = 12
_PRIOR_ROWS = 16
"""How many rows the plain scale counts for against the fitted one. A judgement."""
# An exporter's float32 rounding, and the few weights for which Sign gave 0.
_SAME_MAGNITUDE = 1e-5
_STRAY_ZEROS = 0.01


@dataclass(frozen=True)
class ValueDistribution:
    """An input's values, rising, and the share of each."""

    values: Array
    shares: Array

    @classmethod
    def of_rows(cls, rows: Array) -> "ValueDistribution":
        drawn = np.random.default_rng(0).choice(rows.reshape(-1), _MOST_VALUES)
        values, counts = np.unique(drawn, return_counts=True)
        return cls(values.astype(np.float64), counts / counts.sum())

    @classmethod
    def of_profile(cls, tensor: TensorProfile) -> "ValueDistribution":
        if (histogram := tensor.histogram) is None:  # the user set the range
            return cls(np.linspace(tensor.low, tensor.high, 256), np.full(256, 1 / 256))
        values = np.append(np.clip(histogram.centres(), tensor.low, tensor.high), 0)
        counts = np.append(histogram.counts, histogram.zeros)
        kept = [index for index in np.argsort(values) if counts[index]]
        return cls(values[kept], counts[kept] / counts.sum())

    def error(self, quantizer: Quantizer) -> Array:
        return self.values - quantizer.unit * integers(quantizer, self.values)


@dataclass(frozen=True)
class Filters:
    """The float part of a packed layer, whose result is `scale * (integers @ signs) + bias`."""

    scale: Array
    bias: Array
    noise: float = 0.0
    """The squared error in a row of results, where there were rows to measure it on."""


def integers(quantizer: Quantizer, values: Array) -> Array:
    return np.asarray(quantizer.levels.integers[quantizer.levels.of(values)])


def signs(matrix: Array) -> Array:
    return np.where(matrix > 0, np.float32(1), np.float32(-1))


def magnitudes(matrix: Array) -> Array | None:
    """Each column's magnitude, if it has only one, apart from a rare 0 that Sign let through."""
    sizes = np.abs(matrix)
    largest = sizes.max(axis=0)
    differs = sizes < largest * (1 - _SAME_MAGNITUDE)
    if sizes[differs].any() or differs.sum() > max(1, _STRAY_ZEROS * differs.size):
        return None
    return np.asarray(largest)


def best_quantizer(x: ir.Value, distribution: ValueDistribution, bits: int) -> Quantizer:
    """The even levels of least squared error, by Lloyd's algorithm from several starts."""
    values, top = distribution.values, 2**bits - 1
    reached = np.cumsum(distribution.shares)
    candidates = []
    for tail in _TAILS:
        low, high = values[np.searchsorted(reached[:-1], [tail, 1 - tail + 1e-9])]
        if high > low:
            for steps in {top, max(top - 1, 1)}:  # ternary data leaves the last level empty
                candidates.append(_lloyd(distribution, low, (high - low) / steps, top))
    quantizers = [
        evenly_spaced(x, low + gap * (np.arange(top) + 0.5), low, gap)
        for low, gap in candidates or [(values[0], abs(values[0]) or 1.0)]
    ]
    return min(quantizers, key=lambda one: distribution.shares @ np.square(distribution.error(one)))


def _lloyd(
    distribution: ValueDistribution, low: float, gap: float, top: int
) -> tuple[float, float]:
    values, shares = distribution.values, distribution.shares
    for _ in range(_ROUNDS):
        levels = np.clip(np.rint((values - low) / gap), 0, top)
        centred = levels - shares @ levels
        if not np.ptp(levels):
            break
        gap = float((shares * centred) @ values / ((shares * centred) @ centred))
        low = float(shares @ (values - gap * levels))
    return low, gap


def fit_to_rows(matrix: Array, bias: Array, quantizer: Quantizer, rows: Array) -> Filters:
    """Fit each filter by least squares. Rows have NaN where a window overlaps the padding."""
    padding = np.isnan(rows)
    wanted = (np.where(padding, np.float32(0), rows) @ matrix).astype(np.float64)
    sums = np.where(padding, np.float32(0), integers(quantizer, rows)) @ signs(matrix)
    centred = sums - sums.mean(axis=0, dtype=np.float64)
    variance, covariance = np.square(centred).mean(axis=0), (centred * wanted).mean(axis=0)
    plain = np.abs(matrix).mean(axis=0) * quantizer.unit
    fitted = np.divide(covariance, variance, out=plain.astype(np.float64), where=variance > 0)
    scale = (len(rows) * fitted + _PRIOR_ROWS * plain) / (len(rows) + _PRIOR_ROWS)
    error = wanted - sums * scale
    return Filters(scale, bias + error.mean(axis=0), float(error.var(axis=0).sum()))


def fit_to_means(
    matrix: Array,
    bias: Array,
    quantizer: Quantizer,
    distribution: ValueDistribution,
    means: Array | None,
) -> Filters:
    """Fit from a profile alone: the mean magnitude, and the bias that keeps each result's mean."""
    magnitude = np.abs(matrix).mean(axis=0)
    if means is None:
        means = np.full(len(matrix), distribution.shares @ distribution.values)
    rounded = means - distribution.shares @ distribution.error(quantizer)
    correction = means @ matrix - rounded @ signs(matrix) * magnitude
    return Filters(magnitude * quantizer.unit, bias + correction)
