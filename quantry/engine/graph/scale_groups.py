"""Tensors whose channels can be rescaled without changing what the model computes.

Scaling a channel passes through Relu, pooling and Add unchanged. So where such operators tie
tensors together, the layers that write them can take a factor and those that read them undo it.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import onnx_ir as ir

from quantry.engine.arrays import Array
from quantry.engine.graph.editor import Editor
from quantry.engine.graph.inspect import attribute, constant, is_op, operand, rank, source
from quantry.engine.graph.layers import Layer, Weight, find_layers, operator_of


@dataclass(eq=False)
class ScaleGroup:
    tensors: list[str]
    axis: int
    readers: list[Layer] = field(default_factory=list)
    writers: list[Weight] = field(default_factory=list)
    norms: list[str] = field(default_factory=list)
    """LayerNormalization nodes that write to it."""

    @property
    def is_free(self) -> bool:
        """Otherwise it is one tensor, and scaling it for its readers takes a Mul."""
        return bool(self.writers or self.norms)


def scale_groups(model: ir.Model, layers: Sequence[Layer]) -> list[ScaleGroup]:
    """A group for each input of the layers."""
    nodes = {node.name: node for node in model.graph.all_nodes()}
    reading = {w.node: layer for layer in layers if layer.input for w in layer.weights}
    writing = {w.output: (layer, w) for layer in layers if layer.input for w in layer.weights}
    groups: dict[str, ScaleGroup] = {}
    closed: set[ir.Value] = set()
    for layer in layers:
        if layer.input is None or layer.table:
            continue
        start, axis = source(nodes[layer.name]), 1 if layer.window else -1
        if layer.input not in groups:
            tied = [] if start in closed else _tied_to(start)
            closed.update(tied)
            group = _free_group(tied, axis, layer.channels, reading, writing) if tied else None
            group = group or ScaleGroup([layer.input], axis)
            groups |= dict.fromkeys(group.tensors, group)
        if groups[layer.input].axis == axis or groups[layer.input].is_free:
            groups[layer.input].readers.append(layer)
    return list(dict.fromkeys(groups.values()))


def channel_axes(model: ir.Model) -> dict[str, int]:
    """The tensors whose channels are worth profiling one by one."""
    layers = find_layers(model)
    axes = {layer.input: 1 if layer.window else -1 for layer in layers if layer.input}
    return axes | {name: one.axis for one in scale_groups(model, layers) for name in one.tensors}


def _passes_scale(node: ir.Node) -> bool:
    if is_op(node, "Flatten"):
        shape = source(node).shape
        return attribute(node, "axis", 1) == 1 and shape is not None and set(shape[2:]) == {1}
    if is_op(node, "Add") and any(value and value.is_initializer() for value in node.inputs):
        return False
    operator = operator_of(node)
    return bool(operator and operator.keeps_channel_scale)


def _ends(node: ir.Node) -> Iterator[ir.Value]:
    yield from (source(node, index) for index in range(2 if is_op(node, "Add") else 1))
    yield node.outputs[0]


def _tied_to(start: ir.Value) -> list[ir.Value]:
    found, pending = {start: None}, [start]
    while pending:
        value = pending.pop()
        for node in (value.producer(), *value.consumers()):
            if node and _passes_scale(node) and value in _ends(node):
                pending += [other for other in _ends(node) if other not in found]
                found |= dict.fromkeys(_ends(node))
    return list(found)


def _free_group(
    tied: list[ir.Value],
    axis: int,
    channels: int,
    reading: Mapping[str, Layer],
    writing: Mapping[str, tuple[Layer, Weight]],
) -> ScaleGroup | None:
    """None unless every writer can take the factors, and every reader undo them."""
    axis = 1 if any(rank(value) != 2 for value in tied) and _has_conv(tied, writing) else axis
    group = ScaleGroup([str(value.name) for value in tied], axis)

    def on_axis(layer: Layer, value: ir.Value) -> bool:
        return (rank(value) == 2 or bool(layer.window) == (axis == 1)) and not layer.table

    for value in tied:
        if value.is_graph_output():
            return None
        for reader, index in value.uses():
            layer = reading.get(str(reader.name))
            read = layer and index == 0 and on_axis(layer, value) and layer.channels == channels
            passed = _passes_scale(reader) and value in _ends(reader)
            if not (read or passed):
                return None
        node = value.producer()
        if written := writing.get(str(value.name)):
            if not on_axis(written[0], value) or written[1].shape[1] != channels:
                return None
            group.writers.append(written[1])
        elif axis == -1 and node and is_affine_norm(node, channels):
            group.norms.append(str(node.name))
        elif not (node and _passes_scale(node)):
            return None
    return group


def _has_conv(tied: list[ir.Value], writing: Mapping[str, tuple[Layer, Weight]]) -> bool:
    return any(writing[name][0].window for value in tied if (name := str(value.name)) in writing)


def is_affine_norm(node: ir.Node, channels: int) -> bool:
    """A LayerNormalization with a constant gain and offset for each channel."""
    if not is_op(node, "LayerNormalization"):
        return False
    settings = [constant(value) for value in node.inputs[1:] if value is not None]
    return all(found is not None and found.shape == (channels,) for found in settings)


def rescale_channels(model: ir.Model, gains: Mapping[ScaleGroup, Array]) -> dict[str, str]:
    """Multiply each group's channels by its gains, in place. Gives the tensors that are new."""
    editor = Editor(model)
    nodes = {node.name: node for node in model.graph.all_nodes()}
    added = {}

    def scale(name: str | None, index: int, factors: Array) -> None:
        node = nodes[name]
        if (array := constant(operand(node, index))) is not None:
            editor.set_input(node, index, np.ascontiguousarray(array * factors, np.float32))

    def scale_matrix(weight: Weight, factors: Array) -> None:
        scale(weight.node, weight.index, weight.from_matrix(np.broadcast_to(factors, weight.shape)))

    for group, gain in gains.items():
        for weight in group.writers:
            scale_matrix(weight, gain)
            for index in (0, 1) if weight.bias_node else (2,):
                scale(weight.bias_node or weight.node, index, gain)
        for name in group.norms:
            scale(name, 1, gain)
            scale(name, 2, gain)
        scaled: dict[int, ir.Value] = {}
        for layer in group.readers:
            for weight in layer.weights:
                scale_matrix(weight, 1 / spread_over_matrix(layer, gain, weight.shape[1]))
                node = nodes[weight.node]
                if not group.is_free:
                    if id(node.graph) not in scaled:
                        scaled[id(node.graph)] = _multiplied(editor, node, layer, gain)
                        added[str(scaled[id(node.graph)].name)] = group.tensors[0]
                    editor.set_input(node, 0, scaled[id(node.graph)])
    return added


def spread_over_matrix(layer: Layer, by_channel: Array, columns: int) -> Array:
    """One value for each input channel, laid out to broadcast against the weight matrix."""
    by_group = np.tile(by_channel.reshape(layer.groups, -1), layer.taps).T
    return by_group if layer.groups == 1 else np.repeat(by_group, columns // layer.groups, axis=1)


def _multiplied(editor: Editor, reader: ir.Node, layer: Layer, gain: Array) -> ir.Value:
    value = source(reader)
    shape = (-1, *[1] * len(layer.window.kernel)) if layer.window else (-1,)
    first = next(node for node in reader.graph or () if value in node.inputs)
    result = editor.add(first, "Mul", [value, gain.reshape(shape)], f"{value.name}_equalised")
    result.type, result.shape = value.type, value.shape
    return result
