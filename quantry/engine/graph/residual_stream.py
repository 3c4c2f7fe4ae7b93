"""A transformer's residual stream: a running sum that layers add to, and only RMS norms read."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import onnx_ir as ir

from quantry.engine.graph.inspect import attribute, constant, is_op, scaling, source
from quantry.engine.graph.layer_finding import find_layers
from quantry.engine.graph.layers import Layer, Weight
from quantry.engine.graph.sharing import sharing_layers

_NORM = "RMSNormalization"


@dataclass
class ResidualStream:
    """Everything that writes to the stream or reads it."""

    width: int
    tables: list[Weight] = field(default_factory=list)
    writers: list[Weight] = field(default_factory=list)
    norms: dict[ir.Node, Sequence[Layer]] = field(default_factory=dict)
    """The matmuls that read each norm. There are none if anything else reads it too."""


def find_stream(model: ir.Model) -> ResidualStream | None:
    """The longest stream of the main graph whose basis can change at no cost in size.

    That rules out weights with several uses, and more than one norm that is read by a tied table
    or by something other than matmuls.
    """
    norms = [node for node in model.graph if is_op(node, _NORM)]
    if len(norms) < 2:
        return None
    layers, seen = find_layers(model), set[ir.Value]()
    shared = sharing_layers(layers)
    layers = [layer for layer in layers if layer not in shared]
    traced = (_trace(norm, layers, seen) for norm in norms if source(norm) not in seen)
    stream = max(filter(None, traced), key=lambda one: len(one.norms), default=None)
    if stream is None or len(stream.norms) < 2:
        return None
    heads = {layer for own in stream.norms.values() for layer in own if layer.table}
    if heads != {layer for layer in layers if layer.table in stream.tables}:
        return None
    unfolded = [own for own in stream.norms.values() if not own or own[0].table]
    return stream if len(unfolded) <= 1 else None


def _trace(first: ir.Node, layers: Sequence[Layer], seen: set[ir.Value]) -> ResidualStream | None:
    """Follow sums both ways from a norm. None if anything else touches one."""
    if (gain := constant(first.inputs[1])) is None:
        return None
    stream, waiting, reached = ResidualStream(gain.size), [source(first)], set[ir.Value]()
    tables = {w.output: w for one in layers for w in _tables(one) if w.shape[0] == gain.size}
    writers = {
        w.output: w
        for one in layers
        if one.is_matmul
        for w in one.weights
        if w.shape[1] == gain.size
    }
    while waiting:
        value = waiting.pop()
        if value in reached:
            continue
        reached.add(value)
        seen.add(value)
        if value.is_graph_output():
            return None
        if value.name in tables:
            stream.tables.append(tables[value.name])
        elif value.name in writers:
            stream.writers.append(writers[value.name])
        elif terms := _terms(value.producer()):
            waiting += terms
        else:
            return None
        for node in value.consumers():
            if node.graph is not first.graph:
                return None
            if _is_norm_of(node, value, stream.width):
                stream.norms[node] = _readers(node, layers)
            elif _terms(node):
                waiting.append(node.outputs[0])
            elif not is_op(node, "Shape"):
                return None
    return stream


def _tables(layer: Layer) -> Sequence[Weight]:
    if layer.table:
        return [layer.table]
    return layer.weights if layer.is_table else ()


def _terms(node: ir.Node | None) -> list[ir.Value]:
    """The tensors that a sum adds up, or the one that is multiplied by a number."""
    if node and is_op(node, "Add", "Sum"):
        return list(filter(None, node.inputs))
    scaled = scaling(node)
    return [scaled[0]] if scaled else []


def _is_norm_of(node: ir.Node, value: ir.Value, width: int) -> bool:
    if not is_op(node, _NORM) or node.inputs[0] is not value or attribute(node, "axis", -1) != -1:
        return False
    gain = constant(node.inputs[1])
    return gain is not None and gain.shape == (width,) and gain.dtype.name == "float32"


def _readers(norm: ir.Node, layers: Sequence[Layer]) -> list[Layer]:
    output = norm.outputs[0]
    found = [layer for layer in layers if layer.is_matmul and layer.input == output.name]
    readers = [node for node in output.consumers() if not is_op(node, "Shape")]
    known = {weight.node for layer in found for weight in layer.weights}
    if output.is_graph_output() or any(
        n.name not in known or n.graph is not norm.graph for n in readers
    ):
        return []
    return [] if len(found) > 1 and any(layer.table for layer in found) else found
