"""Finding the nodes whose weights can be quantized, and saying why another has none."""

import math
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace

import numpy as np
import onnx_ir as ir

from quantry.catalog.forms import DYNAMIC_FORMS, STATIC_FORMS, Form
from quantry.catalog.operators import OPERATORS, Operator
from quantry.engine.compute.halves import peak
from quantry.engine.graph.inspect import (
    attribute,
    constant,
    only_reader,
    operand,
    source,
    stored_constant,
)
from quantry.engine.graph.layers import Layer, Weight, Window, slabs
from quantry.engine.graph.lazy_weights import LAZY_BYTES
from quantry.engine.tensors.arrays import FILLER, Array

# A table or a lone vector this small is a setting, such as an anchor size, and not a weight. The
# nodes that would restore it take about as many bytes as it saves.
_FEWEST_STORED_VALUES = 256
# Beyond these lie masks, and weights whose scales or squares float32 cannot hold.
_SMALLEST_PEAK, _LARGEST_PEAK = 1e-15, 1e15
# With fewer, the float32 scales would take more than a quarter of the integers' bytes.
_FEWEST_VALUES_A_SCALE = 16
_NO_WEIGHTS = "It has no constant weights."


def operator_of(node: ir.Node) -> Operator | None:
    """The node's row in the operator table, if it has one."""
    return OPERATORS.get(node.op_type) if node.domain == "" else None


def is_float(value: ir.Value | None) -> bool:
    """Whether the value is a float32 tensor."""
    return value is not None and value.dtype == ir.DataType.FLOAT


def find_layers(
    model: ir.Model, settings: Callable[[str], Hashable] = lambda _: None
) -> list[Layer]:
    """Find the layers, in the graph's order. Nodes share one only if their `settings` are equal."""
    layers: dict[Hashable, Layer] = {}
    for node in model.graph.all_nodes():
        if isinstance(layer := _layer(node), str):
            continue
        key: Hashable = node.name
        if layer.is_matmul:
            key = id(node.graph), layer.input, layer.op, settings(layer.name)
        if earlier := layers.get(key):
            layer = replace(earlier, weights=earlier.weights + layer.weights)
        layers[key] = layer
    return list(_with_ties(list(layers.values()), settings))


def why_no_layer(node: ir.Node) -> str:
    """The reason why `find_layers` passes over a node."""
    found = _layer(node)
    assert isinstance(found, str)
    return found


def _layer(node: ir.Node) -> Layer | str:
    """The node as a layer, or the reason why it is none."""
    operator = operator_of(node)
    if operator is None:
        return _NO_WEIGHTS
    found = [_weight(node, operator, index) for index in operator.weights]
    weights = [one for one in found if isinstance(one, Weight)]
    if not weights:
        return next((one for one in found if isinstance(one, str)), _NO_WEIGHTS)
    forms, first = operator.forms, weights[0]
    if operator.channel_axis is None:
        if node.op_type == "LSTM" and (len(weights) < 2 or attribute(node, "layout")):
            forms = _without(forms, *DYNAMIC_FORMS)
        layer = Layer(node.op_type, tuple(weights), forms)
        return layer if layer.size >= _FEWEST_STORED_VALUES else _too_small(layer.size)

    plain_bias = operator.bias is None or not operand(node, operator.bias) or first.bias is not None
    if node.op_type == "Conv" and plain_bias:
        return Layer("Conv", (first,), forms, source(node).name, _window(node, first))
    is_matmul = first.index == 1 and first.stored.ndim == 2 and not attribute(node, "transA")
    unscaled = attribute(node, "alpha", 1) == 1 and attribute(node, "beta", 1) == 1
    if operator.channel_axis == -1 and is_matmul and unscaled and plain_bias:
        return Layer(node.op_type, (first,), forms, source(node).name)
    if node.op_type == "ConvTranspose":
        return Layer(node.op_type, (first,), forms)
    if first.stored.size < _FEWEST_STORED_VALUES:
        return _too_small(first.stored.size)
    return Layer(node.op_type, (first,), _without(forms, *DYNAMIC_FORMS, *STATIC_FORMS))


def _too_small(size: int) -> str:
    return f"The weight has {size} values; the minimum is {_FEWEST_STORED_VALUES}."


def _without(forms: tuple[Form, ...], *unwanted: Form) -> tuple[Form, ...]:
    return tuple(form for form in forms if form not in unwanted)


