"""Keeping ONNX Runtime from quantizing what the plan leaves in float.

Given float weights between a DequantizeLinear and a QuantizeLinear, it rounds them itself, with one
scale and the full range, which is both coarse and unsafe on x86 without VNNI. It also moves a
QuantizeLinear up past a MaxPool, whose integer kernel is very slow after a float layer. It looks
only at direct neighbours, so a Sum of one operand, which it never removes, hides both patterns.
"""

from collections.abc import Collection

import onnx_ir as ir

from quantry.engine.emit.builder import Builder
from quantry.engine.graph.inspect import is_op, made_by, source
from quantry.engine.graph.layers import operator_of


def fence_float_layers(builder: Builder, calibrated: Collection[str]) -> None:
    for node in builder.nodes("Conv", "ConvTranspose", "Gemm", "MatMul"):
        came_quantized = made_by(node.inputs[1], "DequantizeLinear")
        if node.name not in calibrated and not came_quantized and _is_dequantized(source(node)):
            builder.set_input(node, 0, builder.add(node, "Sum", [source(node)]))
    for node in builder.nodes("QuantizeLinear"):
        pool = made_by(source(node), "MaxPool")
        if pool and pool.name not in calibrated and not _is_dequantized(source(pool)):
            builder.set_input(node, 0, builder.add(node, "Sum", [source(node)]))


def _is_dequantized(value: ir.Value) -> bool:
    """Directly, or through operators that the runtime moves a DequantizeLinear past."""
    while (node := value.producer()) and (operator := operator_of(node)):
        if operator.range != "input":
            break
        value = source(node)
    return is_op(node, "DequantizeLinear")
