"""Work that is saved as it is done, so that another attempt or a later job need not repeat it.

Only steps towards a quantized model are saved. Nothing that a verdict rests on ever is.
"""

import hashlib
import io
import logging
import os
import pickle
import struct
import tempfile
import time
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from quantry.engine.compute.spill import mapped, spilled
from quantry.engine.tensors.arrays import Array
from quantry.schemas.task import EARLIER_CHECKPOINTS, PASSING_CHECKPOINT

Value = TypeVar("Value")

_log = logging.getLogger(__name__)
_ALIGNMENT = 64
_HEADER = struct.Struct("<II")  # a checksum, and the number of parts
# These are judgements. A smaller file is copied, to save a file descriptor. Activations are large,
# and are worth saving only for this much work.
_WORTH_MAPPING, _SECONDS_BETWEEN_PASSING = 8 << 20, 15.0
# All that a checkpoint may name. Each is plain data, so reading one runs no code of its choosing.
_PLAIN: dict[tuple[str, str], Any] = {}

Kind = TypeVar("Kind", bound=Callable[..., Any])


def plain_data(kind: Kind) -> Kind:
    """Let checkpoints hold instances of a class that does nothing but hold values."""
    _PLAIN[kind.__module__, kind.__qualname__] = kind
    return kind


@dataclass(frozen=True)
class Checkpoints:
    """A folder of saved values. With no folder, values are only moved out of memory."""

    folder: Path | None = None
    facts: tuple[object, ...] = ()
    """All that the values depend on, apart from their own names."""
    _passed_at: list[float] = field(default_factory=lambda: [time.monotonic()])

    def given(self, *facts: object) -> "Checkpoints":
        """The place for values that also depend on these facts, which are told by their `repr`."""
        return replace(self, facts=(*self.facts, *facts))

    def remembered(self, name: object, compute: Callable[[], Value]) -> Value:
        """The value of this name, which is computed and saved unless it was before."""
        found: Value | None = self.load(name)
        return self.save(name, compute()) if found is None else found

    def load(self, name: object) -> Any:
        """The value of this name, or None if there is none or it is damaged."""
        return self.folder and _read(self._path(name))

    def save(self, name: object, value: Value) -> Value:
        """Save a value, and return a copy whose arrays are read-only and lie in a file."""
        parts = _parts(value)
        if self.folder:
            _write(parts, path := self._path(name))
            parts = _parts_in(path)
        copy: Value = _value(parts)
        return copy

    def load_passing(self) -> Any:
        """What `save_passing` saved last, if anything."""
        return self.folder and _read(self._path(None).with_suffix(PASSING_CHECKPOINT))

    def save_passing(self, value: object) -> None:
        """Now and then, save the state of a pass through a model, in place of the last one."""
        if self.folder and time.monotonic() >= self._passed_at[0] + _SECONDS_BETWEEN_PASSING:
            _write(_parts(value), self._path(None).with_suffix(PASSING_CHECKPOINT))
            self._passed_at[0] = time.monotonic()

    def _path(self, name: object) -> Path:
        assert self.folder
        return self.folder / hashlib.sha256(repr((*self.facts, name)).encode()).hexdigest()[:40]


NOWHERE = Checkpoints()


@plain_data
def _array(data: Any, dtype: str, shape: tuple[int, ...]) -> Array:
    return np.frombuffer(data, dtype).reshape(shape)


@plain_data
def _texts(items: list[str], shape: tuple[int, ...]) -> Array:
    return np.array(items, object).reshape(shape)


@plain_data
def _number(value: Any, dtype: str) -> Any:
    return np.dtype(dtype).type(value)


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            return _number, (value.item(), value.dtype.str)
        if not isinstance(value, np.ndarray):
            return NotImplemented
        if value.dtype.hasobject:
            return _texts, (value.ravel().tolist(), value.shape)
        data = np.ascontiguousarray(value).reshape(-1).view(np.uint8)
        dtype = value.dtype.name if value.dtype.kind == "V" else value.dtype.str
        return _array, (pickle.PickleBuffer(data.data), dtype, value.shape)


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return _PLAIN[module, name]


def _parts(value: object) -> list[Array]:
    """A pickle, and then the bytes of each of its arrays."""
    stream, buffers = io.BytesIO(), list[pickle.PickleBuffer]()
    _Pickler(stream, 5, buffer_callback=buffers.append).dump(value)
    return [
        np.frombuffer(one, np.uint8) for one in (stream.getbuffer(), *(b.raw() for b in buffers))
    ]


def _value(parts: Sequence[Array]) -> Any:
    # A small array is copied, or it would keep all that it is a part of.
    buffers = (spilled(part) for part in parts[1:])
    buffers = (one if len(one) >= 1 << 15 else one.tobytes() for one in buffers)
    return _Unpickler(io.BytesIO(parts[0].tobytes()), buffers=buffers).load()


def _write(parts: Sequence[Array], path: Path) -> None:
    """The file appears whole or not at all."""
    sizes = np.array([len(part) for part in parts], np.int64).view(np.uint8)
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".", delete=False) as file:
        file.write(_HEADER.pack(_checksum([sizes, *parts]), len(parts)))
        for part in (sizes, *parts):
            file.seek(-file.tell() % _ALIGNMENT, os.SEEK_CUR)
            file.write(part.data)
    Path(file.name).chmod(0o644)  # the storage may share this very file
    Path(file.name).replace(path)


def _parts_in(path: Path, checked: bool = False) -> list[Array]:
    data = mapped(path) if path.stat().st_size >= _WORTH_MAPPING else np.fromfile(path, np.uint8)
    checksum, count = _HEADER.unpack_from(data.data)
    parts = [data[_ALIGNMENT : (end := _ALIGNMENT + 8 * count)]]
    for size in parts[0].view(np.int64).tolist():
        start = end + -end % _ALIGNMENT
        parts.append(data[start : (end := start + size)])
    if checked and _checksum(parts) != checksum:
        raise ValueError("its checksum is wrong")
    return parts[1:]


def _read(path: Path) -> Any:
    with suppress(FileNotFoundError):  # what this job uses of an earlier one's becomes its own
        if not path.exists():
            (path.parent / EARLIER_CHECKPOINTS / path.name).rename(path)
    try:
        return _value(_parts_in(path, checked=True))
    except FileNotFoundError:
        return None
    except (ValueError, LookupError, struct.error, pickle.UnpicklingError) as error:
        _log.warning("The checkpoint %s is damaged, and is made again: %r", path.name, error)
        return None


def _checksum(parts: Sequence[Array]) -> int:
    checksum = 0
    for part in parts:
        checksum = zlib.crc32(part.data, checksum)
    return checksum
