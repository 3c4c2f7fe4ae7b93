"""The known faults of runtimes, each with the smallest case that shows it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir

from quantry.engine.arrays import Array
from quantry.engine.conformance.cases import Case, on_reference
from quantry.engine.graph.inspect import attribute, constant, is_op, made_by, operand, rank, source
from quantry.engine.graph.shapes import infer_shapes
from quantry.engine.twins.criteria import Group
from quantry.engine.twins.twin import float_twin

_RECURRENT = ("RNN", "GRU", "LSTM")


@dataclass(frozen=True)
class Fault:
    name: str
    devices: tuple[str, ...]
    description: str
    affects: Callable[[ir.Node], bool]
    """Asked of each operator, and answered for its whole QDQ group."""
    graph: str
    """In ONNX's text form, at opset 21."""
    inputs: Mapping[str, Any]
    exact: bool = False

    def smallest_case(self, scratch: Path) -> Case:
        model = ir.from_onnx_text(f'<ir_version: 10, opset_import: ["" : 21]> {self.graph}')
        infer_shapes(model)
        feed = {
            value.name: np.array(self.inputs[value.name], value.dtype.numpy())
            for value in model.graph.inputs
            if value.name and value.dtype
        }
        golden = on_reference(float_twin(model), feed, scratch)
        operators = sorted({node.op_type for node in model.graph})
        operand_type = next(iter(golden.values())).dtype.name
        group: Group | None = None if self.exact else "small-graph"
        return Case(self.name, None, operators, operand_type, group, model, feed, golden)


def _zero_point(conversion: ir.Node | None) -> Array | None:
    return constant(operand(conversion, 2)) if conversion else None


def _input_zero_point(node: ir.Node, index: int = 0) -> Array | None:
    """Of a quantized operand."""
    return _zero_point(made_by(operand(node, index), "DequantizeLinear"))


def _bits(zero_point: Array | None) -> int | None:
    return None if zero_point is None else 8 * zero_point.itemsize


def _is_offset(node: ir.Node) -> bool:
    zero_point = _input_zero_point(node)
    return zero_point is not None and _bits(zero_point) == 8 and bool(zero_point.any())


def _is_wide_product(node: ir.Node) -> bool:
    bits = [_bits(_input_zero_point(node, index)) for index in (0, 1)]
    return is_op(node, "MatMul", "Gemm") and bits == [16, 8]


def _has_odd_zero_point(node: ir.Node) -> bool:
    zero_point = _zero_point(node) if is_op(node, "QuantizeLinear") else None
    return zero_point is not None and bool((zero_point % 2).any())


def _starts_a_wide_pair(node: ir.Node) -> bool:
    is_read = bool(node.outputs[0].uses())
    return is_op(node, "QuantizeLinear") and is_read and _bits(_zero_point(node)) == 16


def _counts_offset_padding(node: ir.Node) -> bool:
    counted = attribute(node, "count_include_pad") and any(attribute(node, "pads", ()))
    return is_op(node, "AveragePool") and bool(counted) and _is_offset(node)


def _pools_one_offset_axis(node: ir.Node) -> bool:
    return is_op(node, "GlobalAveragePool") and rank(source(node)) == 3 and _is_offset(node)


def _shares_its_sequence(node: ir.Node) -> bool:
    if not is_op(node, *_RECURRENT):
        return False
    readers = source(node).consumers()
    if dequantize := made_by(source(node), "DequantizeLinear"):
        siblings = source(dequantize).consumers()
        readers = [reader for each in siblings for reader in each.outputs[0].consumers()]
    return sum(is_op(reader, *_RECURRENT) for reader in readers) > 1


_WIDE_PRODUCT = """g (int16[1, 32] x) => (int16[1, 2] y)
    <float s = {1}, int16 z = {0}, float t = {0.5}, int8 o = {0}, int8[32, 2] k = {WEIGHTS}> {
    a = DequantizeLinear(x, s, z)  w = DequantizeLinear(k, t, o)
    m = MatMul(a, w)  y = QuantizeLinear(m, s, z) }""".replace("WEIGHTS", "0, 0, 2, 2" + ", 0" * 60)

