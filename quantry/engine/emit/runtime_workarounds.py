"""Working around runtime bugs, by edits that leave what a graph computes as it is."""

from collections.abc import Collection

import numpy as np
import onnx_ir as ir

from quantry.catalog.operators import MOVING
from quantry.catalog.targets import Fault
from quantry.engine.forms.builder import Builder
from quantry.engine.graph.inspect import attribute, constant, is_op, made_by, source
from quantry.engine.graph.layer_finding import operator_of
from quantry.engine.graph.quant_params import params_of
from quantry.engine.graph.runtime_bugs import (
    averages_its_padding,
    averages_one_axis,
    may_average_into_few_values,
    may_overhang,
)
from quantry.engine.plan.plan import Plan

_LOWEST = np.array(np.finfo(np.float32).min)


def shield_float_layers(builder: Builder, calibrated: Collection[str]) -> None:
    """Keep ONNX Runtime from quantizing what the plan leaves in float.

    Given float weights between a DequantizeLinear and a QuantizeLinear, it rounds them itself, with
    one scale and the full range, which is both coarse and unsafe on x86 without VNNI. It also moves
    a QuantizeLinear up past a MaxPool, whose integer kernel is very slow after a float layer. It
    looks only at direct neighbours, so a Sum of one operand, which it never removes, hides both.
    """
    for node in builder.nodes("Conv", "ConvTranspose", "Gemm", "MatMul"):
        came_quantized = made_by(node.inputs[1], "DequantizeLinear")
        if node.name not in calibrated and not came_quantized and _is_dequantized(source(node)):
            builder.set_input(node, 0, builder.add(node, "Sum", [source(node)]))
    for node in builder.nodes("QuantizeLinear"):
        pool = made_by(source(node), "MaxPool")
        if pool and pool.name not in calibrated and not _is_dequantized(source(pool)):
            builder.set_input(node, 0, builder.add(node, "Sum", [source(node)]))


def shield_other_groups(builder: Builder, calibrated: Collection[str]) -> None:
    """Keep ONNX Runtime from making a QDQ group of a float node, which NNAPI would refuse.

    Such a group arises between a DequantizeLinear and a QuantizeLinear, and the runtime also moves
    either past an operator that only moves values. NNAPI has no Sum, but it does have Max.
    """
    for node in builder.nodes():
        if node.name in calibrated or is_op(node, "DequantizeLinear") or not node.inputs:
            continue
        before = node.inputs[0].producer() if node.inputs[0] else None
        if is_op(node, "QuantizeLinear"):
            exposed = before and before.name not in calibrated and _moves(before)
        else:
            followed = any(
                is_op(one, "QuantizeLinear", "Relu", "Clip") for one in node.successors()
            )
            weighted = is_op(node, "Conv", "ConvTranspose", "Gemm", "MatMul")
            exposed = is_op(before, "DequantizeLinear") and (followed or weighted or _moves(node))
        if exposed:
            builder.set_input(node, 0, builder.add(node, "Max", [source(node), _LOWEST]))


def _moves(node: ir.Node) -> bool:
    return node.op_type in MOVING


def shield_pools(builder: Builder, prepared: ir.Model, faults: Collection[Fault]) -> None:
    """Keep the pools that a runtime gets wrong in float, behind a Max that stops its integers."""
    for original in prepared.graph.all_nodes():  # whose shapes are all still known
        always = ("pool-counts-overhang" in faults and may_overhang(original)) or (
            "tiny-pool" in faults and may_average_into_few_values(original)
        )
        with_an_offset = ("pool-pads-with-code-0" in faults and averages_its_padding(original)) or (
            "global-pool-of-one-axis" in faults and averages_one_axis(original)
        )
        if not (always or with_an_offset):
            continue
        node = builder.named[str(original.name)]
        params = params_of(made_by(source(node), "DequantizeLinear"))
        if _is_dequantized(source(node)) and (always or params is None or params.zero_point):
            builder.set_input(node, 0, builder.add(node, "Max", [source(node), _LOWEST]))


def shield_pointwise_convolutions(builder: Builder, plan: Plan) -> None:
    """Keep OpenVINO from making a matmul of a 1x1 Conv with compressed weights after a Transpose.

    It takes any Transpose there for one from channels last, even its own after a recurrent layer.
    """
    for layer, solution in plan.layers.items():
        if not (layer.window and layer.taps == 1 and solution.weights):
            continue
        node = builder.named[layer.name]
        before = made_by(source(node), "Transpose", "RNN", "GRU", "LSTM")
        if before and list(attribute(before, "perm", ())) != [0, 3, 1, 2]:
            builder.set_input(node, 0, builder.add(node, "Max", [source(node), _LOWEST]))


def unshare_square_weights(builder: Builder) -> None:
    """Copy shared square weights: OpenVINO remembers one by its address, transposed or not."""
    for node in filter(_transposes, builder.nodes("Gemm")):
        cast = made_by(source(node, 1), "Cast")
        reader, index = (cast, 0) if cast else (node, 1)
        array = constant(stored := source(reader, index))
        if array is None or array.shape[0] != array.shape[1]:
            continue
        matmuls = (
            matmul
            for one in stored.consumers()
            for matmul in (one.successors() if is_op(one, "Cast") else [one])
        )
        if not all(map(_transposes, matmuls)):
            builder.set_input(reader, index, array)


def _transposes(matmul: ir.Node) -> bool:
    return bool(attribute(matmul, "transB"))


def _is_dequantized(value: ir.Value) -> bool:
    """Directly, or through operators that the runtime moves a DequantizeLinear past."""
    while (node := value.producer()) and (operator := operator_of(node)):
        if operator.range != "input":
            break
        value = source(node)
    return is_op(node, "DequantizeLinear")
