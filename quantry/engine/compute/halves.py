"""Reading arrays of 16-bit floats, at which NumPy is several times slower than memory."""

import ml_dtypes
import numpy as np

from quantry.engine.compute.compiled import compiled
from quantry.engine.tensors.arrays import Array

HALVES = (np.dtype(np.float16), np.dtype(ml_dtypes.bfloat16))


def widened(array: Array, room: Array | None = None) -> Array:
    """The same values in float32, if they have 16 bits. They may be put at the start of `room`."""
    if array.dtype != np.float16 or array.size < 1 << 16:  # too few to repay loading the loop
        return array.astype(np.float32) if array.dtype in HALVES else array
    if array.flags.f_contiguous and not array.flags.c_contiguous:
        return widened(array.T).T
    result = np.empty(array.size, np.float32) if room is None else room[: array.size]
    bits = np.require(array, requirements=["C", "A"]).reshape(-1).view(np.uint16)
    bits.flags.writeable = False  # so that one compiled loop serves all
    _widen(bits, result)
    return result.reshape(array.shape)


def peak(array: Array) -> float:
    """The largest magnitude, which is NaN if any value is."""
    if array.dtype not in HALVES:
        return float(np.maximum(array.max(), -array.min()))
    # As signed integers the largest is a positive value, and as unsigned ones a negative value.
    ends = [max(array.view(np.int16).max(), 0), array.view(np.uint16).max() & 0x7FFF]
    return float(np.array(max(ends), np.uint16).view(array.dtype))


@compiled(nogil=True)
def _widen(bits: Array, result: Array) -> None:
    for index in range(bits.size):
        size = np.uint32(bits[index] & 0x7FFF)
        bias = np.uint32(0x70000000 if size >= 0x7C00 else 0x38000000)
        normal = np.uint32((size << np.uint32(13)) + bias).view(np.float32)
        value = normal if size >= 0x400 else np.float32(size) * np.float32(2.0**-24)
        result[index] = -value if bits[index] >= 0x8000 else value
