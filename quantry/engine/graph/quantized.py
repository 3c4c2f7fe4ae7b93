"""Reading the quantization of a finished model from its graph, whichever tool wrote it.

The checks read models with this, and the emitter reads its own with `quant_params`. They are
separate on purpose: a misreading that both shared would pass the check. This reader also takes what
only other tools write, such as 4-bit types and scales that are computed at run time.
"""

from dataclasses import dataclass, replace

import numpy as np
import onnx_ir as ir

from quantry.catalog.operators import RESHAPING
from quantry.engine.graph.inspect import operand
from quantry.engine.tensors.arrays import Array

WEIGHTED = frozenset({"Conv", "ConvTranspose", "Gemm", "MatMul"})
MOVES_VALUES = frozenset({*RESHAPING, "Transpose", "Slice", "MaxPool"})
"""The operators across which a runtime may carry quantization, to fuse what lies either side.

This is a fact about runtimes, so it is narrower than the catalog's `MOVING`.
"""


@dataclass(frozen=True)
class NodeQuantization:
    """The parameters of one QuantizeLinear or DequantizeLinear. Those made at run time are None."""

    node: ir.Node
    dtype: ir.DataType | None
    scale: Array | None
    zero_point: Array | None
    block_size: int
    stored: Array | None
    """The quantized values, if they are constant."""

    @property
    def per_tensor(self) -> bool:
        return self.scale is not None and self.scale.size == 1

    @property
    def axis(self) -> int:
        return self.node.attributes.get_int("axis", 1)

    def same_as(self, other: "NodeQuantization") -> bool:
        pairs = (self.scale, other.scale), (self.zero_point, other.zero_point)
        return self.dtype == other.dtype and all(
            ours is not None and theirs is not None and np.array_equal(ours.ravel(), theirs.ravel())
            for ours, theirs in pairs
        )


def label(node: ir.Node) -> str:
    """A name for a node in messages, also where it has none."""
    return node.name or f"{node.op_type} -> {node.outputs[0].name}"


def producer(value: ir.Value | None, op_type: str) -> ir.Node | None:
    """The value's producer if it has this type, in any domain: there are contrib Q and DQ."""
    node = value.producer() if value is not None else None
    return node if node is not None and node.op_type == op_type else None


def constant(value: ir.Value | None) -> Array | None:
    """The values of a stored tensor, also one that is transposed or quantized at load time."""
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


def parameters(node: ir.Node) -> NodeQuantization:
    """Read the parameters of a QuantizeLinear or DequantizeLinear node."""
    source, scale = constant(node.inputs[0]), constant(node.inputs[1])
    given = operand(node, 2)
    zero_point = constant(given)
    if given is None and scale is not None:
        zero_point = np.zeros(scale.shape, np.int32)
    found = NodeQuantization(
        node, _integer_type(node), scale, zero_point, node.attributes.get_int("block_size", 0), None
    )
    if node.op_type == "DequantizeLinear" or source is None:
        return replace(found, stored=source)
    return replace(found, stored=_quantize(source, found))


def dequantized_by(value: ir.Value | None) -> NodeQuantization | None:
    """The parameters of the DequantizeLinear that makes the value, if one does."""
    node = producer(value, "DequantizeLinear")
    return parameters(node) if node else None


def quantized_by(value: ir.Value) -> list[NodeQuantization]:
    """The parameters of each QuantizeLinear that reads the value."""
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


def _quantize(source: Array, found: NodeQuantization) -> Array | None:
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
