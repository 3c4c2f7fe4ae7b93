"""The integer regions of a finished model, and the conversions at their borders."""

from collections import Counter
from typing import Literal

import onnx_ir as ir

from quantry.catalog.operators import OPERATORS
from quantry.engine.graph.inspect import attribute, operand
from quantry.engine.graph.quantized import label, producer
from quantry.engine.partitions import grouping
from quantry.engine.partitions.extract import Wiring, members
from quantry.schemas.partition import Conversion, Region, Regions

_QUANTIZERS = ("QuantizeLinear", "DynamicQuantizeLinear")
_DEQUANTIZER = "DequantizeLinear"
_WIDE_OUTPUT = ("MatMulInteger", "ConvInteger")
"""Their int32 sums become floats through a Cast."""
_FLOAT_OUTPUT = ("MatMulIntegerToFloat", "QAttention")
_SELF_CONTAINED = ("DynamicQuantizeMatMul", "DynamicQuantizeLSTM")
_QGEMM_OUTPUT_SCALE = 7
_INT8_ACCURACY = 4

_Kind = Literal["quantize", "dequantize", "rescale"]


def integer_regions(*models: ir.Model) -> Regions:
    """Find where a model computes in integers. Subgraphs come after the main graph."""
    found = Regions()
    for graph in (graph for model in models for graph in model.graphs()):
        _Survey(graph).add_to(found)
    return found


class _Survey:
    def __init__(self, graph: ir.Graph) -> None:
        self._wiring = Wiring(graph)
        self._computed: set[ir.Value] = set()
        """The values that constants alone determine."""
        self._quantized: set[ir.Value] = set()
        """Activations that are held as integers."""
        self._layers: set[ir.Node] = set()
        self._absorbed: set[ir.Node] = set()
        for node in graph:
            self._visit(node)

    def add_to(self, found: Regions) -> None:
        nodes = self._wiring.nodes
        joined = [(a, b) for a, b in self._wiring.edges if self._hands_integers(nodes[a], nodes[b])]
        for group in members(grouping.connected([True] * len(nodes), joined)):
            layers = [nodes[index] for index in group if nodes[index] in self._layers]
            region = len(found.regions) if layers else None
            if layers:
                operators = Counter(node.op_type for node in layers)
                found.regions.append(
                    Region(first=label(layers[0]), last=label(layers[-1]), operators=operators)
                )
            found.conversions += [
                Conversion(kind=kind, node=label(nodes[index]), region=region)
                for index in group
                for kind in self._conversions(nodes[index])
            ]

    def _visit(self, node: ir.Node) -> None:
        if not node.outputs:
            return
        if all(map(self._is_constant, node.inputs)) and node.op_type not in ("If", "Loop"):
            self._computed.update(node.outputs)
        elif node.op_type in _QUANTIZERS:
            self._quantized.add(node.outputs[0])
        elif _is_integer_operator(node) or self._moves_integers(node):
            self._layers.add(node)
            if not _gives_floats(node):
                self._quantized.update(_results(node))
        elif self._is_qdq_group(node):
            self._layers.add(node)
            self._absorbed.update(_clamp_after(node))

    def _is_constant(self, value: ir.Value | None) -> bool:
        return value is None or value.is_initializer() or value in self._computed

    def _moves_integers(self, node: ir.Node) -> bool:
        moves = node.op_type in OPERATORS or node.op_type == "Identity"
        return moves and any(value in self._quantized for value in _data(node))

    def _is_qdq_group(self, node: ir.Node) -> bool:
        if (operator := OPERATORS.get(node.op_type)) is None:
            return False
        read = [*_data(node), *(operand(node, index) for index in operator.weights)]
        if not all(producer(value, _DEQUANTIZER) for value in read if value is not None):
            return False
        last = next(iter(_clamp_after(node)), node)
        return operator.float_output or all(map(_is_only_quantized, _results(last)))

    def _is_inside(self, node: ir.Node | None) -> bool:
        return node in self._layers or node in self._absorbed

    def _hands_integers(self, maker: ir.Node, reader: ir.Node) -> bool:
        if any(value in self._quantized for value in reader.inputs if value in maker.outputs):
            return True
        if maker.op_type == _DEQUANTIZER and not self._is_constant(maker.outputs[0]):
            return self._is_inside(reader) or reader.op_type == "QuantizeLinear"
        takes = reader.op_type == "QuantizeLinear" or reader in self._absorbed
        return takes and self._is_inside(maker) and not _gives_floats(maker)

    def _conversions(self, node: ir.Node) -> list[_Kind]:
        if not node.outputs or self._is_constant(node.outputs[0]):
            return []
        if node.op_type in _QUANTIZERS:
            maker = node.inputs[0].producer() if node.inputs[0] else None
            if maker is None or not self._hands_integers(maker, node):
                return ["quantize"]
            return ["rescale"] if maker.op_type == _DEQUANTIZER else []
        if _is_self_contained(node):
            return ["quantize", "dequantize"]
        if node.op_type == "Cast" and node.inputs[0] in self._quantized:
            return ["dequantize"] if ir.DataType(attribute(node, "to")).is_floating_point() else []
        result = node.outputs[0]
        if node.op_type == _DEQUANTIZER or (
            self._is_inside(node) and result not in self._quantized
        ):
            stays = all(self._hands_integers(node, reader) for reader in result.consumers())
            return [] if stays and not result.is_graph_output() else ["dequantize"]
        return []


def _is_integer_operator(node: ir.Node) -> bool:
    named = node.op_type in ("QGemm", *_WIDE_OUTPUT, *_FLOAT_OUTPUT)
    return named or node.op_type.startswith("QLinear") or _is_self_contained(node)


def _is_self_contained(node: ir.Node) -> bool:
    """Whether the node takes and gives floats, and multiplies integers in between."""
    if node.op_type == "MatMulNBits":
        return bool(attribute(node, "accuracy_level") == _INT8_ACCURACY)
    return node.op_type in _SELF_CONTAINED


def _gives_floats(node: ir.Node) -> bool:
    if node.op_type == "QGemm":
        return operand(node, _QGEMM_OUTPUT_SCALE) is None
    return node.op_type in _FLOAT_OUTPUT or _is_self_contained(node)


def _data(node: ir.Node) -> list[ir.Value | None]:
    indices = OPERATORS[node.op_type].data if node.op_type in OPERATORS else (0,)
    return list(node.inputs) if indices is None else [operand(node, index) for index in indices]


def _results(node: ir.Node) -> list[ir.Value]:
    """A node's outputs, without the indices that TopK and MaxPool also give."""
    return list(node.outputs if node.op_type == "Split" else node.outputs[:1])


def _is_only_quantized(value: ir.Value) -> bool:
    readers = {node.op_type for node in value.consumers()}
    return readers == {"QuantizeLinear"} and not value.is_graph_output()


def _clamp_after(node: ir.Node) -> list[ir.Node]:
    """The activation that vanishes into the range of the node's quantized output, if any."""
    readers = list(node.outputs[0].consumers())
    absorbed = len(readers) == 1 and readers[0].op_type in OPERATORS[node.op_type].absorbs
    return readers if absorbed and _is_only_quantized(readers[0].outputs[0]) else []
