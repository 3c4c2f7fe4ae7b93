"""The arithmetic of packed layers in plain numpy, which the kernels are tested against.

Images are NHWC and weights [filters, height, width, channels], packed along the last axis.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from quantry.engine.packed.layer import BinaryLayer, Sliding, pack_bits
from quantry.engine.tensors.arrays import Array


def planes(levels: Array, bits: int) -> list[Array]:
    """The packed low bits of the levels, and then their high bits."""
    return [pack_bits(levels >> plane & 1) for plane in range(bits)]


def pad(packed: Array, pads: tuple[int, ...]) -> Array:
    top, left, bottom, right = pads
    return np.pad(packed, ((0, 0), (top, bottom), (left, right), (0, 0)))


def binary_gemm(rows: Array, filters: Array) -> Array:
    """Each row times each filter, reading every bit, spare ones too, as +1 or -1."""
    differing = np.bitwise_count(rows[..., None, :] ^ filters).sum(axis=-1, dtype=np.int64)
    return np.asarray(8 * rows.shape[-1] - 2 * differing)


def binary_convolution(packed: Array, weights: Array, sliding: Sliding) -> Array:
    """Convolve one packed plane with the filters. Padding is zero bytes, which count as -1."""
    kernel = weights.shape[1:3]
    padded = pad(packed, sliding.pads_for(packed.shape[1:3], kernel))
    windows = sliding_window_view(padded, kernel, axis=(1, 2))
    windows = windows[:, :: sliding.strides[0], :: sliding.strides[1]].transpose(0, 1, 2, 4, 5, 3)
    return binary_gemm(windows.reshape(*windows.shape[:3], -1), weights.reshape(len(weights), -1))


def filter_normalisation(weights: Array) -> Array:
    """The sum of each filter's signs, spare bits included."""
    flat = weights.reshape(len(weights), -1)
    return np.asarray(2 * np.bitwise_count(flat).sum(axis=1, dtype=np.int64) - 8 * flat.shape[1])


def unify(products: list[Array], normalisation: Array) -> Array:
    """The sum of level times sign. For two planes that is 1.5 N + 0.5 Y0 + Y1."""
    return np.asarray(sum(2**plane * (y + normalisation) / 2 for plane, y in enumerate(products)))


def run(layer: BinaryLayer, images: Array) -> Array:
    """The float output of a packed layer on float images."""

    def sums(levels: Array, bits: int) -> Array:
        found = [binary_convolution(p, layer.weights, layer.sliding) for p in planes(levels, bits)]
        return unify(found, filter_normalisation(layer.weights))

    levels = layer.levels.of(images)
    # Only the taps that are inside the image, and not spare, get the lowest level's value.
    inside = sums(np.ones_like(levels), 1)
    total = layer.levels.step * sums(levels, layer.levels.bits) + layer.levels.low * inside
    return np.asarray(total.astype(np.float32) * layer.scale + layer.bias)
