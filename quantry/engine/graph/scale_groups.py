"""Tensors whose channels can be rescaled without changing what the model computes.

Scaling a channel passes through Relu, pooling and Add unchanged. So where such operators tie
tensors together, the layers that write them can take a factor and those that read them undo it.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import onnx_ir as ir

from quantry.engine.graph.inspect import attribute, constant, is_op, rank, source
from quantry.engine.graph.layer_finding import find_layers, operator_of
from quantry.engine.graph.layers import Layer, Weight


@dataclass(eq=False)
class ScaleGroup:
    """Tensors that have to take the same factors, with the layers that read and write them."""

    tensors: list[str]
    axis: int
    readers: list[Layer] = field(default_factory=list)
    writers: list[Weight] = field(default_factory=list)
    norms: list[str] = field(default_factory=list)
    """LayerNormalization nodes that write to it."""

    @property
    def is_free(self) -> bool:
        """Whether its writers can take the factors. If not, it is one tensor and needs a Mul."""
        return bool(self.writers or self.norms)


def scale_groups(model: ir.Model, layers: Sequence[Layer]) -> list[ScaleGroup]:
    """Find a group for each input of the layers."""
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
    if is_op(node, "Add") and rank(source(node)) != rank(source(node, 1)):
        return False  # broadcasting may put one operand's channels on another axis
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
    """Whether the node is a LayerNormalization with constants for each channel."""
    if not is_op(node, "LayerNormalization"):
        return False
    settings = [constant(value) for value in node.inputs[1:] if value is not None]
    return all(found is not None and found.shape == (channels,) for found in settings)
