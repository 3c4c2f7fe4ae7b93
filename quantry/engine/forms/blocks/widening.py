"""Storing weights in 3, 5 or 6 bits, for which no kernel exists.

The file holds only the bits that are in use, as planes of 4, 2 or 1. A few standard operators put
the planes together as the next wider kernel wants them, which ONNX Runtime does once, at load.
"""

from collections.abc import Iterator
from functools import partial, reduce

import numpy as np
import onnx_ir as ir

from quantry.engine.forms.builder import Builder
from quantry.engine.tensors.arrays import Array


def kernel_bits(bits: int) -> int:
    """The bits that a weight has in memory."""
    return 1 << (bits - 1).bit_length()


def planes(bits: int) -> Iterator[tuple[int, int]]:
    """The first bit and the width of each plane, within a byte as the kernel takes it."""
    for start in range(0, 8, kernel_bits(bits)):
        for width in (4, 2, 1):
            if bits & width:
                yield start + (bits & -(2 * width)), width


def store_in_planes(
    builder: Builder, node: ir.Node, packed: Array, bits: int
) -> tuple[ir.Value, ir.Value]:
    """The value that holds these bytes once loaded, and the first plane's initializer."""
    add, shape = partial(builder.add, node), np.array(packed.shape, np.int64)
    stored, parts = [], []
    for start, width in planes(bits):
        places = np.arange(0, 8, width, dtype=np.uint8)[:, None]
        mask, first = np.array(2**width - 1, np.uint8), np.array(start, np.uint8)
        # A byte holds values from far apart, so that unpacking works on long rows.
        fields = ((packed >> first) & mask).reshape(len(places), -1) << places
        stored.append(builder.stored(node, np.bitwise_or.reduce(fields), f"int{bits}"))
        part = add("BitwiseAnd", [add("BitShift", [stored[-1], places], direction="RIGHT"), mask])
        part = add("BitShift", [part, first], direction="LEFT") if start else part
        parts.append(add("Reshape", [part, shape]))
    return reduce(lambda low, high: add("BitwiseOr", [low, high]), parts), stored[0]
