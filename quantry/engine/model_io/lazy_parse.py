"""Parsing a large model's file with no copy of its weights in memory."""

import math
from collections.abc import Iterator

import onnx
import onnx_ir as ir
from google.protobuf.message import Message

from quantry.engine.compute.spill import mapped, spilled
from quantry.engine.graph.lazy_weights import LAZY_BYTES
from quantry.engine.tensors.arrays import Array
from quantry.files.archives import Member
from quantry.files.wire import BYTES, VARINT, Wire

_GRAPH = onnx.ModelProto.DESCRIPTOR.fields_by_name["graph"].number
_INITIALIZER = onnx.GraphProto.DESCRIPTOR.fields_by_name["initializer"].number
_RAW_DATA = onnx.TensorProto.DESCRIPTOR.fields_by_name["raw_data"].number
_FLOATS = (ir.DataType.FLOAT, ir.DataType.FLOAT16, ir.DataType.BFLOAT16)


def parse_lazily(member: Member, offset: int) -> tuple[onnx.ModelProto, dict[str, Array]]:
    """The model without the data of its main graph's large floats, and those by name, on disk."""
    data, model, weights = mapped(member.file)[offset:], onnx.ModelProto(), {}

    def lengths_of(wanted: int, message: Message, length: int) -> Iterator[int]:
        """Parse every field into the message, but for the wanted one, which is left to read."""
        start = wire.position
        for number, kind, value in wire.fields(length):
            stop = wire.position + (0 if kind == VARINT else value)
            if (number, kind) == (wanted, BYTES):
                yield value
            else:
                message.MergeFromString(data[start:stop].tobytes())
            start = stop

    with member.open() as stream:
        wire = Wire(stream)
        for graph_length in lengths_of(_GRAPH, model, member.size):
            for length in lengths_of(_INITIALIZER, model.graph, graph_length):
                tensor = model.graph.initializer.add()
                raw = [
                    data[wire.position :][:size] for size in lengths_of(_RAW_DATA, tensor, length)
                ]
                if raw and (array := _large_floats(tensor, raw[-1])) is not None:
                    weights[tensor.name] = spilled(array)
                elif raw:
                    tensor.raw_data = raw[-1].tobytes()
    return model, weights


def _large_floats(tensor: onnx.TensorProto, raw: Array) -> Array | None:
    if tensor.data_type not in _FLOATS or len(raw) < LAZY_BYTES or min(tensor.dims, default=0) < 1:
        return None
    dtype = ir.DataType(tensor.data_type).numpy()
    fits = math.prod(tensor.dims) * dtype.itemsize == len(raw)
    return raw.view(dtype).reshape(tensor.dims) if fits else None
