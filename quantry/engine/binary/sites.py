"""Which layers were trained for one or two bits, or are asked for them."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from quantry.catalog.forms import Form
from quantry.engine.binary import solve
from quantry.engine.binary.elementwise import constant_result
from quantry.engine.binary.quantizers import Quantizer, find_quantizer
from quantry.engine.graph.editor import Editor
from quantry.engine.graph.inspect import attribute, source
from quantry.engine.graph.layers import Layer, find_layers
from quantry.engine.plan.choices import Choice, Choices
from quantry.engine.tensors.arrays import Array

FORMS: Mapping[int, Form] = {1: "a1w1", 2: "a2w1"}
AT_AN_EDGE = (
    "First and last layers stay wider, as they lose most in so few bits. A rule can pack them."
)
_PRODUCTS = ("Conv", "Gemm", "MatMul")


@dataclass(frozen=True, eq=False)
class Site:
    """A layer that was trained for low bits, or is asked for them."""

    layer: Layer
    node: ir.Node
    bits: int | None
    """None where only a lossless form will do."""
    quantizer: Quantizer | None
    """Its own, if that has no more bits than were asked for."""
    magnitudes: Array | None
    is_spared: bool

    @property
    def is_trained(self) -> bool:
        return self.quantizer is not None and self.magnitudes is not None

    @property
    def bias(self) -> Array:
        weight = self.layer.weights[0]
        return np.zeros(weight.shape[1], np.float32) if weight.bias is None else weight.bias


def _asked_bits(choice: Choice) -> int | None:
    forms = () if choice.scheme == "auto" and not choice.form else choice.forms
    return next((bits for bits, form in FORMS.items() if form in forms), None)


def find_sites(model: ir.Model, choices: Choices, reasons: dict[str, str]) -> list[Site]:
    order = {node: place for place, node in enumerate(model.graph)}
    quantizers = {}
    for node in model.graph:
        choice = choices[str(node.name)]
        is_open = _asked_bits(choice) or (choice.scheme == "auto" and not choice.form)
        if is_open and node.op_type in _PRODUCTS and (found := find_quantizer(source(node), order)):
            quantizers[node] = found
    if not quantizers and not any(map(_asked_bits, choices.values())):
        return []
    _expose_weights(model, quantizers)
    nodes = {node.name: node for node in model.graph.all_nodes()}
    layers = {nodes[layer.name]: layer for layer in find_layers(model, lambda name: name)}
    inner = _reached(model.graph, layers, ir.Node.predecessors)
    inner &= _reached(reversed(model.graph), layers, ir.Node.successors)
    sites = []
    for node, layer in layers.items():
        choice, quantizer = choices[layer.name], quantizers.get(node)
        bits = _asked_bits(choice)
        if not bits and not quantizer:
            continue
        magnitudes = solve.magnitudes(layer.weights[0].matrix())
        if not bits and magnitudes is None:
            continue
        is_trained = quantizer is not None and magnitudes is not None
        is_spared = not (node in inner or choice.ruled or is_trained)
        if bits and quantizer and quantizer.levels.bits > bits:
            quantizer = None
        if obstacle := _obstacle(layer, node in order):
            reasons[layer.name] = obstacle
        elif is_spared and magnitudes is None:
            reasons[layer.name] = AT_AN_EDGE
        else:
            sites.append(Site(layer, node, bits, quantizer, magnitudes, is_spared))
    return sites


def layers_before(model: ir.Model, packed: Collection[ir.Node], choices: Choices) -> list[str]:
    """The other layers that a packed one depends on, unless a rule says what they are to be."""
    before = _reached(reversed(model.graph), packed, ir.Node.successors).difference(packed)
    names = {node.name for node in before if not choices[str(node.name)].ruled}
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
    if layer.op not in _PRODUCTS:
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


def _expose_weights(model: ir.Model, nodes: Iterable[ir.Node]) -> None:
    """Makes constants of those one-bit weights that were exported behind a DequantizeLinear."""
    editor = Editor(model)
    for node in nodes:
        weights = None if source(node, 1).const_value else constant_result(source(node, 1))
        if weights is not None and weights.ndim > 1 and weights.size:
            by_filter = node.op_type == "Conv" or attribute(node, "transB")
            matrix = weights.reshape(len(weights), -1).T if by_filter else weights
            if solve.magnitudes(matrix) is not None:
                editor.set_input(node, 1, weights)
