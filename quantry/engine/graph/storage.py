"""Which constants stay inside a model's file when its weights go to external data.

Shape inference reads constants such as axes and the sizes of a Split's parts, and it cannot read
them from an external file.
"""

from pathlib import Path

import onnx_ir as ir

INLINE_BYTES = 1024
"""Constants of any type up to this size stay inside. It is the default of `onnx.save`."""
_MOST_SIZES = 2**16
"""Longer vectors are taken for data. It is a judgement: no Split is expected to have more parts."""


def may_hold_sizes(tensor: ir.TensorProtocol) -> bool:
    """Whether a constant is a vector of the kind in which operators take sizes and axes."""
    is_vector = tensor.dtype == ir.DataType.INT64 and len(tensor.shape) == 1
    return is_vector and tensor.size <= _MOST_SIZES


def stored_tensors(model: ir.Model) -> list[ir.TensorProtocol]:
    """List the contents of the initializers of all the model's graphs."""
    constants = (value for graph in model.graphs() for value in graph.initializers.values())
    return [value.const_value for value in constants if value.const_value is not None]


def smallest_external(model: ir.Model) -> int:
    """Find the size in bytes from which the model's constants can go to external data."""
    sizes = [tensor.nbytes for tensor in stored_tensors(model) if may_hold_sizes(tensor)]
    return max([INLINE_BYTES, *sizes]) + 1


def save_with_external_data(model: ir.Model, path: Path, data_name: str) -> None:
    """Write a model, with its weights in the file `data_name` beside it."""
    ir.save(model, path, "protobuf", data_name, smallest_external(model))
