"""Keeping arrays in files, which the system reads and drops as memory allows.

The files have no names, so each goes away with the last array that lies in it. Until then the
place of an array that has gone is used again.
"""

import mmap
import os
import tempfile
import threading
from pathlib import Path
from typing import Any
from weakref import WeakSet, WeakValueDictionary, finalize

import numpy as np

from quantry.engine.tensors.arrays import Array

# These are judgements. A smaller array is not worth a system call. Arrays share files of some size,
# because each mapping holds a file descriptor.
_WORTH_SPILLING, _FILE_BYTES = 32 << 10, 256 << 20
_ALIGNMENT, _TILE = 64, 64
# Places come in sizes of so many binary digits, so that one array can take another's.
_SIZE_BITS = 4


class _SpillFile:
    def __init__(self, size: int) -> None:
        self.file = tempfile.TemporaryFile()  # noqa: SIM115
        self.file.truncate(size)
        self.mapping = mmap.mmap(self.file.fileno(), size, prot=mmap.PROT_READ)
        self.used = 0
        self.free: dict[int, list[int]] = {}
        """Where arrays have gone, by the size of their places."""

    def release(self, start: int, size: int) -> None:
        """This may run inside any other code, so it takes no lock."""
        self.free.setdefault(size, []).append(start)

    def __del__(self) -> None:
        self.file.close()


_lock = threading.Lock()
_current: list[_SpillFile] = []
_shared: WeakSet[_SpillFile] = WeakSet()
_mappings: WeakValueDictionary[tuple[int, ...], Array] = WeakValueDictionary()


def spilled(array: Any) -> Any:
    """A read-only copy of an array that lies in a file. Anything else comes back as it is."""
    if not isinstance(array, np.ndarray) or array.dtype.hasobject or array.nbytes < _WORTH_SPILLING:
        return array
    if is_mapped(array) and array.flags.c_contiguous and array.flags.aligned:
        return array
    step = max(_ALIGNMENT, 1 << (array.nbytes.bit_length() - _SIZE_BITS))
    size = array.nbytes + -array.nbytes % step
    home, start = _room_for(size)
    # A write to the mapping itself would end the process on a full disk, and this raises.
    data, written = contiguous(array).reshape(-1).view(np.uint8).data, 0
    while written < len(data):
        written += os.pwrite(home.file.fileno(), data[written:], start + written)
    owner = np.frombuffer(home.mapping, np.uint8, written, start)  # every view keeps it alive
    finalize(owner, home.release, start, size).atexit = False
    return owner.view(array.dtype).reshape(array.shape)


def contiguous(array: Array) -> Array:
    """Like `np.ascontiguousarray`, and several times quicker for a large transposed matrix."""
    if array.ndim != 2 or array.size < 1 << 18 or abs(array.strides[1]) <= abs(array.strides[0]):
        return np.ascontiguousarray(array)
    result = np.empty(array.shape, array.dtype)
    for start in range(0, array.shape[1], _TILE):  # what one row reads stays cached for the next
        result[:, start : start + _TILE] = array[:, start : start + _TILE]
    return result


def _room_for(size: int) -> tuple[_SpillFile, int]:
    if size > _FILE_BYTES // 2:
        return _SpillFile(size), 0
    with _lock:
        # Or one lasting array would keep a whole file of passing ones, and the disk would fill.
        for home in list(_shared):
            if home.free.get(size):
                return home, home.free[size].pop()
        if not _current or _current[0].used + size > _FILE_BYTES:
            _current[:] = [_SpillFile(_FILE_BYTES)]
            _shared.add(_current[0])
        home, start = _current[0], _current[0].used
        home.used += size
    return home, start


# A forked process must not write where its parent does.
os.register_at_fork(after_in_child=_current.clear)
os.register_at_fork(after_in_child=_shared.clear)


def is_mapped(array: Array) -> bool:
    """Whether the array lies in a file."""
    owner: Any = array
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    return isinstance(owner, mmap.mmap)


def mapped(path: Path) -> Array:
    """The bytes of a file that is not empty, read-only. All who read it share one mapping."""
    with path.open("rb") as file, _lock:
        found = os.fstat(file.fileno())
        key = found.st_dev, found.st_ino, found.st_size, found.st_mtime_ns
        if (whole := _mappings.get(key)) is None:
            whole = np.frombuffer(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ), np.uint8)
            _mappings[key] = whole
        return whole
