"""Rescaling the channels of tensors, and undoing it in the weights that read them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from quantry.engine.graph.editor import Editor
from quantry.engine.graph.inspect import constant, operand, source
from quantry.engine.graph.layers import Layer, Weight
from quantry.engine.graph.scale_groups import ScaleGroup
from quantry.engine.tensors.arrays import Array

Nodes = Mapping[str | None, ir.Node]


@dataclass(frozen=True)
class Rescaling:
    """For each channel, (x - shift) * factors. Only matmuls with a bias can undo a shift."""

    factors: Array
    shift: Array | None = None


def rescale_channels(model: ir.Model, changes: Mapping[ScaleGroup, Rescaling]) -> dict[str, str]:
    """Apply the changes in place. Returns each added tensor, with the one that it is made from."""
    editor = Editor(model)
    nodes = {node.name: node for node in model.graph.all_nodes()}
    added = {}

    # Before any scaling, since these are in the units of the weights as they came.
    for group, change in changes.items():
        for weight in (weight for layer in group.readers for weight in layer.weights):
            if change.shift is not None:
                _update_bias(editor, nodes, weight, 1, change.shift @ weight.matrix())

    for group, change in changes.items():
        for weight in group.writers:
            scale_columns(editor, nodes, weight, change.factors)
        for name in group.norms:
            _update(editor, nodes[name], 1, change.factors)
            _update(editor, nodes[name], 2, change.factors)
        rescaled: dict[int, ir.Value] = {}
        for layer in group.readers:
            for weight in layer.weights:
                node = nodes[weight.node]
                factors = _over_the_matrix(layer, change.factors, weight.shape[1])
                _scale_matrix(editor, node, weight, 1 / factors)
                if not group.is_free:
                    if id(node.graph) not in rescaled:
                        rescaled[id(node.graph)] = _rescaled(editor, node, layer, change)
                        added[str(rescaled[id(node.graph)].name)] = group.tensors[0]
                    editor.set_input(node, 0, rescaled[id(node.graph)])
    return added


def scale_columns(editor: Editor, nodes: Nodes, weight: Weight, factors: Array) -> None:
    """Multiplies each channel of what the weight computes, bias included."""
    _scale_matrix(editor, nodes[weight.node], weight, factors)
    _update_bias(editor, nodes, weight, factors)


def _scale_matrix(editor: Editor, node: ir.Node, weight: Weight, factors: Array) -> None:
    _update(editor, node, weight.index, weight.from_matrix(np.broadcast_to(factors, weight.shape)))


def _update_bias(
    editor: Editor, nodes: Nodes, weight: Weight, factors: Array | float, more: Array | float = 0
) -> None:
    for index in (0, 1) if weight.bias_node else (2,):
        _update(editor, nodes[weight.bias_node or weight.node], index, factors, more)


def _update(
    editor: Editor, node: ir.Node, index: int, factors: Array | float, more: Array | float = 0
) -> None:
    if (array := constant(operand(node, index))) is not None:
        editor.set_input(node, index, np.ascontiguousarray(array * factors + more, np.float32))


def _over_the_matrix(layer: Layer, by_channel: Array, columns: int) -> Array:
    """One value for each input channel, laid out to broadcast against the weight matrix."""
    by_group = np.tile(by_channel.reshape(layer.groups, -1), layer.taps).T
    return by_group if layer.groups == 1 else np.repeat(by_group, columns // layer.groups, axis=1)


def _rescaled(editor: Editor, reader: ir.Node, layer: Layer, change: Rescaling) -> ir.Value:
    result = value = source(reader)
    shape = (-1, *[1] * len(layer.window.kernel)) if layer.window else (-1,)
    first = next(node for node in reader.graph or () if value in node.inputs)
    for op_type, array, name in (
        ("Sub", change.shift, "centred"),
        ("Mul", change.factors, "equalised"),
    ):
        if array is not None:
            result = editor.add(
                first, op_type, [result, array.reshape(shape)], f"{value.name}_{name}"
            )
            result.type, result.shape = value.type, value.shape
    return result
