"""Calibrated forms: QuantizeLinear and DequantizeLinear around float operators."""

from collections.abc import Mapping

import numpy as np
import onnx_ir as ir

from quantry.catalog.targets import Target
from quantry.engine.emit.builder import Builder
from quantry.engine.emit.folded import set_bias
from quantry.engine.graph.inspect import clamp_bounds, constant, is_op, source
from quantry.engine.graph.layers import Weight
from quantry.engine.graph.quant_params import QuantParams
from quantry.engine.plan.plan import Codes, Site
from quantry.engine.tensors.arrays import Array


def dequantize_weight(
    builder: Builder,
    weight: Weight,
    codes: Codes,
    bias: Array | None,
    grid: QuantParams,
    target: Target,
) -> None:
    """`grid` is that of the node's input."""
    node = builder.named[weight.node]
    values, scales = weight.from_matrix(codes.values), codes.scales[0]
    zeros = np.zeros(scales.shape, np.int8)
    if node.op_type not in target.per_channel:
        # Runtimes that have one scale a tensor want the same type as the activations.
        values, scales = (values.astype(np.int16) + 128).astype(np.uint8), np.array(scales[0])
        zeros = np.array(128, np.uint8)
    stored = builder.stored(node, values, "int8")
    builder.weights[weight.node] = str(stored.name)
    axis = {"axis": weight.order[-1]} if scales.ndim else {}
    floats = builder.add(node, "DequantizeLinear", [stored, scales, zeros], **axis)
    builder.set_input(node, weight.index, floats)

    if bias is None or weight.bias_node or not target.integer_bias:
        set_bias(builder, weight, bias)
        return
    scales = np.resize(scales, bias.shape) if scales.ndim else scales
    steps = np.asarray(scales * np.float32(grid.scale))
    limits = np.iinfo(np.int32)
    integers = np.clip(np.rint(bias / steps.astype(np.float64)), limits.min, limits.max)
    axis = {"axis": 0} if scales.ndim else {}
    floats = builder.add(node, "DequantizeLinear", [integers.astype(np.int32), steps], **axis)
    builder.set_input(node, 2, floats)


def wrap_sites(builder: Builder, sites: Mapping[str, Site]) -> None:
    """A quantized tensor keeps its name, which moves to the DequantizeLinear's result."""
    wrapper = _Wrapper(builder)
    for node in builder.nodes():
        if (site := sites.get(str(node.name))) is None:
            continue
        for index, grid in site.inputs.items():
            builder.set_input(node, index, wrapper.reading(node, source(node, index), grid))
        for index, grid in site.outputs.items():
            if site.activation:
                wrapper.write_through(node, builder.named[site.activation], grid)
            else:
                wrapper.write(node.outputs[index], grid)


class _Wrapper:
    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self._on_grid: dict[tuple[ir.Value, QuantParams, int], ir.Value] = {}

    def reading(self, reader: ir.Node, value: ir.Value, grid: QuantParams) -> ir.Value:
        add = self._builder.add
        if (array := constant(value)) is not None:  # a copy, so that its other readers keep theirs
            codes = self._builder.stored(reader, grid.quantize(array), grid.dtype)
            return add(reader, "DequantizeLinear", [codes, *grid.operands()])
        key = value, grid, id(reader.graph)
        if key not in self._on_grid:
            codes = add(reader, "QuantizeLinear", [value, *grid.operands()], f"{value.name}_Q")
            inputs = [codes, *_producer(codes).inputs[1:]]
            self._on_grid[key] = add(reader, "DequantizeLinear", inputs, f"{value.name}_DQ")
        return self._on_grid[key]

    def write(self, value: ir.Value, grid: QuantParams) -> None:
        builder, node, name = self._builder, _producer(value), str(value.name)
        assert node.graph is not None
        quantize = builder.node("QuantizeLinear", [None, *grid.operands()], f"{name}_Q", {})
        inputs = [quantize.outputs[0], *quantize.inputs[1:]]
        dequantize = builder.node("DequantizeLinear", inputs, f"{name}_DQ", {})
        node.graph.insert_after(node, [quantize, dequantize])
        result = dequantize.outputs[0]
        value.replace_all_uses_with(result, replace_graph_outputs=True)
        quantize.replace_input_with(0, value)
        value.name = builder.fresh(f"{name}_unrounded")
        result.name, result.type, result.shape = name, value.type, value.shape
        self._on_grid[result, grid, id(node.graph)] = result

    def write_through(self, node: ir.Node, activation: ir.Node, grid: QuantParams) -> None:
        """The activation vanishes if the grid's ends do its work."""
        if _is_implied(activation, grid):
            self._builder.succeed(activation.outputs[0], node.outputs[0])
            self.write(node.outputs[0], grid)
        else:
            self.write(node.outputs[0], grid)
            self.write(activation.outputs[0], grid)


def _producer(value: ir.Value) -> ir.Node:
    node = value.producer()
    assert node is not None
    return node


def _is_implied(activation: ir.Node, grid: QuantParams) -> bool:
    low, high = grid.range
    if is_op(activation, "Relu"):
        return low >= 0
    bounds, slack = clamp_bounds(activation), grid.scale / 2
    return bounds is not None and bounds[0] - slack <= low and high <= bounds[1] + slack
