"""The levels, scales and biases with which a float layer loses least."""

from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from quantry.engine.binary.quantizers import Quantizer, on_grid
from quantry.engine.calibration.statistics import TensorProfile
from quantry.engine.tensors.arrays import Array

_MOST_VALUES = 2**13
_TAILS = (0, 0.002, 0.02, 0.1, 0.25)
_ROUNDS = 12
_PRIOR_ROWS = 16
"""What the plain scale weighs against the fitted one, which few rows would overfit."""
_SAME_MAGNITUDE = 1e-5
_STRAY_ZEROS = 0.01


@dataclass(frozen=True)
class Spread:
    """An input's values, rising, and the share of each."""

    values: Array
    shares: Array

    @classmethod
    def of_rows(cls, rows: Array) -> "Spread":
        drawn = np.random.default_rng(0).choice(rows.reshape(-1), _MOST_VALUES)
        values, counts = np.unique(drawn, return_counts=True)
        return cls(values.astype(np.float64), counts / counts.sum())

    @classmethod
    def of_profile(cls, tensor: TensorProfile) -> "Spread":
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
    """A result is `scale * (integers @ signs) + bias`."""

    scale: Array
    bias: Array
    sqnr_db: float | None = None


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


def best_quantizer(x: ir.Value, spread: Spread, bits: int) -> Quantizer:
    """The even levels of least squared error, by Lloyd's algorithm from several starts."""
    values, top = spread.values, 2**bits - 1
    reached = np.cumsum(spread.shares)
    candidates = []
    for tail in _TAILS:
        low, high = values[np.searchsorted(reached[:-1], [tail, 1 - tail + 1e-9])]
        if high > low:
            for steps in {top, max(top - 1, 1)}:  # ternary data leaves the last level empty
                candidates.append(_lloyd(spread, low, (high - low) / steps, top))
    quantizers = [
        on_grid(x, low + gap * (np.arange(top) + 0.5), low, gap)
        for low, gap in candidates or [(values[0], abs(values[0]) or 1.0)]
    ]
    return min(quantizers, key=lambda one: spread.shares @ np.square(spread.error(one)))


def _lloyd(spread: Spread, low: float, gap: float, top: int) -> tuple[float, float]:
    values, shares = spread.values, spread.shares
    for _ in range(_ROUNDS):
        levels = np.clip(np.rint((values - low) / gap), 0, top)
        centred = levels - shares @ levels
        if not np.ptp(levels):
            break
        gap = float((shares * centred) @ values / ((shares * centred) @ centred))
        low = float(shares @ (values - gap * levels))
    return low, gap


def fit_to_rows(matrix: Array, bias: Array, quantizer: Quantizer, rows: Array) -> Filters:
    """Least squares for each filter. Rows have NaN where a window overlaps the padding."""
    padding = np.isnan(rows)
    wanted = (np.where(padding, np.float32(0), rows) @ matrix).astype(np.float64)
    sums = np.where(padding, np.float32(0), integers(quantizer, rows)) @ signs(matrix)
    centred = sums - sums.mean(axis=0, dtype=np.float64)
    variance, covariance = np.square(centred).mean(axis=0), (centred * wanted).mean(axis=0)
    plain = np.abs(matrix).mean(axis=0) * quantizer.unit
    fitted = np.divide(covariance, variance, out=plain.astype(np.float64), where=variance > 0)
    scale = (len(rows) * fitted + _PRIOR_ROWS * plain) / (len(rows) + _PRIOR_ROWS)
    error = wanted - sums * scale
    signal, noise = np.square(wanted + bias).mean(), error.var(axis=0).mean()
    sqnr_db = float(10 * np.log10(signal / noise)) if signal > 0 and noise > 0 else None
    return Filters(scale, bias + error.mean(axis=0), sqnr_db)


def fit_to_means(
    matrix: Array, bias: Array, quantizer: Quantizer, spread: Spread, means: Array | None
) -> Filters:
    """From a profile: the mean magnitude, and the bias that keeps each result's mean."""
    magnitude = np.abs(matrix).mean(axis=0)
    if means is None:
        means = np.full(len(matrix), spread.shares @ spread.values)
    rounded = means - spread.shares @ spread.error(quantizer)
    correction = means @ matrix - rounded @ signs(matrix) * magnitude
    return Filters(magnitude * quantizer.unit, bias + correction)
