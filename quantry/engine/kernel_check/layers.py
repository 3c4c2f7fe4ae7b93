"""A quantized model's layers, each with all the nodes that a runtime may fuse into its kernel."""

from dataclasses import dataclass

import onnx_ir as ir

from quantry.engine.float_lowering.lower import LOWERINGS, qualified
from quantry.engine.graph.inspect import (
    attribute,
    draws_randomly,
    is_op,
    made_by,
    only_reader,
    scalar,
    subgraphs,
)
from quantry.engine.graph.quantized import MOVES_VALUES, parameters, producer

MULTIPLYING = ("Conv", "ConvTranspose", "Gemm", "MatMul", "Einsum")
RECURRENT = ("LSTM", "GRU", "RNN", "DynamicQuantizeLSTM")
_CONVERSIONS = ("QuantizeLinear", "DequantizeLinear")
_OTHER_KERNELS = (
    *("Add", "Mul", "Concat", "Where", "Sigmoid", "LeakyRelu", "Softmax"),
    *("AveragePool", "GlobalAveragePool", "MaxPool"),
)
_FLOAT32_ACCURACY = 1  # of MatMulNBits; higher levels narrow the input


@dataclass(frozen=True)
class FusedLayer:
    """A quantized operator with the nodes around it that a runtime may fuse into one kernel."""

    node: ir.Node
    nodes: frozenset[ir.Node]
    """The node and those around it, without the ones that only compute constants."""
    entries: tuple[ir.Node, ...]
    """The nodes that quantize its inputs."""
    last: ir.Node
    """The node that gives its result, which is a QuantizeLinear if that is quantized."""
    rounds_input: bool
    """Its kernel may round the input to 8 bits, in a way that the graph does not spell out."""


class LayerFinder:
    """Finds the quantized layers of a model, whichever tool wrote it."""

    def __init__(self, model: ir.Model) -> None:
        self._graph = model.graph
        self.constants = {v for graph in model.graphs() for v in graph.initializers.values()}
        # The constants that come from fewer than 32 bits, and those that come from integers.
        self._narrow = {value for value in self.constants if _is_narrow(value.const_value)}
        self._integer = {v for v in self._narrow if _is_narrow_integer(v.const_value)}
        for node in model.graph.all_nodes():
            self._note_constants(node)

    def layers(self) -> list[FusedLayer]:
        """The layers of the main graph, in its order."""
        return [self._layer(node) for node in self._graph if self._is_layer(node)]

    def count(self) -> int:
        """The number of layers, with those in subgraphs."""
        return sum(map(self._is_layer, self._graph.all_nodes()))

    def _note_constants(self, node: ir.Node) -> None:
        inputs = set(filter(None, node.inputs))
        if not inputs <= self.constants or draws_randomly(node) or any(subgraphs(node)):
            return
        self.constants.update(node.outputs)
        tensor = attribute(node, "value") if is_op(node, "Constant") else None
        quantizes = node.op_type == "QuantizeLinear"
        if quantizes or inputs & self._narrow or _is_narrow(tensor):
            self._narrow.update(node.outputs)
        if quantizes or inputs & self._integer or _is_narrow_integer(tensor):
            self._integer.update(node.outputs)

    def _is_layer(self, node: ir.Node) -> bool:
        if self.constants.issuperset(node.outputs) or node.op_type in _CONVERSIONS:
            return False
        if qualified(node) in LOWERINGS:
            return True
        if is_op(node, "Gather"):
            return node.inputs[0] in self._narrow
        if is_op(node, *MULTIPLYING, *RECURRENT) and self._narrow.intersection(node.inputs):
            return True
        return is_op(node, *MULTIPLYING, *_OTHER_KERNELS) and any(map(self._leading, node.inputs))

    def _layer(self, node: ir.Node) -> FusedLayer:
        before = [one for value in node.inputs for one in self._leading(value)]
        stored = [value for one in (node, *before) for value in one.inputs]
        entries = tuple(dict.fromkeys(filter(None, map(self._quantizer, stored))))
        after = self._scaling(node, entries) or self._trailing(node)
        nodes = frozenset([node, *before, *entries, *after])
        return FusedLayer(node, nodes, entries, (after or [node])[-1], self._rounds_input(node))

    def _leading(self, value: ir.Value | None) -> list[ir.Node]:
        """The DequantizeLinear of an activation, and the moves that a runtime carries it across."""
        path = []
        while value not in self.constants and (move := made_by(value, *MOVES_VALUES)):
            if move.outputs[0] is not value:
                break
            path.append(move)
            value = move.inputs[0]
        dequantize = None if value in self.constants else producer(value, "DequantizeLinear")
        return [*path, dequantize] if dequantize else []

    def _quantizer(self, value: ir.Value | None) -> ir.Node | None:
        node = None if value in self.constants else producer(value, "QuantizeLinear")
        if node and self.constants.issuperset(filter(None, node.inputs[1:])):
            return node
        return None if value in self.constants else made_by(value, "DynamicQuantizeLinear")

    def _trailing(self, node: ir.Node) -> list[ir.Node]:
        """The way to the QuantizeLinear of the node's result, if there is one."""
        path: list[ir.Node] = []
        while node.op_type not in RECURRENT and (reader := only_reader(node.outputs[0])):
            path.append(reader)
            if reader.op_type == "QuantizeLinear":
                whole = self._quantizer(reader.outputs[0]) and scalar(reader.inputs[1])
                return path if whole else []
            others = [value for value in reader.inputs if value and value is not node.outputs[0]]
            absorbed = is_op(reader, "Relu", "Clip", "Add") and self.constants.issuperset(others)
            moved = is_op(reader, *MOVES_VALUES) and reader.inputs[0] is node.outputs[0]
            if not absorbed and not moved:
                break
            node = reader
        return []

    def _scaling(self, node: ir.Node, entries: tuple[ir.Node, ...]) -> list[ir.Node]:
        """The Cast and Mul after a matmul in int32, and the Mul that joins the two scales."""
        cast = only_reader(node.outputs[0], "Cast") if node.op_type.endswith("Integer") else None
        if cast is None or (scaled := only_reader(cast.outputs[0], "Mul")) is None:
            return []
        joins = (made_by(value, "Mul") for value in scaled.inputs if value not in self.constants)
        own = [join for join in joins if join and set(join.predecessors()) & set(entries)]
        return [cast, *own, scaled]

    def _rounds_input(self, node: ir.Node) -> bool:
        if node.op_type == "MatMulNBits":
            return bool(attribute(node, "accuracy_level", 0) > _FLOAT32_ACCURACY)
        if is_op(node, "MatMul", "Gemm"):
            # With any other input, ONNX Runtime may make a MatMulNBits of it.
            given = [parameters(one).dtype for one in self._leading(node.inputs[0])[-1:]]
            return node.inputs[1] in self._integer and given != [ir.DataType.UINT8]
        return node.op_type == "DynamicQuantizeMatMul"


def _is_narrow(tensor: ir.TensorProtocol | None) -> bool:
    if tensor is None or tensor.dtype in (ir.DataType.BOOL, ir.DataType.STRING):
        return False
    return tensor.dtype.bitwidth < 32


def _is_narrow_integer(tensor: ir.TensorProtocol | None) -> bool:
    return tensor is not None and tensor.dtype.is_integer() and _is_narrow(tensor)
