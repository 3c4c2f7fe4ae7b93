"""Recognising layer normalisation, as PyTorch, Paddle and TensorFlow spell it out."""

from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from quantry.engine.graph.editor import Editor, Operands
from quantry.engine.graph.inspect import (
    attribute,
    constant,
    either_order,
    integers,
    is_close,
    made_by,
    only_reader,
    rank,
    scalar,
    source,
)
from quantry.engine.tensors.arrays import Array


@dataclass(frozen=True)
class RootMeanSquare:
    """A matched sqrt(mean(data ** 2) + epsilon), taken over the last axis."""

    data: ir.Value
    epsilon: float
    width: int


def recognise_layer_norm(editor: Editor) -> None:
    """Replace each spelled-out layer normalisation by LayerNormalization, of opset 17."""
    for node in editor.nodes("Div", "Mul", "Add"):
        if node.op_type == "Add":
            _as_scale_and_offset(editor, node)
        elif (root := divided_by_own_root(node)) and (x := _uncentred(root.data)):
            last, gain = follow(node, "Mul", root.width)
            last, offset = follow(last, "Add", root.width)
            gain = np.ones(root.width, np.float32) if gain is None else gain
            inputs: Operands = [x, gain] if offset is None else [x, gain, offset]
            editor.rewrite(last, "LayerNormalization", inputs, axis=-1, epsilon=root.epsilon)


def divided_by_own_root(node: ir.Node) -> RootMeanSquare | None:
    """Match a node that divides a tensor by its own root mean square."""
    if node.op_type == "Div":
        root = _root(made_by(source(node, 1), "Sqrt"))
        return root if root and root.data is source(node) else None
    for data, factor in either_order(node):
        if (root := _inverse_root(factor)) and root.data is data:
            return root
    return None


def follow(node: ir.Node, op_type: str, width: int) -> tuple[ir.Node, Array | None]:
    """Step on to the next node and its constant, if that applies one number to each channel."""
    reader = only_reader(node.outputs[0], op_type)
    for data, other in either_order(reader):
        if reader and (vector := _vector(other, data, width)) is not None:
            return reader, vector
    return node, None


def _vector(value: ir.Value, data: ir.Value, width: int) -> Array | None:
    array = constant(value)
    if array is None or array.shape[-1:] != (width,) or array.size != width:
        return None
    return array.reshape(-1) if array.ndim <= (rank(data) or 1) else None


def _as_scale_and_offset(editor: Editor, add: ir.Node) -> None:
    """Recognise TensorFlow's spelling: x * k + (offset - mean * k), where k = gain / root."""
    for scaled, rest in either_order(add):
        sub = made_by(rest, "Sub")
        for x, k in either_order(sub and made_by(scaled, "Mul")):
            for inverse, gain_value in either_order(made_by(k, "Mul")):
                root = _inverse_root(inverse)
                if sub is None or root is None or _uncentred(root.data) is not x:
                    continue
                gain, offset = (_vector(v, x, root.width) for v in (gain_value, source(sub)))
                pairs = either_order(made_by(source(sub, 1), "Mul"))
                centred = any(_averaged(mean) is x and factor is k for mean, factor in pairs)
                if centred and gain is not None and offset is not None:
                    inputs: Operands = [x, gain, offset]
                    editor.rewrite(add, "LayerNormalization", inputs, axis=-1, epsilon=root.epsilon)
                    return


def _inverse_root(value: ir.Value) -> RootMeanSquare | None:
    if node := made_by(value, "Reciprocal"):
        return _root(made_by(source(node), "Sqrt"))
    if (node := made_by(value, "Div")) and is_close(node.inputs[0], 1):
        return _root(made_by(source(node, 1), "Sqrt"))
    if (node := made_by(value, "Pow")) and is_close(node.inputs[1], -0.5):
        return _root(node)
    return None


def _root(node: ir.Node | None) -> RootMeanSquare | None:
    for mean, small in either_order(node and made_by(source(node), "Add")):
        square, epsilon = made_by(_averaged(mean), "Mul", "Pow"), scalar(small)
        if square is None or epsilon is None:
            continue
        data, second = source(square), source(square, 1)
        squared = second is data if square.op_type == "Mul" else is_close(second, 2)
        width = data.shape[-1] if data.shape else None
        if squared and isinstance(width, int) and data.dtype == ir.DataType.FLOAT:
            return RootMeanSquare(data, epsilon, width)
    return None


def _uncentred(value: ir.Value) -> ir.Value | None:
    """Find x, if the value is x - mean(x)."""
    sub = made_by(value, "Sub")
    return source(sub) if sub and _averaged(source(sub, 1)) is source(sub) else None


def _averaged(value: ir.Value) -> ir.Value | None:
    """Find x, if the value is the mean of x over its last axis."""
    mean = made_by(value, "ReduceMean")
    if mean is None or not attribute(mean, "keepdims", 1):
        return None
    last = integers(mean, "axes", 1) in ([-1], [(rank(source(mean)) or 0) - 1])
    return source(mean) if last else None
