"""A model's inputs, outputs and external data, found without loading its weights.

This walks the Protocol Buffers wire format and seeks past everything that it does not need.
"""

import io
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO, cast

import onnx
from google.protobuf.message import DecodeError

from quantry.errors import InputError
from quantry.formats import limits

_VARINT, _FIXED64, _BYTES, _FIXED32 = 0, 1, 2, 5
_SMALL_FIELD_BYTES = 1 << 20

# Every way from a model to a tensor, by the field numbers of onnx.proto.
_NESTED: dict[str, dict[int, str]] = {
    "model": {7: "graph", 20: "training", 25: "function"},
    "training": {1: "graph", 2: "graph"},
    "function": {7: "node", 11: "attribute"},
    "graph": {1: "node", 5: "tensor", 15: "sparse"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse", 23: "sparse"},
    "sparse": {1: "tensor", 2: "tensor"},
}
_GRAPH = 7
_INPUT, _OUTPUT = 11, 12
_NAME, _EXTERNAL_DATA, _DATA_LOCATION = 8, 13, 14


@dataclass
class Outline:
    inputs: list[onnx.ValueInfoProto] = field(default_factory=list)
    outputs: list[onnx.ValueInfoProto] = field(default_factory=list)
    initializers: set[str] = field(default_factory=set)
    data_files: dict[str, int] = field(default_factory=dict)
    """Each external location, and the least size that the file there must have."""


def read_outline(stream: IO[bytes], size: int) -> Outline:
    """Raises `DecodeError` unless the stream holds a whole model."""
    walk = _Walk(stream)
    walk.message("model", size, depth=0, main=False)
    if not walk.found_graph:
        raise DecodeError("it has no graph")
    return walk.outline


class _Walk:
    def __init__(self, stream: IO[bytes]) -> None:
        self.stream = io.BufferedReader(cast(io.RawIOBase, stream))  # a zip's own reads are slow
        self.position = 0
        self.fields_seen = 0
        self.found_graph = False
        self.outline = Outline()

    def message(self, kind: str, end: int, depth: int, main: bool) -> None:
        """`main` is true for the main graph and its own initializers."""
        if depth > limits.MODEL_NESTING:
            raise DecodeError("its graphs are nested too deeply")
        if kind == "tensor":
            self.tensor(end, main)
            return
        for number, wire, value in self.fields(end):
            if wire != _BYTES:
                continue
            if main and kind == "graph" and number in (_INPUT, _OUTPUT):
                values = self.outline.inputs if number == _INPUT else self.outline.outputs
                values.append(onnx.ValueInfoProto.FromString(self.take(value)))
                if isinstance(cast(object, values[-1].name), bytes):
                    raise DecodeError("a name is not UTF-8")
            elif inner := _NESTED[kind].get(number):
                is_graph = kind == "model" and number == _GRAPH
                self.found_graph |= is_graph
                inner_main = is_graph or (main and inner != "node")
                self.message(inner, self.position + value, depth + 1, inner_main)

    def tensor(self, end: int, initializer: bool) -> None:
        entries, external = {}, False
        for number, wire, value in self.fields(end):
            if (number, wire) == (_NAME, _BYTES) and initializer:
                self.outline.initializers.add(self.take(value).decode(errors="replace"))
            elif (number, wire) == (_EXTERNAL_DATA, _BYTES):
                entry = onnx.StringStringEntryProto.FromString(self.take(value))
                entries[entry.key] = entry.value
            elif (number, wire) == (_DATA_LOCATION, _VARINT):
                external |= value != onnx.TensorProto.DEFAULT
        if external:
            location = entries.get("location", "")
            span = [entries.get(key) or "0" for key in ("offset", "length")]
            if not isinstance(location, str) or not all(map(_is_count, span)):
                raise DecodeError("a tensor's external data is described wrongly")
            files = self.outline.data_files
            files[location] = max(files.get(location, 0), sum(map(int, span)))

    def fields(self, end: int) -> Iterator[tuple[int, int, int]]:
        """Number, wire type, and the value or its length. Bytes left unread are skipped."""
        while self.position < end:
            self.fields_seen += 1
            if self.fields_seen > limits.MODEL_FIELDS:
                raise InputError(
                    "too_large",
                    f"The model's graph has more than {limits.MODEL_FIELDS:,} fields, the limit.",
                )
            number, wire = divmod(self.varint(), 8)
            if number == 0 or wire not in (_VARINT, _FIXED64, _BYTES, _FIXED32):
                raise DecodeError("it is not valid Protocol Buffers")
            value = self.varint() if wire in (_VARINT, _BYTES) else 8 if wire == _FIXED64 else 4
            stop = self.position + (0 if wire == _VARINT else value)
            if stop > end:
                raise DecodeError("it ends too early")
            yield number, wire, value
            if self.position != stop:
                self.stream.seek(stop - self.position, io.SEEK_CUR)
                self.position = stop

    def varint(self) -> int:
        value = 0
        for shift in range(0, 70, 7):
            byte = self.take(1)[0]
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
        raise DecodeError("it is not valid Protocol Buffers")

    def take(self, count: int) -> bytes:
        if count > _SMALL_FIELD_BYTES:
            raise DecodeError("a name or a type is implausibly long")
        data = self.stream.read(count)
        if len(data) < count:
            raise DecodeError("it ends too early")
        self.position += count
        return data


def _is_count(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) < 20
