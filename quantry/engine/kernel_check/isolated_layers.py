"""A model's layers side by side, each with inputs of its own, for a device to run in one go.

Making a tensor of the whole model an output would change what a runtime fuses. An isolated layer
keeps the pattern that the runtime matches: Quantize and Dequantize on both sides, and a second
reader wherever the whole model has one. Its inputs are exactly representable, so they round without
a tie.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import onnx_ir as ir

from quantry.engine.graph.editor import Editor
from quantry.engine.graph.inspect import is_op, source
from quantry.engine.kernel_check.layers import RECURRENT, FusedLayer
from quantry.engine.tensors.arrays import Array, Feed

Tensors = Mapping[str, Array]
"""The tensors of the float equivalent on one sample, by name."""


class IsolatedLayers:
    """A graph that holds a copy of each layer, cut off from the others.

    It adds to `model` the nodes that give its float equivalent the tensors `needed` and `results`.
    """

    def __init__(
        self, model: ir.Model, layers: Sequence[FusedLayer], constants: set[ir.Value]
    ) -> None:
        self._editor, self._constants = Editor(model), constants
        self._order = {node: index for index, node in enumerate(model.graph)}
        self._graph = ir.Graph(
            [], [], nodes=[], opset_imports=model.opset_imports, name="isolated_layers"
        )
        self._copies: dict[ir.Value, ir.Value] = {}
        self._sources: dict[ir.Value, tuple[ir.Value, ir.Node | None]] = {}
        self._dequantizers: dict[ir.Node, ir.Node] = {}
        ends = [one for layer in layers for one in (*layer.entries, layer.last) if _quantizes(one)]
        self._shared = {node for node in ends if _readers(node) > 1}
        for node in dict.fromkeys(ends):
            self._dequantizers[node] = self._dequantizer(node)
        self.results: list[str] = []
        """The name of each layer's result in the float equivalent."""
        self.outputs = [self._add(layer) for layer in layers]
        """The name of each layer's result in the graph of isolated layers."""

    @property
    def needed(self) -> list[str]:
        """The names of the float equivalent's tensors that the layers' inputs are made from."""
        return [name for fed in self._sources.values() for name in self._made_from(*fed)]

    def model(self, feeds: Sequence[Feed]) -> ir.Model:
        """The isolated layers as a model whose inputs take these feeds."""
        for value in self._sources:
            arrays = [feed[str(value.name)] for feed in feeds]
            sizes = [set(axis) for axis in zip(*(array.shape for array in arrays), strict=True)]
            value.type = ir.TensorType(ir.DataType.from_numpy(arrays[0].dtype))
            value.shape = ir.Shape([size.pop() if len(size) == 1 else None for size in sizes])
        return ir.Model(self._graph, ir_version=max(self._editor.model.ir_version, 4))

    def feed(self, tensors: Tensors) -> Feed:
        """The layers' inputs, from the float equivalent's tensors on one sample."""
        return {
            str(value.name): _representable(*(tensors[name] for name in self._made_from(*fed)))
            for value, fed in self._sources.items()
        }

    def _made_from(self, value: ir.Value, quantizer: ir.Node | None) -> list[str]:
        if quantizer is None:
            return [str(value.name)]
        rounded = str(self._dequantizers[quantizer].outputs[0].name)
        return (
            [rounded, str(value.name)] if is_op(quantizer, "DynamicQuantizeLinear") else [rounded]
        )

    def _dequantizer(self, quantizer: ir.Node) -> ir.Node:
        dynamic = is_op(quantizer, "DynamicQuantizeLinear")
        inputs = [quantizer.outputs[0], *(quantizer.outputs if dynamic else quantizer.inputs)[1:]]
        layout = {k: v for k, v in quantizer.attributes.items() if k in ("axis", "block_size")}
        name = f"{quantizer.outputs[0].name}_rounded"
        node = self._editor.node("DequantizeLinear", inputs, name, layout)
        node.domain = quantizer.domain
        self._editor.model.graph.insert_after(quantizer, node)
        return node

    def _add(self, layer: FusedLayer) -> str:
        if layer.node.op_type in RECURRENT and not layer.node.outputs[0].name:
            layer.node.outputs[0].name = self._editor.fresh("sequence")
        own: dict[ir.Value, ir.Value] = {}
        for node in sorted(layer.nodes, key=self._order.__getitem__):
            self._copy(node, own, node in layer.entries)
            if node in self._shared and (node in layer.entries or node is layer.last):
                self._graph.outputs.append(self._copy(self._dequantizers[node], own))
        last = self._dequantizers.get(layer.last, layer.last)
        result = own[last.outputs[0]] if last is layer.last else self._copy(last, own)
        self._graph.outputs.append(result)
        self.results.append(str(last.outputs[0].name))
        return str(result.name)

    def _copy(self, node: ir.Node, own: dict[ir.Value, ir.Value], entry: bool = False) -> ir.Value:
        inputs = [value and self._operand(value, own) for value in node.inputs[int(entry) :]]
        if entry:
            inputs.insert(0, self._input(source(node), node))
        outputs = [ir.Value(name=value.name and self._name()) for value in node.outputs]
        attributes = list(node.attributes.values())
        self._graph.append(ir.Node(node.domain, node.op_type, inputs, attributes, outputs=outputs))
        own.update(zip(node.outputs, outputs, strict=True))
        return outputs[0]

    def _operand(self, value: ir.Value, own: dict[ir.Value, ir.Value]) -> ir.Value:
        if value not in self._constants:
            if value not in own:
                own[value] = self._input(value)
            return own[value]
        if value not in self._copies:
            if node := value.producer():
                self._copy(node, self._copies)
            else:
                self._copies[value] = ir.Value(
                    name=value.name,
                    type=value.type,
                    shape=value.shape,
                    const_value=value.const_value,
                )
                self._graph.initializers.add(self._copies[value])
        return self._copies[value]

    def _input(self, value: ir.Value, quantizer: ir.Node | None = None) -> ir.Value:
        fed = ir.Value(name=self._name())
        self._graph.inputs.append(fed)
        self._sources[fed] = value, quantizer
        return fed

    def _name(self) -> str:
        return self._editor.fresh(f"isolated_{len(self._graph)}_{len(self._sources)}")


def _quantizes(node: ir.Node) -> bool:
    return node.op_type in ("QuantizeLinear", "DynamicQuantizeLinear")


def _readers(quantizer: ir.Node) -> int:
    quantized = quantizer.outputs[0]
    return quantized.is_graph_output() + sum(
        len(reader.outputs[0].uses()) + reader.outputs[0].is_graph_output()
        if reader.op_type == "DequantizeLinear"
        else 1
        for reader in quantized.consumers()
    )


def _representable(rounded: Array, raw: Array | None = None) -> Array:
    """Values that quantize without a tie.

    Where the range is found at run time, the extremes stay as they were, and so do the parameters.
    """
    if raw is None or not raw.size:
        return rounded
    low, high = raw.min(), raw.max()
    return np.where((raw == low) | (raw == high), raw, np.clip(rounded, low, high))
