"""Arrays that stay on disk until a sample is read.

They are read, not mapped: mapped pages count as resident, and would grow with the samples.
"""

import math
import tempfile
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from quantry.engine.data.samples import Caption
from quantry.engine.data.signature import Shape
from quantry.engine.tensors.arrays import Array
from quantry.errors import InputError
from quantry.files.archives import Member, check_unpacked_size
from quantry.files.npy import Header, is_followed, read_header
from quantry.files.wording import quoted

LABELS = "labels"
UNNAMED = "arr_0"
"""What NumPy calls an array that was saved without a name."""

# These bound the memory of a copy and of a transpose. No result depends on them.
_CHUNK_BYTES = 1 << 20
_TRANSPOSE_BYTES = 32 << 20


@dataclass(frozen=True, slots=True)
class StoredArray:
    """An array whose elements lie in C order somewhere in a file."""

    path: Path
    offset: int
    dtype: np.dtype[Any]
    shape: Shape

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def reshaped(self, shape: Shape) -> "StoredArray":
        return replace(self, shape=shape)

    def rows(self, start: int, count: int) -> "StoredArray":
        offset = self.offset + start * math.prod(self.shape[1:]) * self.dtype.itemsize
        return StoredArray(self.path, offset, self.dtype, (count, *self.shape[1:]))

    def row(self, index: int) -> "StoredArray":
        return self.rows(index, 1).reshaped(self.shape[1:])

    def load(self) -> Array:
        data = bytearray(self.bytes)
        with self.path.open("rb") as file:
            file.seek(self.offset)
            if file.readinto(data) != len(data):
                raise OSError(f"{self.path} was cut short while it was in use")
        return np.ndarray(self.shape, self.dtype, data)


Arrays = dict[str, StoredArray]


@dataclass(frozen=True)
class Dataset:
    """Arrays under the user's keys, not yet fitted to the model."""

    records: dict[str, Arrays]
    """The arrays of each record, by a name that messages can use, such as "sample '3'"."""
    stacked: bool = False
    """Whether there is one record, with the samples along the first axis of its arrays."""
    divisible: bool = False
    """Whether each record is an unnamed array, which may be one sample or a stack of many."""
    typed: bool = True
    """False where the format has numbers but no number types, so that a cast is no news."""
    captions: Mapping[str, tuple[Caption, ...]] = field(default_factory=dict)
    """For each record that was made from raw data, a caption for each of its rows."""
    finish: Mapping[str, Callable[[Array], Array]] = field(default_factory=dict)
    """What is still to be done to the stored values of some inputs."""

    @classmethod
    def of_stacks(cls, arrays: Arrays, typed: bool = True) -> "Dataset":
        return cls({"the data": arrays}, stacked=True, typed=typed)


class Spool:
    """A scratch file for whatever cannot be read in place: compressed, parsed or decoded data."""

    def __init__(self, scratch: Path) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="samples-", dir=scratch))
        self._path = self.folder / "arrays"

    def add(self, array: Array) -> StoredArray:
        """Store an array that is in memory."""
        return self._append([array.tobytes()], array.dtype, array.shape)

    def add_npy(self, member: Member, name: str, in_place: bool = True) -> StoredArray:
        """Store the array of a .npy file, or with `in_place` refer to it where that is possible."""
        arrays = self.add_appended(member, name, in_place)
        with closing(arrays):
            first = next(arrays)
            if next(arrays, None):
                raise InputError(
                    "appended_arrays",
                    f"{quoted(member.name)} holds several arrays, one after another. Join them "
                    "with `numpy.concatenate` or `numpy.stack`, and save the result once.",
                )
        return first

    def add_appended(
        self, member: Member, name: str, in_place: bool = True
    ) -> Generator[StoredArray, None, None]:
        """Like `add_npy`, for each of the arrays that were saved to a file one after another."""
        start = member.offset() if in_place else None
        with member.open() as stream:
            while True:
                header = read_header(stream, member.size, name)
                chunks, offset = _data(stream, header, name), stream.tell()
                if start is None:
                    stored = self._append(chunks, header.dtype, header.shape)
                else:
                    stored = StoredArray(member.file, start + offset, header.dtype, header.shape)
                    if member.entry:  # a zip's checksum is checked only by reading to the end
                        for _ in chunks:
                            pass
                    else:
                        stream.seek(offset + stored.bytes)
                if header.fortran_order and stored.bytes and len(stored.shape) > 1:
                    stored = self._append(_in_c_order(stored), stored.dtype, stored.shape)
                yield stored
                if not is_followed(stream, header, member.size, name):
                    break
            if member.entry:
                stream.read()
                if stream.tell() < member.size:
                    raise EOFError(f"{name!r} is shorter than the zip says")

    def _append(self, chunks: Iterable[bytes], dtype: np.dtype[Any], shape: Shape) -> StoredArray:
        with self._path.open("ab") as file:
            offset = file.tell()
            check_unpacked_size(offset + math.prod(shape) * dtype.itemsize, "dataset")
            file.writelines(chunks)
        return StoredArray(self._path, offset, dtype, shape)


def _data(stream: IO[bytes], header: Header, name: str) -> Iterator[bytes]:
    left = header.data_bytes
    while left:
        if not (chunk := stream.read(min(left, _CHUNK_BYTES))):
            raise EOFError(f"{name!r} is shorter than the zip says")
        left -= len(chunk)
        yield chunk


def _in_c_order(stored: StoredArray) -> Iterator[bytes]:
    """Transpose an array saved in Fortran order, as pandas gives them, a few rows at a time."""
    rows, *rest = stored.shape
    columns = math.prod(rest)
    by_column = stored.reshaped((columns, rows))
    row_step = max(1, _TRANSPOSE_BYTES // (columns * stored.dtype.itemsize))
    column_step = max(1, _TRANSPOSE_BYTES // (rows * stored.dtype.itemsize))
    for row in range(0, rows, row_step):
        slabs = (
            by_column.rows(column, min(column_step, columns - column)).load()
            for column in range(0, columns, column_step)
        )
        parts = [slab[:, row : row + row_step].copy() for slab in slabs]
        block = np.concatenate(parts, dtype=stored.dtype)  # or it takes this machine's byte order
        yield block.reshape(*reversed(rest), -1).T.tobytes()
