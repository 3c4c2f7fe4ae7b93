"""A finished model against its target's rules, read from the graph and not from any plan."""

from collections.abc import Iterator

import numpy as np
import onnx_ir as ir
from onnx_ir.passes.common import ShapeInferencePass

from quantry.catalog.forms import FLOAT32, forms_where
from quantry.catalog.targets import Target
from quantry.engine.graph.inspect import all_nodes, is_constant, operand
from quantry.engine.graph.quantized import (
    WEIGHTED,
    NodeQuantization,
    dequantized_by,
    label,
    parameters,
    producer,
    quantized_by,
)
from quantry.engine.target_checks.forms import HALF_ARITHMETIC, form_rules
from quantry.engine.target_checks.groups import unquantizable
from quantry.engine.target_checks.saturation import saturating_layers
from quantry.engine.tensors.arrays import Array

_QDQ = ("QuantizeLinear", "DequantizeLinear")
_FOLDED_INTO_RANGE = ("Relu", "Clip")
_READS_NO_VALUES = ("Shape", "Size")
_NAMES_SHOWN = 3  # enough to find the place, and few enough for one line
_UNQUANTIZED = forms_where(lambda row: row.weights == FLOAT32)
_WEIGHT_ONLY = forms_where(lambda row: row.family in ("folded", "blocks") and row.weights.bits == 8)


def violations(model: ir.Model, target: Target) -> list[str]:
    """A sentence for each of the target's rules that the model breaks, naming where."""
    if not target.forms.issuperset((*_UNQUANTIZED, *HALF_ARITHMETIC)):  # those rules need types
        model = ShapeInferencePass(check_type=False, strict_mode=False)(model.clone()).model
    broken: dict[str, list[str]] = {}
    for what, where in _broken_rules(model, target):
        broken.setdefault(what, []).append(where)
    return [
        f"{what[0].upper()}{what[1:]}: {_some(list(dict.fromkeys(places)))}."
        for what, places in broken.items()
    ]


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(map(repr, names[:_NAMES_SHOWN])) + more


def _broken_rules(model: ir.Model, target: Target) -> Iterator[tuple[str, str]]:
    for node in all_nodes(model):
        for rules in (_operators, _groups, form_rules, _parameters, _weights, _tied_ranges):
            yield from ((what, label(node)) for what in rules(node, target))
    if target.pair_safe:
        for name in saturating_layers(model):
            yield "weights that saturate on x86 CPUs without VNNI", name
    if target.static_shapes:
        for value in model.graph.inputs:
            if not value.is_initializer() and (value.shape is None or not value.shape.is_static()):
                yield "an input whose shape is not fixed", value.name or ""
    if target.placement == "inputs":
        for value in model.graph.outputs:
            if producer(value, "DequantizeLinear"):
                yield "a quantized model output", value.name or ""
    if target.placement == "everywhere":
        for node in _in_float(model):
            yield "an operator left in float, where all must be quantized", label(node)


def _operators(node: ir.Node, target: Target) -> Iterator[str]:
    if node.op_type in target.forbidden_operators:
        yield f"{node.op_type}, which the target lacks"
    if node.domain == "com.microsoft" and not target.contrib:
        yield f"{node.op_type}, which only ONNX Runtime's own providers have"


def _groups(node: ir.Node, target: Target) -> Iterator[str]:
    operands = [one for one in node.inputs if _is_float(one) and not is_constant(one)]
    if operands and (what := unquantizable(node, target)):
        given = all(producer(one, "DequantizeLinear") for one in operands)
        if given and any(quantized_by(node.outputs[0])):
            yield f"QDQ around {what}, which the target takes only in float"


def _parameters(node: ir.Node, target: Target) -> Iterator[str]:
    if node.op_type not in _QDQ:
        return
    found = parameters(node)
    if found.scale is None or found.zero_point is None:
        return
    if not found.block_size or target.symmetric_only:
        scale = found.scale.astype(np.float64)
        if not (np.isfinite(scale) & (scale > 0)).all():
            yield "a scale that is not positive"
    if target.symmetric_only:
        if _offsets(found).any():
            yield "a zero point that is not 0"
        if found.dtype == ir.DataType.UINT8:
            yield "uint8, where the target takes int8"
    if node.op_type == "QuantizeLinear" and not is_constant(node.inputs[0]):
        if not found.per_tensor:
            yield "an activation with more than one scale"
        if target.unsigned_only and found.dtype in (ir.DataType.INT8, ir.DataType.INT16):
            yield "signed activations, where the target takes unsigned ones"


def _offsets(found: NodeQuantization) -> Array:
    return np.zeros(0) if found.zero_point is None else found.zero_point.astype(np.float64).ravel()


