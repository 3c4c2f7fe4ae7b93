"""Finding the layers that were trained for one or two bits, or are asked for them."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from quantry.catalog.forms import BINARY_FORMS
from quantry.catalog.operators import OPERATORS
from quantry.engine.algorithms.binarisation import fitting as fitting
from quantry.engine.algorithms.binarisation.elementwise import constant_result
from quantry.engine.algorithms.binarisation.quantizers import Quantizer, find_quantizer
from quantry.engine.graph.editor import Editor
from quantry.engine.graph.inspect import attribute, is_op, source
from quantry.engine.graph.layer_finding import find_layers
from quantry.engine.graph.layers import Layer
from quantry.engine.tensors.arrays import Array

Asked = Mapping[str, int | None]
"""The activation bits that each node is asked for. None asks only for what it was trained to."""

AT_AN_EDGE = (
    "First and last layers stay wider, as they lose most in so few bits. A rule can pack them."
)
_PACKABLE = tuple(name for name, row in OPERATORS.items() if set(row.forms) & set(BINARY_FORMS))


@dataclass(frozen=True, eq=False)
class BinaryCandidate:
    """A layer that was trained for low bits, or is asked for them."""

    layer: Layer
    node: ir.Node
    bits: int | None
    """The activation bits that are asked for, or None where only a lossless form will do."""
    quantizer: Quantizer | None
    """The quantizer that it was trained with, if that has no more bits than are asked for."""
    magnitudes: Array | None
    """Each filter's magnitude, if its weights are binary already."""
    is_spared: bool
    """It is a first or last layer, which is packed only if that loses nothing."""

    @property
    def is_trained(self) -> bool:
        return self.quantizer is not None and self.magnitudes is not None

    @property
    def bias(self) -> Array:
        weight = self.layer.weights[0]
        return np.zeros(weight.shape[1], np.float32) if weight.bias is None else weight.bias


def find_candidates(
    model: ir.Model, asked: Asked, ruled: Collection[str]
) -> tuple[list[BinaryCandidate], dict[str, str]]:
    """The layers to try packing, and why others that were asked for cannot be."""
    quantizers, reasons = _trained_quantizers(model, asked), dict[str, str]()
    if not quantizers and not any(asked.values()):
        return [], reasons
    nodes = {node.name: node for node in model.graph.all_nodes()}
    layers = {nodes[layer.name]: layer for layer in find_layers(model, lambda name: name)}
    inner = _reached(model.graph, layers, ir.Node.predecessors)
    inner &= _reached(reversed(model.graph), layers, ir.Node.successors)
    candidates = []
    for node, layer in layers.items():
        bits, quantizer = asked.get(layer.name), quantizers.get(node)
        if not bits and not quantizer:
            continue
        magnitudes = fitting.magnitudes(layer.weights[0].matrix())
        if not bits and magnitudes is None:
            continue
        is_trained = quantizer is not None and magnitudes is not None
        is_spared = not (node in inner or layer.name in ruled or is_trained)
        if bits and quantizer and quantizer.levels.bits > bits:
            quantizer = None
        if obstacle := _obstacle(layer, node.graph is model.graph):
            reasons[layer.name] = obstacle
        elif is_spared and magnitudes is None:
            reasons[layer.name] = AT_AN_EDGE
        else:
            candidates.append(BinaryCandidate(layer, node, bits, quantizer, magnitudes, is_spared))
    return candidates, reasons


def layers_before(
    model: ir.Model, packed: Collection[ir.Node], ruled: Collection[str]
) -> list[str]:
    """The other layers that a packed one depends on, unless a rule says what they are to be."""
    before = _reached(reversed(model.graph), packed, ir.Node.successors).difference(packed)
    names = {node.name for node in before if node.name not in ruled}
    return [one.name for one in find_layers(model, lambda name: name) if one.name in names]


def _reached(
    nodes: Iterable[ir.Node],
    layers: Collection[ir.Node],
    earlier: Callable[[ir.Node], Iterable[ir.Node]],
) -> set[ir.Node]:
    """The nodes that come after some layer, when the graph is walked in this direction."""
    found: set[ir.Node] = set()
    for node in nodes:
        if any(other in found or other in layers for other in earlier(node)):
            found.add(node)
    return found


def _obstacle(layer: Layer, is_in_main_graph: bool) -> str | None:
    window = layer.window
    if layer.op not in _PACKABLE:
        return f"Only Conv, Gemm and MatMul have a one-bit form, and this is a {layer.op}."
    if not is_in_main_graph:
        return "Layers inside an If, Loop or Scan are not packed."
    if layer.input is None:
        return "The bit-serial kernels need the input times one constant matrix, and a plain bias."
    if window and window.groups > 1:
        return f"The bit-serial kernels take no groups, and it has {window.groups}."
    if window and max(window.dilations) > 1:
        return f"The bit-serial kernels take no dilation, and it has {list(window.dilations)}."
    if window and len(window.kernel) > 2:
        return f"The bit-serial kernels slide along one or two axes, not {len(window.kernel)}."
    return None


def with_plain_binary_weights(model: ir.Model, asked: Asked) -> ir.Model:
    """The model with constants for the one-bit weights that lie behind a DequantizeLinear."""
    found = {}
    for node in model.graph:
        if node.name not in asked or not is_op(node, *_PACKABLE) or source(node, 1).const_value:
            continue
        weights = constant_result(source(node, 1))
        if weights is not None and weights.ndim > 1 and weights.size:
            by_filter = node.op_type == "Conv" or attribute(node, "transB")
            matrix = weights.reshape(len(weights), -1).T if by_filter else weights
            if fitting.magnitudes(matrix) is not None:
                found[str(node.name)] = weights
    trained = {node.name for node in _trained_quantizers(model, dict.fromkeys(found))}
    if not trained:
        return model
    editor = Editor(model.clone())
    for node in editor.nodes(*_PACKABLE):
        if node.name in trained:
            editor.set_input(node, 1, found[str(node.name)])
    return editor.model


def _trained_quantizers(model: ir.Model, asked: Asked) -> dict[ir.Node, Quantizer]:
    order = {node: place for place, node in enumerate(model.graph)}
    wanted = (node for node in order if node.name in asked and node.op_type in _PACKABLE)
    return {node: found for node in wanted if (found := find_quantizer(source(node), order))}
