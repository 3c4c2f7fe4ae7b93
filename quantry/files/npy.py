"""The header of a NumPy array file, read and checked before any of its data."""

import io
import math
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy_format

from quantry.catalog import limits
from quantry.errors import InputError
from quantry.files.archives import Member
from quantry.files.wording import quoted

# A plain type with the most axes needs under 1,000 bytes.
_LONGEST_HEADER = 4096
# NumPy's own limit before version 2.
_MOST_AXES = 32


@dataclass(frozen=True)
class Header:
    """The shape, order and type of the array in a .npy file."""

    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype[Any]

    @property
    def data_bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def read_header(stream: IO[bytes], size: int, name: str) -> Header:
    """Read and check a header, leaving the stream at the array's first element.

    `size` is that of the whole stream.
    """
    # NumPy would read as much as a header claims, up to 4 GiB, before it objects to the length.
    position = stream.tell()
    start = io.BytesIO(stream.read(_LONGEST_HEADER))
    try:
        major, _ = npy_format.read_magic(start)
        read = npy_format.read_array_header_1_0 if major == 1 else npy_format.read_array_header_2_0
        header = Header(*read(start))
    except Exception as error:  # it is parsed as Python, which fails in many ways
        raise _damaged(name) from error
    stream.seek(position + start.tell())
    if header.dtype.hasobject:
        raise InputError(
            "pickle",
            f"The array {quoted(name)} holds pickled Python objects, which are unsafe to load. "
            "Save plain arrays: `numpy.savez(file, **arrays)` for a dictionary, `dtype=str` for "
            "text, and for samples of different lengths one array each, under keys like "
            "`0/input_ids`.",
        )
    possible = is_possible(header.shape, header.dtype.itemsize) and not header.dtype.shape
    if not possible or stream.tell() + header.data_bytes > size:
        raise _damaged(name)
    return header


def is_followed(stream: IO[bytes], header: Header, size: int, name: str) -> bool:
    """Whether another array starts here, at the end of the one with this header.

    `numpy.save` appends to an open file, and `numpy.load` then reads only the first array. Bytes
    that are no array are refused if they could hold a sample.
    """
    position = stream.tell()
    magic = stream.read(len(npy_format.MAGIC_PREFIX))
    if magic == npy_format.MAGIC_PREFIX:
        stream.seek(position)
        return True
    if magic and size - position >= math.prod(header.shape[1:]) * header.dtype.itemsize:
        raise InputError(
            "damaged_file",
            f"The array {quoted(name)} is followed by {size - position:,} bytes that its header "
            "does not count. If rows were appended to it, save them all with one `numpy.save`.",
        )
    return False


def check_npy(member: Member) -> None:
    """Refuse a .npy file that is pickled, or whose header does not fit its size."""
    with member.open() as stream:
        read_header(stream, member.size, member.name.removesuffix(".npy"))


def is_possible(shape: tuple[int, ...], itemsize: int) -> bool:
    """Whether an array can have this shape.

    The size of its file does not settle that, because an array of no bytes could claim any shape.
    """
    return (
        len(shape) <= _MOST_AXES
        and all(type(length) is int and length >= 0 for length in shape)
        and 0 < math.prod(length or 1 for length in shape) * itemsize <= limits.UNPACKED_BYTES
    )


def _damaged(name: str) -> InputError:
    return InputError(
        "damaged_file",
        f"The array {quoted(name)} is cut short or damaged. Save or download it again.",
    )
