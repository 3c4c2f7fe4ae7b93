"""Where everything is, for one layer and one size of image. The kernels only follow offsets."""

import math
from dataclasses import dataclass

import numpy as np

from quantry.engine.bitserial.methods import WORD, Method
from quantry.engine.packed.layer import BinaryLayer
from quantry.engine.tensors.arrays import Array
from quantry.errors import RuntimeRefusal

# Offsets are int32.
_MOST_WORDS = 2**31


@dataclass(frozen=True)
class Geometry:
    """The offsets that one layer's kernel follows on images of one size.

    Offsets count words in one plane of a packed image, which is NHWC and padded with zeros.
    """

    output: tuple[int, int]
    image_words: int
    places: Array
    """The offset of each input pixel."""
    origins: Array
    """The offset of each window, and a spare tile of them."""
    pixels: Array
    """The first output pixel of each window."""
    neighbour: int
    """The offset from a pixel's window to that of the next pixel in its row."""
    taps: Array
    """The offset from a window's origin to each of its words."""
    borders: Array
    """For each output pixel, its row of `bases`. Those that meet the padding alike share one."""
    bases: Array
    """The sum that each filter would give with a count of zero."""


def lay_out(layer: BinaryLayer, tap_sums: Array, method: Method, size: tuple[int, int]) -> Geometry:
    """Work out a layer's offsets for images of this size.

    `tap_sums` has the sum of the signs at each tap, as [height, width, filters].
    """
    (height, width), kernel, strides = size, layer.kernel, layer.sliding.strides
    top, left, bottom, right = layer.sliding.pads_for(size, kernel)
    words = -(-layer.channels // WORD)
    padded_height, padded_width = top + height + bottom, left + width + right
    if padded_height < kernel[0] or padded_width < kernel[1]:
        raise RuntimeRefusal(f"An input of {size} is smaller than the kernel, {kernel}.")
    if padded_height * padded_width * words >= _MOST_WORDS:
        raise RuntimeRefusal(f"An input of {size} is too large for the bit-serial kernels.")

    def offsets(rows: Array, columns: Array) -> Array:
        return np.asarray((rows[:, None] * padded_width + columns) * words).reshape(-1)

    rows = np.arange(0, padded_height - kernel[0] + 1, strides[0])
    columns = np.arange(0, padded_width - kernel[1] + 1, strides[1])
    every = method.pixels_a_window
    pixels = np.arange(len(rows) * len(columns)).reshape(len(rows), -1)
    row_taps, row_kinds = _taps_inside(rows - top, kernel[0], height)
    column_taps, column_kinds = _taps_inside(columns - left, kernel[1], width)
    taps = offsets(np.arange(kernel[0]), np.arange(kernel[1]))[:, None] + np.arange(words)
    bases = _bases(layer, tap_sums, row_taps, column_taps)
    return Geometry(
        output=(len(rows), len(columns)),
        image_words=padded_height * padded_width * words,
        places=_indices(offsets(top + np.arange(height), left + np.arange(width))),
        origins=_indices(offsets(rows, columns[::every]), [0] * method.tile),
        pixels=_indices(pixels[:, ::every], [pixels.size] * method.tile),
        neighbour=strides[1] * words,
        taps=_indices(taps),
        borders=_indices(row_kinds[:, None] * len(column_taps) + column_kinds),
        bases=aligned_copy(in_blocks(bases, method).astype(np.float32).reshape(-1)),
    )


def aligned(shape: tuple[int, ...], dtype: type | np.dtype[np.generic]) -> Array:
    """An empty array that starts a cache line: a vector that straddles two costs twice."""
    size = np.dtype(dtype).itemsize * math.prod(shape)
    spare = np.empty(size + 64, np.uint8)
    return np.ndarray(shape, dtype, spare, -spare.ctypes.data % 64)


def aligned_copy(array: Array) -> Array:
    """A copy of the array that starts a cache line."""
    copy = aligned(array.shape, array.dtype)
    copy[...] = array
    return copy


def in_blocks(array: Array, method: Method) -> Array:
    """Fills the last axis, of filters, up to whole blocks with zeros."""
    return np.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, -array.shape[-1] % method.block)])


def _indices(*parts: Array | list[int]) -> Array:
    return np.concatenate([np.ravel(part) for part in parts]).astype(np.int32)


def _taps_inside(starts: Array, taps: int, length: int) -> tuple[Array, Array]:
    """Along one axis: each set of taps that some window has inside the image, and each one's."""
    reached = starts[:, None] + np.arange(taps)
    inside = (reached >= 0) & (reached < length)
    changes = np.append(True, (inside[1:] != inside[:-1]).any(axis=1))
    return inside[changes].astype(np.int64), np.cumsum(changes) - 1


def _bases(layer: BinaryLayer, tap_sums: Array, row_taps: Array, column_taps: Array) -> Array:
    """The sum that each filter gives with a count of zero, at each kind of border.

    A plane's dot product with a filter is the filter's set bits less the bits that differ.
    """
    levels = layer.levels
    set_bits = (tap_sums.sum(axis=(0, 1)) + layer.depth) // 2
    inside = np.einsum("ry,cx,yxf->rcf", row_taps, column_taps, tap_sums)
    return np.asarray(levels.step * (2**levels.bits - 1) * set_bits + levels.low * inside)
