"""Which operators of a graph each known fault of a runtime can touch."""

import numpy as np
import onnx_ir as ir

from quantry.engine.graph.inspect import attribute, constant, is_op, made_by, operand, source
from quantry.engine.graph.runtime_bugs import (
    averages_its_padding,
    averages_one_axis,
    follows_a_matmul,
    may_average_into_few_values,
)
from quantry.engine.tensors.arrays import Array

_RECURRENT = ("RNN", "GRU", "LSTM")


def _zero_point(conversion: ir.Node | None) -> Array | None:
    return constant(operand(conversion, 2)) if conversion else None


def _input_zero_point(node: ir.Node, index: int = 0) -> Array | None:
    """The zero point of an operand, if that is quantized."""
    return _zero_point(made_by(operand(node, index), "DequantizeLinear"))


def _bits(zero_point: Array | None) -> int | None:
    return None if zero_point is None else 8 * zero_point.itemsize


def _is_offset(node: ir.Node) -> bool:
    zero_point = _input_zero_point(node)
    return zero_point is not None and _bits(zero_point) == 8 and bool(zero_point.any())


def is_wide_matmul(node: ir.Node) -> bool:
    bits = [_bits(_input_zero_point(node, index)) for index in (0, 1)]
    return is_op(node, "MatMul", "Gemm") and bits == [16, 8]


def is_second_8_bit_matmul(node: ir.Node) -> bool:
    return follows_a_matmul(node) and _bits(_input_zero_point(node)) == 8


def convolves_signed_values(node: ir.Node) -> bool:
    zero_point = _input_zero_point(node)
    signed = zero_point is not None and zero_point.dtype == np.int8
    return is_op(node, "Conv", "ConvTranspose") and signed


def has_odd_zero_point(node: ir.Node) -> bool:
    zero_point = _zero_point(node) if is_op(node, "QuantizeLinear") else None
    return zero_point is not None and bool((zero_point % 2).any())


def starts_a_wide_pair(node: ir.Node) -> bool:
    is_read = bool(node.outputs[0].uses())
    return is_op(node, "QuantizeLinear") and is_read and _bits(_zero_point(node)) == 16


def counts_offset_padding(node: ir.Node) -> bool:
    return averages_its_padding(node) and _is_offset(node)


def pools_one_offset_axis(node: ir.Node) -> bool:
    return averages_one_axis(node) and _is_offset(node)


def is_tiny_8_bit_pool(node: ir.Node) -> bool:
    return may_average_into_few_values(node) and _bits(_input_zero_point(node)) == 8


def shares_its_sequence(node: ir.Node) -> bool:
    if not is_op(node, *_RECURRENT):
        return False
    readers = source(node).consumers()
    if dequantize := made_by(source(node), "DequantizeLinear"):
        siblings = source(dequantize).consumers()
        readers = [reader for each in siblings for reader in each.outputs[0].consumers()]
    return sum(is_op(reader, *_RECURRENT) for reader in readers) > 1


def has_dequantized_values(node: ir.Node) -> bool:
    return is_op(node, "OneHot") and _input_zero_point(node, 2) is not None


def recurs_on_8_bits(node: ir.Node) -> bool:
    return is_op(node, "LSTM", "GRU") and _bits(_input_zero_point(node)) == 8


def clips_8_bits(node: ir.Node) -> bool:
    return is_op(node, "Clip") and _bits(_input_zero_point(node)) == 8


def recurs_both_ways_with_an_offset(node: ir.Node) -> bool:
    if not is_op(node, "RNN") or attribute(node, "direction") != "bidirectional":
        return False
    zero_point = _input_zero_point(node, 2)
    return zero_point is not None and bool(zero_point.any())
