"""The rows that a layer's weight matrix multiplies: tokens, or patches of an image."""

import numpy as np

from quantry.engine.graph.layers import Layer, Window
from quantry.engine.tensors.arrays import Array, Feed
from quantry.engine.tensors.masks import padding_mask


def draw_rows(
    layer: Layer, array: Array, mask: Array | None, most: int, random: np.random.Generator
) -> Array:
    """Draw at most `most` rows, in random order. `mask` marks the tokens that are not padding."""
    if layer.window:
        return _draw_patches(layer.window, array, most, random)
    rows = without_padding(array, mask).reshape(-1, array.shape[-1])
    return np.asarray(rows[random.permutation(len(rows))[:most]])


def mask_of(feed: Feed) -> Array | None:
    """The feed's padding mask, if it plainly has one."""
    return feed.get(padding_mask(feed) or "")


def without_padding(array: Array, mask: Array | None) -> Array:
    """The rows of the real tokens, if the tensor has a row for each position of the mask."""
    if mask is None or array.shape[:-1] not in (mask.shape, (mask.size,)) or mask.all():
        return array
    return np.asarray(array.reshape(-1, array.shape[-1])[np.flatnonzero(mask)])


def _draw_patches(window: Window, array: Array, most: int, random: np.random.Generator) -> Array:
    sizes, rank = np.array(array.shape[2:]), len(window.kernel)
    before, after = np.reshape(window.pads, (2, rank))
    reach = (np.array(window.kernel) - 1) * window.dilations + 1
    positions = (len(array), *np.maximum((sizes + before + after - reach) // window.strides + 1, 1))
    total = int(np.prod(positions))
    item, *corner = np.unravel_index(random.choice(total, min(most, total), False), positions)

    taps = np.indices(window.kernel).reshape(rank, -1).T * window.dilations
    spots = (np.stack(corner, 1) * window.strides - before)[:, None] + taps
    inside = ((spots >= 0) & (spots < sizes)).all(-1)
    flat = np.ravel_multi_index(tuple(np.moveaxis(spots, -1, 0)), tuple(sizes), mode="clip")
    pixels = array.reshape(*array.shape[:2], -1).transpose(0, 2, 1)
    if flat.size > 2 * pixels.shape[1]:  # each pixel is read often enough to repay the copy
        pixels = np.ascontiguousarray(pixels)
    patches = pixels[item[:, None], flat]
    patches[~inside] = 0
    return np.asarray(patches.reshape(len(item), -1))
