"""The header of a NumPy array file, read and checked before any of its data."""

import math
import tokenize
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy_format

from quantry.errors import InputError
from quantry.formats import limits


@dataclass(frozen=True)
class Header:
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype[Any]

    @property
    def data_bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def read_header(stream: IO[bytes], size: int, name: str) -> Header:
    """Leaves the stream at the array's first element. `size` is that of the whole stream."""
    try:
        major, _ = npy_format.read_magic(stream)
        read = npy_format.read_array_header_1_0 if major == 1 else npy_format.read_array_header_2_0
        header = Header(*read(stream))
    except (ValueError, TypeError, SyntaxError, tokenize.TokenError) as error:
        raise _damaged(name) from error
    if header.dtype.hasobject:
        raise InputError(
            "pickle",
            f"The array {name!r} holds pickled Python objects, which are unsafe to load. Save "
            "plain arrays: `numpy.savez(file, **arrays)` for a dictionary, `dtype=str` for text, "
            "and for samples of different lengths one array each, under keys like `0/input_ids`.",
        )
    # An array of no bytes could claim any shape.
    extent = math.prod(length or 1 for length in header.shape) * header.dtype.itemsize
    possible = min(header.shape, default=0) >= 0 and 0 < extent <= limits.UNPACKED_BYTES
    if not possible or stream.tell() + header.data_bytes > size:
        raise _damaged(name)
    return header


def _damaged(name: str) -> InputError:
    return InputError(
        "damaged_file", f"The array {name!r} is cut short or damaged. Save or download it again."
    )
