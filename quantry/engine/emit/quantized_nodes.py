"""Putting QuantizeLinear and DequantizeLinear around the nodes that compute on integers."""

from collections.abc import Mapping

import onnx_ir as ir

from quantry.engine.forms.builder import Builder
from quantry.engine.graph.inspect import clamp_bounds, constant, is_op, source
from quantry.engine.graph.quant_params import QuantParams
from quantry.engine.plan.plan import QuantizedNode


def wrap_nodes(builder: Builder, quantized_nodes: Mapping[str, QuantizedNode]) -> None:
    """Wrap the nodes in QDQ. A quantized tensor's name moves to its DequantizeLinear's result."""
    wrapper = _Wrapper(builder)
    for node in builder.nodes():
        if (quantized := quantized_nodes.get(str(node.name))) is None:
            continue
        for index, params in quantized.inputs.items():
            builder.set_input(node, index, wrapper.reading(node, source(node, index), params))
        for index, params in quantized.outputs.items():
            if quantized.activation:
                wrapper.write_through(node, builder.named[quantized.activation], params)
            else:
                wrapper.write(node.outputs[index], params)


class _Wrapper:
    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self._quantized: dict[tuple[ir.Value, QuantParams, int], ir.Value] = {}

    def reading(self, reader: ir.Node, value: ir.Value, params: QuantParams) -> ir.Value:
        add = self._builder.add
        if (array := constant(value)) is not None:  # a copy, so that its other readers keep theirs
            integers = self._builder.stored(reader, params.quantize(array), params.dtype)
            return add(reader, "DequantizeLinear", [integers, *params.operands()])
        key = value, params, id(reader.graph)
        if key not in self._quantized:
            integers = add(reader, "QuantizeLinear", [value, *params.operands()], f"{value.name}_Q")
            inputs = [integers, *_producer(integers).inputs[1:]]
            self._quantized[key] = add(reader, "DequantizeLinear", inputs, f"{value.name}_DQ")
        return self._quantized[key]

    def write(self, value: ir.Value, params: QuantParams) -> None:
        builder, node, name = self._builder, _producer(value), str(value.name)
        assert node.graph is not None
        quantize = builder.node("QuantizeLinear", [None, *params.operands()], f"{name}_Q", {})
        inputs = [quantize.outputs[0], *quantize.inputs[1:]]
        dequantize = builder.node("DequantizeLinear", inputs, f"{name}_DQ", {})
        node.graph.insert_after(node, [quantize, dequantize])
        result = dequantize.outputs[0]
        value.replace_all_uses_with(result, replace_graph_outputs=True)
        quantize.replace_input_with(0, value)
        value.name = builder.fresh(f"{name}_unrounded")
        result.name, result.type, result.shape = name, value.type, value.shape
        self._quantized[result, params, id(node.graph)] = result

    def write_through(self, node: ir.Node, activation: ir.Node, params: QuantParams) -> None:
        """The activation vanishes if the ends of the quantized range do its work."""
        if _is_implied(activation, params):
            self._builder.succeed(activation.outputs[0], node.outputs[0])
            self.write(node.outputs[0], params)
        else:
            self.write(node.outputs[0], params)
            self.write(activation.outputs[0], params)


def _producer(value: ir.Value) -> ir.Node:
    node = value.producer()
    assert node is not None
    return node


def _is_implied(activation: ir.Node, params: QuantParams) -> bool:
    low, high = params.range
    if is_op(activation, "Relu"):
        return low >= 0
    bounds, slack = clamp_bounds(activation), params.scale / 2
    return bounds is not None and bounds[0] - slack <= low and high <= bounds[1] + slack
