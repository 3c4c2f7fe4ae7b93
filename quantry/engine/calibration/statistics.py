"""What is kept of one tensor while the samples stream past."""

import math
from dataclasses import dataclass
from threading import Lock
from typing import Any

import numpy as np

from quantry.engine.calibration.histogram import StreamingHistogram
from quantry.engine.calibration.quiet_samples import quiet_weight
from quantry.engine.compute.checkpoints import plain_data
from quantry.engine.compute.compiled import compiled
from quantry.engine.tensors.arrays import FILLER, Array, bounded


@plain_data
@dataclass(frozen=True)
class ChannelStatistics:
    """The range, mean and standard deviation of each of a tensor's channels."""

    lows: Array
    highs: Array
    means: Array
    deviations: Array


@plain_data
@dataclass(frozen=True)
class TensorProfile:
    """What calibration showed of one tensor."""

    low: float
    high: float
    histogram: StreamingHistogram | None = None
    """There is no histogram where the user set the range."""
    channels: ChannelStatistics | None = None
    unbounded: bool = False
    """It also held NaN, infinity or a mask's filler, which the rest leaves out."""
    quiet_weight: float = 1.0
    """How much more its rounding noise counts, because some samples are far quieter than others."""


class TensorObserver:
    """Accumulates one tensor's profile. Several threads may add to it at once."""

    def __init__(self, channel_axis: int | None) -> None:
        self._axis = channel_axis
        self._lock = Lock()
        self._histogram = StreamingHistogram()
        self._totals: Array | None = None
        self._count = 0
        self._unbounded = False
        self._powers: list[float] = []

    @property
    def has_channels_first(self) -> bool:
        """Whether the tensor is an image, with no rows of tokens to leave out."""
        return self._axis == 1

    def add(self, array: Array) -> None:
        """Take in the tensor's value in one run."""
        if array.size == 0:
            return
        array = np.ascontiguousarray(array)
        totals, peak = self._summarise(array)
        if unbounded := not peak < FILLER:
            totals, peak = self._summarise(array := bounded(array))
        with self._lock:
            self._unbounded |= unbounded
            self._histogram.add(array.reshape(-1), peak)
            self._count += array.size // totals.shape[1]
            self._powers.append(float(totals[3].sum()) / array.size)
            if self._totals is None:
                self._totals = totals
            else:
                _merge(self._totals, totals)

    def result(self) -> TensorProfile | None:
        """The profile so far, or None if the tensor never had a value."""
        if self._totals is None:
            return None
        lows, highs, sums, squares = self._totals
        means = sums / self._count
        deviations = np.sqrt(np.maximum(squares / self._count - means**2, 0))
        columns = np.array([lows, highs, means, np.minimum(deviations, highs - lows)], np.float32)
        channels = None if self._axis is None else ChannelStatistics(*columns)
        return TensorProfile(
            float(lows.min()),
            float(highs.max()),
            self._histogram,
            channels,
            self._unbounded,
            quiet_weight(self._powers),
        )

    def _summarise(self, array: Array) -> tuple[Array, float]:
        axis = None if self._axis is None else self._axis % array.ndim
        channels = 1 if axis is None else array.shape[axis]
        inner = array.size if axis is None else math.prod(array.shape[axis + 1 :])
        totals = np.zeros((4, channels))
        if inner == 1:
            _summarise_columns(array.reshape(-1, channels), totals)
        else:
            _summarise_planes(array.reshape(-1, channels, inner), totals)
        return totals, _peak(totals)


@compiled(nogil=True, fastmath=True)
def _summarise_planes(values: Array, totals: Array) -> None:
    """The extremes are found among integers, since a float maximum does not vectorise."""
    bits, ends = values.view(np.int32), np.empty(2, np.int32)
    for channel in range(values.shape[1]):
        low = high = _in_order(bits[0, channel, 0])
        for item in range(values.shape[0]):
            plane, keys = values[item, channel], bits[item, channel]
            total = square = np.float32(0)
            for index in range(plane.size):
                key, value = _in_order(keys[index]), plane[index]
                low, high = min(low, key), max(high, key)
                total += value
                square += value * value
            totals[2, channel] += total
            totals[3, channel] += square
        ends[0], ends[1] = _in_order(low), _in_order(high)
        totals[0, channel], totals[1, channel] = ends.view(np.float32)[0], ends.view(np.float32)[1]


@compiled(inline="always")
def _in_order(bits: np.int32) -> Any:
    """A float's bits as an integer that sorts as the float does; and back again."""
    return np.int32(bits ^ ((bits >> np.int32(31)) & np.int32(0x7FFFFFFF)))


@compiled(nogil=True, fastmath=True)
def _summarise_columns(values: Array, totals: Array) -> None:
    lows, highs = values[0].copy(), values[0].copy()
    sums, squares = np.zeros_like(lows), np.zeros_like(lows)
    for item in range(values.shape[0]):
        row = values[item]
        for index in range(row.size):
            value = row[index]
            lows[index] = value if value < lows[index] else lows[index]
            highs[index] = value if value > highs[index] else highs[index]
            sums[index] += value
            squares[index] += value * value
    for index in range(lows.size):
        totals[0, index], totals[1, index] = lows[index], highs[index]
        totals[2, index], totals[3, index] = sums[index], squares[index]


@compiled(nogil=True)
def _peak(totals: Array) -> float:
    """Infinite if there was a NaN: comparisons may drop one, but sums do not."""
    if np.isnan(totals[2].sum()):
        return math.inf
    return float(max(-totals[0].min(), totals[1].max()))


@compiled(nogil=True)
def _merge(totals: Array, more: Array) -> None:
    for index in range(totals.shape[1]):
        totals[0, index] = min(totals[0, index], more[0, index])
        totals[1, index] = max(totals[1, index], more[1, index])
        totals[2, index] += more[2, index]
        totals[3, index] += more[3, index]