FAULTS: Sequence[Fault] = (
    Fault(
        "narrowed-activations",
        ("cpu", "bitserial", "openvino"),
        "A MatMul or Gemm with int8 weights rounds its 16-bit input to 8 bits at run time.",
        _is_wide_product,
        _WIDE_PRODUCT,
        {"x": [[30000, 100] + [0] * 30]},
    ),
    Fault(
        "odd-zero-point-ties",
        ("openvino",),
        "QuantizeLinear adds the zero point before it rounds, so with an odd one ties go the "
        "wrong way.",
        _has_odd_zero_point,
        """g (float[1] x) => (uint8[1] y) <float s = {1}, uint8 z = {1}> {
        y = QuantizeLinear(x, s, z) }""",
        {"x": [0.5]},
        exact=True,
    ),
    Fault(
        "dropped-16-bit-pair",
        ("openvino",),
        "A 16-bit QuantizeLinear and DequantizeLinear pair is dropped, so it neither rounds nor "
        "clamps.",
        _starts_a_wide_pair,
        """g (float[1] x) => (float[1] y) <float s = {0.0001}, uint16 z = {0}> {
        q = QuantizeLinear(x, s, z)  d = DequantizeLinear(q, s, z)  y = Neg(d) }""",
        {"x": [-1]},
    ),
    Fault(
        "truncated-one-hot",
        ("openvino",),
        "OneHot truncates its values to whole numbers if they come from a DequantizeLinear.",
        lambda node: is_op(node, "OneHot") and _input_zero_point(node, 2) is not None,
        """g (int64[1] x) => (uint8[1, 2] y)
        <float s = {0.01}, uint8 z = {128}, uint8[2] k = {78, 178}, int64 depth = {2}> {
        v = DequantizeLinear(k, s, z)  h = OneHot(x, depth, v)  y = QuantizeLinear(h, s, z) }""",
        {"x": [0]},
    ),
    Fault(
        "pool-pads-with-code-0",
        ("openvino",),
        "An 8-bit AveragePool that counts its padding pads with code 0, not with the zero point.",
        _counts_offset_padding,
        """g (uint8[1, 1, 2, 2] x) => (uint8[1, 1, 2, 2] y)
        <float s = {0.02}, uint8 z = {117}, float t = {0.005}, uint8 o = {63}> {
        a = DequantizeLinear(x, s, z)
        p = AveragePool<kernel_shape = [2, 2], pads = [1, 1, 0, 0], count_include_pad = 1>(a)
        y = QuantizeLinear(p, t, o) }""",
        {"x": np.full((1, 1, 2, 2), 121)},
    ),
    Fault(
        "global-pool-of-one-axis",
        ("openvino",),
        "An 8-bit GlobalAveragePool of rank 3 with a zero point gives arbitrary values for the "
        "samples of a batch beyond the number of channels.",
        _pools_one_offset_axis,
        """g (uint8[5, 2, 2] x) => (uint8[5, 2, 1] y)
        <float s = {0.02}, uint8 z = {117}, float t = {0.005}, uint8 o = {63}> {
        a = DequantizeLinear(x, s, z)  p = GlobalAveragePool(a)  y = QuantizeLinear(p, t, o) }""",
        {"x": np.full((5, 2, 2), 121)},
    ),
    Fault(
        "shared-sequence",
        ("openvino",),
        "Of two RNN, GRU or LSTM nodes that read one tensor, one mixes up time and batch.",
        _shares_its_sequence,
        """g (float[2, 2, 1] x) => (float[2, 1, 2, 1] y, float[2, 1, 2, 1] z)
        <float[1, 1, 1] v = {0.5}, float[1, 1, 1] w = {-1}> {
        y = RNN<hidden_size = 1>(x, v, v)  z = RNN<hidden_size = 1>(x, w, w) }""",
        {"x": [[[1], [-1]], [[2], [0]]]},
    ),
    Fault(
        "quantized-hidden-state",
        ("openvino",),
        "An LSTM or GRU with 8-bit input and weights also quantizes its hidden state, which the "
        "graph leaves in float.",
        lambda node: is_op(node, "LSTM", "GRU") and _bits(_input_zero_point(node)) == 8,
        """g (float[2, 1, 1] x) => (int8[2, 1, 1, 1] y)
        <float s = {0.5}, int8 z = {20}, float u = {0.02}, float v = {0.021}, float t = {0.004},
        int8 o = {0}, int8[1, 4, 1] k = {50, 50, 50, 50}, int8[1, 4, 1] j = {40, 50, 50, 50}> {
        q = QuantizeLinear(x, s, z)  d = DequantizeLinear(q, s, z)
        w = DequantizeLinear(k, u, o)  r = DequantizeLinear(j, v, o)
        h = LSTM<hidden_size = 1>(d, w, r)  y = QuantizeLinear(h, t, o) }""",
        {"x": [[[1]], [[0.5]]]},
    ),
)
