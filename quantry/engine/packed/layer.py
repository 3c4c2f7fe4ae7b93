"""A layer of one-bit weights, as the file stores it and the kernels take it."""

from dataclasses import dataclass

import numpy as np

from quantry.engine.tensors.arrays import Array

_LARGEST_SUM = 2**22
"""Float32 holds every integer up to four times this, so all steps of a sum are exact in it."""


def pack_bits(bits: Array) -> Array:
    """Pack the last axis, so that channel c is bit c mod 8 of byte c div 8."""
    return np.packbits(bits, axis=-1, bitorder="little")


@dataclass(frozen=True)
class Levels:
    """An input's level is how many thresholds it exceeds. It stands for `low + step * level`."""

    thresholds: tuple[float, ...]
    """One or three float32 numbers, in rising order."""
    low: int
    step: int

    @property
    def bits(self) -> int:
        return len(self.thresholds).bit_length()

    @property
    def integers(self) -> Array:
        return np.array([self.low + self.step * n for n in range(2**self.bits)], np.float32)

    def of(self, values: Array) -> Array:
        above = [values > np.float32(threshold) for threshold in self.thresholds]
        return np.asarray(np.sum(above, axis=0, dtype=np.uint8))


@dataclass(frozen=True)
class Sliding:
    """How a filter moves over an image's two axes."""

    strides: tuple[int, ...] = (1, 1)
    pads: tuple[int, ...] = (0, 0, 0, 0)
    """Top, left, bottom and right."""
    auto_pad: str = "NOTSET"

    def is_disputed(self, kernel: tuple[int, ...]) -> bool:
        """With strides that skip inputs, SAME may need negative pads. Only some runtimes crop."""
        gaps = np.subtract(self.strides, kernel)
        return self.auto_pad.startswith("SAME") and bool(gaps.max() > 1)

    def pads_for(self, size: tuple[int, ...], kernel: tuple[int, ...]) -> tuple[int, ...]:
        if not self.auto_pad.startswith("SAME"):
            return self.pads
        totals = [
            max((-(-length // stride) - 1) * stride + taps - length, 0)
            for length, taps, stride in zip(size, kernel, self.strides, strict=True)
        ]
        before = [(total + (self.auto_pad == "SAME_LOWER")) // 2 for total in totals]
        return *before, *(total - first for total, first in zip(totals, before, strict=True))


@dataclass(frozen=True, eq=False)
class BinaryLayer:
    """For each filter, `scale * sum(sign * integer) + bias`, where padding adds nothing."""

    weights: Array
    """Bytes, as [filters, height, width, channels / 8]."""
    channels: int
    levels: Levels
    scale: Array
    bias: Array
    sliding: Sliding
    axes: int = 2
    """The input's axes after its channels: 1 or 2. With 0 it is a matmul, channels last."""

    @property
    def filters(self) -> int:
        return len(self.weights)

    @property
    def kernel(self) -> tuple[int, ...]:
        return self.weights.shape[1:3]

    @property
    def depth(self) -> int:
        """The number of terms in each sum."""
        return self.kernel[0] * self.kernel[1] * self.channels

    @property
    def is_exact(self) -> bool:
        """Whether float32 holds every one of its sums exactly."""
        return bool(self.depth * np.abs(self.levels.integers).max() <= _LARGEST_SUM)