def _weights(node: ir.Node, target: Target) -> Iterator[str]:
    weights = dequantized_by(operand(node, 1)) if node.op_type in WEIGHTED else None
    if weights is None or weights.stored is None or weights.block_size:
        return
    source = dequantized_by(node.inputs[0])
    if source is None:
        if target.forms.isdisjoint(_WEIGHT_ONLY) and not is_constant(node.inputs[0]):
            yield "quantized weights on an input that is not quantized"
        return
    if not weights.per_tensor:
        yield from _per_channel(node, weights, weights.stored.ndim, target)
    if (bias := operand(node, 2)) is not None:
        yield from _bias(dequantized_by(bias), source, weights, target)


def _per_channel(
    node: ir.Node, weights: NodeQuantization, rank: int, target: Target
) -> Iterator[str]:
    if node.op_type not in target.per_channel:
        yield f"a scale for each channel, which the target's {node.op_type} does not take"
    transposed = node.op_type == "Conv" or node.attributes.get_int("transB")
    outputs_axis = 0 if transposed else rank - 1 if node.op_type == "MatMul" else 1
    if weights.axis % rank != outputs_axis:
        yield "weight scales along another axis than the output channels'"
    elif target.placement == "inputs" and "axis" not in weights.node.attributes:
        yield "weight scales whose `axis` is not written"
    offsets = _offsets(weights)
    if target.contrib:
        if len(np.unique(offsets)) > 1 and node.op_type == "Conv":
            yield "weight zero points that differ between channels"
    elif offsets.any() or (weights.dtype and not weights.dtype.is_signed()):
        yield "weights with a scale for each channel that are not signed and symmetric"


def _bias(
    bias: NodeQuantization | None,
    source: NodeQuantization,
    weights: NodeQuantization,
    target: Target,
) -> Iterator[str]:
    if not target.integer_bias:
        if bias:
            yield "a quantized bias, where the target takes a float one"
    elif bias is None or bias.dtype != ir.DataType.INT32:
        yield "a bias that is not int32"
    elif bias.scale is not None and weights.scale is not None and source.scale is not None:
        given, product = bias.scale.ravel(), source.scale.ravel()[0] * weights.scale.ravel()
        # Repeated to one length: a grouped ConvTranspose has the weight scales of one group.
        size = max(given.size, product.size)
        right = np.allclose(np.resize(given, size), np.resize(product, size), rtol=1e-3, atol=0)
        if not right or _offsets(bias).any():
            yield "a bias whose scale is not the input's times the weights'"


def _tied_ranges(node: ir.Node, target: Target) -> Iterator[str]:
    if node.op_type == "Concat" and target.concat_shares_parameters:
        inputs = [found for value in node.inputs if (found := dequantized_by(value))]
        if len(inputs) == len(node.inputs) and not all(one.same_as(inputs[0]) for one in inputs):
            yield "a Concat whose inputs do not share their scale and zero point"
    for (op_type, bits), (scale, zero_point) in target.fixed_outputs.items():
        if node.op_type != op_type or not dequantized_by(node.inputs[0]):
            continue
        for found in quantized_by(node.outputs[0]):
            if found.dtype is None or found.dtype.bitwidth != bits or found.scale is None:
                continue
            # The table's zero points are for unsigned types.
            offset = zero_point + found.dtype.min
            if not np.allclose(found.scale, scale, 1e-6, 0) or (_offsets(found) != offset).any():
                yield f"a {op_type} output without scale 1/{1 / scale:g} and zero point {offset}"


def _in_float(model: ir.Model) -> Iterator[ir.Node]:
    """The nodes that take or give the data as floats, leaving out shapes and constants."""
    data = {value for value in model.graph.inputs if not value.is_initializer()}
    for node in all_nodes(model):
        if node.op_type in _READS_NO_VALUES or not data.intersection(node.inputs):
            continue
        data.update(node.outputs)
        if node.op_type in _QDQ:
            continue
        operands: list[ir.Value | None] = [value for value in node.inputs if value in data]
        if node.op_type in WEIGHTED:
            operands.append(node.inputs[1])
        absorbed = node.op_type in _FOLDED_INTO_RANGE and not any(
            value is not None and value.is_graph_input() for value in operands
        )
        takes = not absorbed and any(
            _is_float(value) and not producer(value, "DequantizeLinear") for value in operands
        )
        if takes or any(_is_float(value) and not _ends_quantized(value) for value in node.outputs):
            yield node


def _is_float(value: ir.Value | None) -> bool:
    return value is not None and value.dtype is not None and value.dtype.is_floating_point()


def _ends_quantized(value: ir.Value) -> bool:
    return not value.is_graph_output() and all(
        reader.op_type in ("QuantizeLinear", *_READS_NO_VALUES)
        or (reader.op_type in _FOLDED_INTO_RANGE and _ends_quantized(reader.outputs[0]))
        for reader in value.consumers()
    )
