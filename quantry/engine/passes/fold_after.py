"""Folding a scaling and a shift into the layer before: s (W x + b) + t = (s W) x + (s b + t)."""

import numpy as np
import onnx_ir as ir

from quantry.engine.graph.editor import Editor
from quantry.engine.graph.inspect import attribute, constant, operand, rank, source
from quantry.engine.passes.affine import AffineChain, ChannelAxis, chain_from
from quantry.engine.tensors.arrays import Array


def fold_after_layers(editor: Editor) -> None:
    """Fold the constant arithmetic after each Conv, ConvTranspose, Gemm and MatMul into it."""
    for node in editor.nodes("Conv", "ConvTranspose", "Gemm", "MatMul"):
        channels = _output_channels(node)
        chain = chain_from(node.outputs[0], channels) if channels else None
        if channels is None or chain is None:
            continue
        if node.op_type == "MatMul":
            _fold_into_matmul(editor, node, chain)
            continue
        bias = constant(operand(node, 2)) if operand(node, 2) else np.zeros(channels.count)
        if bias is None or bias.shape != (channels.count,) or attribute(node, "beta", 1.0) != 1:
            continue
        _scale_outputs(editor, node, chain.scale)
        if (bias := bias * chain.scale + chain.shift).any() or operand(node, 2):
            editor.set_input(node, 2, bias.astype(np.float32))
        editor.succeed(chain.end, node.outputs[0])


def _fold_into_matmul(editor: Editor, node: ir.Node, chain: AffineChain) -> None:
    """Fold a chain's scale into a MatMul. It has no bias, so one Add stays behind it."""
    if (chain.scale == 1).all() and [step.op_type for step in chain.nodes] == ["Add"]:
        return
    _scale_outputs(editor, node, chain.scale)
    if not chain.shift.any():
        editor.succeed(chain.end, node.outputs[0])
        return
    last = chain.nodes[-1]
    name = next((step.name for step in chain.nodes if step.op_type == "Add"), last.name)
    editor.rewrite(last, "Add", [node.outputs[0], chain.shift.astype(np.float32)])
    last.name = name


def _output_channels(node: ir.Node) -> ChannelAxis | None:
    weight = source(node, 1).const_value
    if weight is None or weight.dtype != ir.DataType.FLOAT or weight.size == 0:
        return None
    shape = weight.shape.numpy()
    match node.op_type:
        case "Conv":
            return ChannelAxis(len(shape), 1, shape[0])
        case "ConvTranspose":
            return ChannelAxis(len(shape), 1, shape[1] * attribute(node, "group", 1))
        case "Gemm":
            return ChannelAxis(2, 1, shape[0 if attribute(node, "transB", 0) else 1])
    axes = rank(node.outputs[0]) or 1
    return ChannelAxis(axes, axes - 1, shape[1]) if len(shape) == 2 else None


def _scale_outputs(editor: Editor, node: ir.Node, scale: Array) -> None:
    if (scale == 1).all():
        return
    weight, scale = np.asarray(constant(node.inputs[1])), scale.astype(np.float32)
    if node.op_type == "ConvTranspose":
        groups = attribute(node, "group", 1)
        grouped = weight.reshape(groups, len(weight) // groups, weight.shape[1], -1)
        scaled = grouped * scale.reshape(groups, 1, -1, 1)
    elif node.op_type == "Conv" or attribute(node, "transB", 0):
        scaled = weight.reshape(len(scale), -1) * scale[:, None]
    else:
        scaled = weight * scale
    editor.set_input(node, 1, scaled.reshape(weight.shape))
