"""Walking a model that Protocol Buffers has parsed."""

from collections.abc import Iterator

import onnx
from google.protobuf.message import Message

# The messages that can lead to a node or a tensor. Types and shapes, which are many, cannot.
_HOLDERS = (
    onnx.GraphProto,
    onnx.NodeProto,
    onnx.AttributeProto,
    onnx.FunctionProto,
    onnx.SparseTensorProto,
    onnx.TrainingInfoProto,
)


def nested_messages(message: Message) -> Iterator[tuple[Message, str]]:
    """Every graph, node, attribute and tensor at any depth, and the name of the field it is in."""
    for field, value in message.ListFields():
        if field.message_type is None:
            continue
        for item in [value] if isinstance(value, Message) else value:
            if isinstance(item, (onnx.TensorProto, *_HOLDERS)):
                yield item, field.name
            if isinstance(item, _HOLDERS):
                yield from nested_messages(item)
