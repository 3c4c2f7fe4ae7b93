"""Reading the quantization of a finished model from its graph, whichever tool wrote it."""

from dataclasses import dataclass, replace

import numpy as np
import onnx_ir as ir

from quantry.engine.graph.inspect import operand
from quantry.engine.tensors.arrays import Array

WEIGHTED = frozenset({"Conv", "ConvTranspose", "Gemm", "MatMul"})
MOVES_VALUES = frozenset(
    {"Reshape", "Transpose", "Flatten", "Squeeze", "Unsqueeze", "Identity", "Slice", "MaxPool"}
)
"""A runtime may carry quantization across these, since they make no new value."""


@dataclass(frozen=True)
class Parameters:
    """Of one QuantizeLinear or DequantizeLinear. What is computed at run time is None."""

    node: ir.Node
    dtype: ir.DataType | None
    scale: Array | None
    zero_point: Array | None
    block_size: int
    stored: Array | None
    """The integers, if they are constant."""

    @property
    def per_tensor(self) -> bool:
        return self.scale is not None and self.scale.size == 1

    @property
    def axis(self) -> int:
        return self.node.attributes.get_int("axis", 1)

    def same_as(self, other: "Parameters") -> bool:
        pairs = (self.scale, other.scale), (self.zero_point, other.zero_point)
        return self.dtype == other.dtype and all(
            ours is not None and theirs is not None and np.array_equal(ours.ravel(), theirs.ravel())
            for ours, theirs in pairs
        )


def label(node: ir.Node) -> str:
    return node.name or f"{node.op_type} -> {node.outputs[0].name}"


def producer(value: ir.Value | None, op_type: str) -> ir.Node | None:
    """In any domain, since ONNX Runtime has a Quantize and a Dequantize of its own."""
    node = value.producer() if value is not None else None
    return node if node is not None and node.op_type == op_type else None


def constant(value: ir.Value | None) -> Array | None:
    """A stored tensor, also one that is transposed or quantized when the model is loaded."""
    if value is None:
        return None
    if (tensor := ir.convenience.get_const_tensor(value)) is not None:
        return np.asarray(tensor.numpy())
    if node := producer(value, "Identity"):
        return constant(node.inputs[0])
    if node := producer(value, "Transpose"):
        source = constant(node.inputs[0])
        return None if source is None else source.transpose(node.attributes.get_ints("perm"))
    if node := producer(value, "QuantizeLinear"):
        return parameters(node).stored
    return None


def parameters(node: ir.Node) -> Parameters:
    source, scale = constant(node.inputs[0]), constant(node.inputs[1])
    given = operand(node, 2)
    zero_point = constant(given)
    if given is None and scale is not None:
        zero_point = np.zeros(scale.shape, np.int32)
    found = Parameters(
        node, _integer_type(node), scale, zero_point, node.attributes.get_int("block_size", 0), None
    )
    if node.op_type == "DequantizeLinear" or source is None:
        return replace(found, stored=source)
    return replace(found, stored=_quantize(source, found))


def dequantized_by(value: ir.Value | None) -> Parameters | None:
    node = producer(value, "DequantizeLinear")
    return parameters(node) if node else None


def quantized_by(value: ir.Value) -> list[Parameters]:
    return [parameters(node) for node in value.consumers() if node.op_type == "QuantizeLinear"]


def _integer_type(node: ir.Node) -> ir.DataType | None:
    if (zero_point := constant(operand(node, 2))) is not None:
        return ir.DataType.from_numpy(zero_point.dtype)
    if node.op_type == "QuantizeLinear":
        return ir.DataType(node.attributes.get_int("output_dtype", 0) or ir.DataType.UINT8)
    source = node.inputs[0]
    if quantize := producer(source, "QuantizeLinear"):
        return _integer_type(quantize)
    if (stored := constant(source)) is not None:
        return ir.DataType.from_numpy(stored.dtype)
    return source.dtype if source is not None else None


def _quantize(source: Array, found: Parameters) -> Array | None:
    if found.scale is None or found.zero_point is None or found.dtype is None or found.block_size:
        return None
    if not found.dtype.is_integer():
        return None
    shape = [1] * source.ndim
    if not found.per_tensor:
        shape[found.axis] = -1
    steps = np.rint(source / found.scale.reshape(shape))
    steps += found.zero_point.astype(np.int32).reshape(shape)
    return np.asarray(np.clip(steps, found.dtype.min, found.dtype.max).astype(found.dtype.numpy()))
