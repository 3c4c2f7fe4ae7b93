"""The steps that every operator's float lowering is written in. They hold from opset 10 on."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from quantry.engine.graph.editor import Editor, Operands
from quantry.engine.graph.inspect import attribute, constant, made_by, operand, source
from quantry.engine.tensors.arrays import Array
from quantry.errors import RuntimeRefusal

FLOAT = int(ir.DataType.FLOAT)


class Rewrite:
    """The replacement of one node. Operands are given by their place among its inputs."""

    def __init__(self, editor: Editor, node: ir.Node) -> None:
        self.editor, self.node = editor, node

    def add(self, op_type: str, *inputs: ir.Value | Array | None, **attributes: Any) -> ir.Value:
        return self.editor.add(self.node, op_type, inputs, **attributes)

    def add_like(self, op_type: str, inputs: Operands, without: Sequence[str] = ()) -> ir.Value:
        """Add a node with the replaced node's attributes and number of outputs."""
        node = self.node
        kept = {name: attr for name, attr in node.attributes.items() if name not in without}
        return self.editor.add_several(node, op_type, inputs, len(node.outputs), **kept)[0]

    def given(self, index: int | None) -> ir.Value | None:
        return None if index is None else operand(self.node, index)

    def setting(self, name: str, default: Any = None) -> Any:
        return attribute(self.node, name, default)

    def stored(self, index: int) -> Array:
        if (array := _stored(self.given(index))) is None:
            raise self.refusal(f"its input {index} is computed at run time")
        return array

    def refusal(self, reason: str) -> RuntimeRefusal:
        node = self.node
        return RuntimeRefusal(
            f"The {node.op_type} {node.name!r} has no float equivalent: {reason}."
        )

    def floats(self, index: int, shape: Sequence[int] | None = None) -> ir.Value:
        value = self.add("Cast", source(self.node, index), to=FLOAT)
        return value if shape is None else self.reshape(value, shape)

    def reshape(self, value: ir.Value, shape: Sequence[int]) -> ir.Value:
        return self.add("Reshape", value, np.array(shape, np.int64))

    def dequantized(
        self, data: int, scale: int | None, zero: int | None, shape: Sequence[int] | None = None
    ) -> ir.Value:
        """An input in float. The scale and the zero point are reshaped to `shape`, to broadcast."""
        value = self.floats(data)
        if zero is not None and self.given(zero):
            value = self.add("Sub", value, self.floats(zero, shape))
        return value if scale is None else self.add("Mul", value, self.floats(scale, shape))

    def quantized(self, value: ir.Value, scale: int, zero: int, like: int = 0) -> ir.Value:
        """Quantize a value. With no zero point, it takes the type of the input `like`."""
        origin: ir.Value | Array | None = self.given(zero)
        if origin is None:
            origin = np.zeros((), self.dtype(like, like + 2).numpy())
        return self.add("QuantizeLinear", value, self.floats(scale), origin)

    def plus(self, value: ir.Value, bias: int) -> ir.Value:
        return self.add("Add", value, self.floats(bias)) if self.given(bias) else value

    def cast_like(self, value: ir.Value, index: int) -> ir.Value:
        return self.add("Cast", value, to=int(self.dtype(index)))

    def dtype(self, *indices: int) -> ir.DataType:
        """The element type that these inputs share."""
        for value in filter(None, map(self.given, indices)):
            if cast := made_by(value, "Cast"):
                return ir.DataType(attribute(cast, "to"))
            if (quantize := made_by(value, "QuantizeLinear")) and quantize.inputs[2:]:
                value = quantize.inputs[2] or value
            if value.dtype is not None:
                return value.dtype
            if (array := constant(value)) is not None:
                return ir.DataType.from_numpy(array.dtype)
        raise self.refusal(f"the type of its input {indices[0]} is not declared")

    def finish(self, result: ir.Value) -> None:
        """Put the outputs of the result's node in place of the replaced node's."""
        made = result.producer()
        assert made is not None
        for old, new in zip(tuple(self.node.outputs), made.outputs, strict=False):
            if old.name:
                self.editor.succeed(old, new)


Lowering = Callable[[Rewrite], ir.Value]


_BITWISE = {
    "LEFT": np.left_shift,
    "RIGHT": np.right_shift,
    "BitwiseAnd": np.bitwise_and,
    "BitwiseOr": np.bitwise_or,
}


def _stored(value: ir.Value | None) -> Array | None:
    """A constant, also one that is shared in another shape, or put together from bit planes."""
    if node := made_by(value, "BitShift", "BitwiseAnd", "BitwiseOr"):
        first, second = map(_stored, node.inputs)
        combine = _BITWISE[attribute(node, "direction") or node.op_type]
        return None if first is None or second is None else np.asarray(combine(first, second))
    if node := made_by(value, "Reshape", "Transpose", "Identity"):
        array, shape = _stored(node.inputs[0]), constant(operand(node, 1))
        if array is None or node.op_type == "Identity":
            return array
        if node.op_type == "Transpose":
            return array.transpose(attribute(node, "perm"))
        return array.reshape(shape) if shape is not None and shape.all() else None
    return constant(value)
