"""Which layers can give wrong answers on x86 CPUs without VNNI, going by the weights alone.

Those CPUs multiply uint8 by int8 and add each two neighbouring products in a saturating int16. As
255 * 128 still fits, a layer is safe when each such pair of weights adds up to 128 at most. Whether
a device saturates is another question, which `devices.saturation_probe` answers.
"""

from collections.abc import Iterator

import numpy as np
import onnx_ir as ir

from quantry.engine.graph.inspect import all_nodes, operand
from quantry.engine.graph.quantized import (
    MOVES_VALUES,
    constant,
    dequantized_by,
    label,
    producer,
)
from quantry.engine.tensors.arrays import Array

_PAIR_LIMIT = 128
_INTEGER_WEIGHTS = {
    "QLinearConv": (3,),
    "QLinearMatMul": (3,),
    "QGemm": (3,),
    "MatMulInteger": (1,),
    "MatMulIntegerToFloat": (1,),
    "DynamicQuantizeMatMul": (1,),
    "DynamicQuantizeLSTM": (1, 2),
    "QAttention": (1,),
}


def saturating_layers(model: ir.Model) -> list[str]:
    """The names of the nodes whose int8 weights some input would saturate."""
    return [
        label(node)
        for node in all_nodes(model)
        if any(not _is_safe(node, weights) for weights in _int8_weights(node))
    ]


def _int8_weights(node: ir.Node) -> Iterator[Array]:
    """The node's int8 weights that meet an integer input, laid out as it takes them."""
    found = [constant(operand(node, index)) for index in _INTEGER_WEIGHTS.get(node.op_type, ())]
    if node.op_type in ("Conv", "MatMul", "Gemm") and _is_8_bit(node.inputs[0]):
        found = [_dequantized_constant(node.inputs[1])]
    return (weights for weights in found if weights is not None and weights.dtype == np.int8)


def _is_8_bit(value: ir.Value | None) -> bool:
    while value is not None and (node := value.producer()) and node.op_type in MOVES_VALUES:
        value = node.inputs[0]
    found = dequantized_by(value)
    return found is not None and (found.dtype is None or found.dtype.bitwidth == 8)


def _dequantized_constant(value: ir.Value | None) -> Array | None:
    if transpose := producer(value, "Transpose"):
        source = _dequantized_constant(transpose.inputs[0])
        return None if source is None else source.transpose(transpose.attributes.get_ints("perm"))
    found = dequantized_by(value)
    return found.stored if found else None


def _is_safe(node: ir.Node, weights: Array) -> bool:
    if node.op_type.endswith("Conv"):
        filters, channels = weights.shape[:2]
        if channels == 1 and filters == node.attributes.get_int("group", 1):
            return True  # the depthwise kernel widens before it adds
        if channels % 2:  # a pair then spans two taps, in an order that is the kernel's own affair
            return bool(np.abs(weights.astype(np.int16)).max(initial=0) <= _PAIR_LIMIT // 2)
        reduced = 1
    elif weights.ndim == 1 or node.attributes.get_int("transB"):
        reduced = -1
    else:
        reduced = -2
    rows = np.moveaxis(weights, reduced, 0)
    sums = np.add(rows[:-1:2], rows[1::2], dtype=np.int16)
    return bool(np.abs(sums).max(initial=0) <= _PAIR_LIMIT)