def _weight(node: ir.Node, operator: Operator, index: int) -> Weight | str | None:
    """The operand as a weight, or why a constant there is none. None if it is no constant."""
    value = operand(node, index)
    array = stored_constant(value)
    if value is None or array is None or array.size == 0 or array.ndim == 0:
        return None
    if not is_float(value):
        return f"The weight is {array.dtype.name}, and only float32 is quantized."
    largest = _peak(value, array)
    if largest != 0 and not _SMALLEST_PEAK < largest < _LARGEST_PEAK:
        return (
            f"The weight's largest magnitude is {largest:.3g}, outside the {_SMALLEST_PEAK:g} to "
            f"{_LARGEST_PEAK:g} that can be quantized."
        )
    order, row_axes = _layout(node, index, array.shape)
    result = next(output for output in node.outputs if output.name)
    weight = Weight(str(node.name), index, array, order, row_axes, str(result.name))
    columns = (weight.shape[1],)
    if operator.bias is not None:
        bias = constant(operand(node, operator.bias))
        if node.op_type == "ConvTranspose":  # its groups share the columns
            columns = (columns[0] * attribute(node, "group", 1),)
        return replace(weight, bias=bias) if bias is not None and bias.shape == columns else weight
    is_matmul = node.op_type == "MatMul" and index == 1 and array.ndim == 2
    if is_matmul and (add := only_reader(result, "Add")):
        bias = constant(add.inputs[1 - add.inputs.index(result)])
        if bias is not None and bias.shape == columns and np.abs(bias).max() < FILLER:
            total = str(add.outputs[0].name)
            return replace(
                weight, bias=bias, bias_node=add.name, output=total, before_bias=result.name
            )
    return weight


def _peak(value: ir.Value, array: Array) -> float:
    if (tensor := value.const_value) is None or array.nbytes < LAZY_BYTES:
        return peak(array)
    if (known := tensor.meta.get("peak")) is None:  # layers are found again and again
        known = tensor.meta["peak"] = peak(array)
    return float(known)


def _layout(node: ir.Node, index: int, shape: tuple[int, ...]) -> tuple[tuple[int, ...], int]:
    """The order of the axes that makes a weight a matrix, and how many of them are its rows."""
    rank = len(shape)
    axes = range(rank)
    if rank == 1:
        return (0,), 1
    if node.op_type == "Conv":
        return (*axes[2:], 1, 0), rank - 1
    if node.op_type in ("LSTM", "GRU", "RNN"):
        return (2, 0, 1), 1
    channel = rank - 1
    if node.op_type == "ConvTranspose":
        channel = 1
    elif node.op_type == "Gather":
        channel = attribute(node, "axis", 0) % rank
    elif node.op_type == "Identity":  # no operator says which axis has the channels
        fitting = [a for a in axes if 1 < shape[a] <= math.prod(shape) / _FEWEST_VALUES_A_SCALE]
        if not fitting:
            return tuple(axes), rank
        channel = fitting[-1]
    elif attribute(node, "transB") or (node.op_type == "MatMul" and index == 0):
        channel = rank - 2
    return (*(axis for axis in axes if axis != channel), channel), rank - 1


def _window(node: ir.Node, weight: Weight) -> Window:
    kernel = weight.stored.shape[2:]
    ones = (1,) * len(kernel)
    dilations = tuple(attribute(node, "dilations", ones))
    pads = tuple(attribute(node, "pads", (0, 0) * len(kernel)))
    if attribute(node, "auto_pad", "").startswith("SAME"):
        # The exact split depends on the input's size, and statistics do not need it.
        pads = 2 * tuple(
            (size - 1) * gap // 2 + 1 - size % 2
            for size, gap in zip(kernel, dilations, strict=True)
        )
    strides = tuple(attribute(node, "strides", ones))
    return Window(kernel, strides, dilations, pads, attribute(node, "group", 1))


def _with_ties(layers: list[Layer], settings: Callable[[str], Hashable]) -> Iterator[Layer]:
    """A table that is also a matmul's weight joins that matmul's layer."""
    tables = [one for one in layers if one.is_table]
    tied: dict[Layer, Layer] = {}
    for table in tables:
        for head in layers:
            is_lone_matmul = head.is_matmul and len(head.weights) == 1
            alike = head not in tied and settings(head.name) == settings(table.name)
            if is_lone_matmul and alike and _equal(head.weights[0], table.weights[0]):
                tied[head] = table
                break
    for layer in layers:
        if layer in tied:
            yield replace(layer, table=tied[layer].weights[0])
        elif layer not in tied.values():
            yield layer


def _equal(first: Weight, second: Weight) -> bool:
    if first.shape != second.shape:
        return False
    parts = (slice(1), *slabs(*first.shape))
    return all(np.array_equal(first.matrix(part), second.matrix(part)) for part in parts)
