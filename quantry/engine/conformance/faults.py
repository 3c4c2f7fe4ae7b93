"""The known faults of runtimes, each with the smallest case that shows it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir

from quantry.engine.conformance import affected
from quantry.engine.conformance.cases import Case, on_reference
from quantry.engine.float_lowering.lower import float_equivalent
from quantry.engine.graph.shapes import infer_shapes
from quantry.engine.kernel_check.criteria import Group


@dataclass(frozen=True)
class Fault:
    """A known bug of some runtimes, and how to recognise it."""

    name: str
    devices: tuple[str, ...]
    description: str
    affects: Callable[[ir.Node], bool]
    """Whether the bug can touch a node. The answer holds for the node's whole QDQ group."""
    graph: str
    """The smallest graph that shows it, in ONNX's text form at opset 21."""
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
        golden = on_reference(float_equivalent(model), feed, scratch)
        operators = sorted({node.op_type for node in model.graph})
        operand_type = next(iter(golden.values())).dtype.name
        group: Group | None = None if self.exact else "small-graph"
        return Case(self.name, None, operators, operand_type, group, model, feed, golden)


_WIDE_MATMUL = """g (int16[1, 32] x) => (int16[1, 2] y)
    <float s = {1}, int16 z = {0}, float t = {0.5}, int8 o = {0}, int8[32, 2] k = {WEIGHTS}> {
    a = DequantizeLinear(x, s, z)  w = DequantizeLinear(k, t, o)
    m = MatMul(a, w)  y = QuantizeLinear(m, s, z) }""".replace("WEIGHTS", "0, 0, 2, 2" + ", 0" * 60)

FAULTS: Sequence[Fault] = (
    Fault(
        "narrowed-activations",
        ("cpu", "bitserial", "openvino"),
        "A MatMul or Gemm with int8 weights rounds its 16-bit input to 8 bits at run time.",
        affected.is_wide_matmul,
        _WIDE_MATMUL,
        {"x": [[30000, 100] + [0] * 30]},
    ),
    Fault(
        "odd-zero-point-ties",
        ("openvino",),
        "QuantizeLinear adds the zero point before it rounds, so with an odd one ties go the "
        "wrong way.",
        affected.has_odd_zero_point,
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
        affected.starts_a_wide_pair,
        """g (float[1] x) => (float[1] y) <float s = {0.0001}, uint16 z = {0}> {
        q = QuantizeLinear(x, s, z)  d = DequantizeLinear(q, s, z)  y = Neg(d) }""",
        {"x": [-1]},
    ),
    Fault(
        "fused-products",
        ("openvino",),
        "On one thread, two 8-bit matmuls in a row, with fixed shapes and a weight scale "
        "for each channel, are fused into a kernel that gives unrelated values.",
        affected.is_second_8_bit_matmul,
        """g (int8[3, 2] x) => (int8[3, 2] y) <float s = {0.02}, int8 z = {0},
        float[2] t = {0.02, 0.021}, int8[2] o = {0, 0}, int8[2, 2] k = {50, 1, 1, 50}> {
        a = DequantizeLinear(x, s, z)  v = DequantizeLinear<axis = 0>(k, t, o)
        m = Gemm<transB = 1>(a, v)  q = QuantizeLinear(m, s, z)
        b = DequantizeLinear(q, s, z)  w = DequantizeLinear<axis = 0>(k, t, o)
        n = Gemm<transB = 1>(b, w)  y = QuantizeLinear(n, s, z) }""",
        {"x": np.full((3, 2), 20)},
    ),
    Fault(
        "halved-weights",
        ("openvino",),
        "On x86 without VNNI, a convolution of int8 inputs drops the lowest bit of each weight.",
        affected.convolves_signed_values,
        """g (int8[1, 1, 2, 2] x) => (int8[1, 1, 1, 1] y)
        <float s = {0.1}, float t = {0.5}, float u = {0.05}, int8 z = {0},
        int8[1, 1, 2, 2] k = {1, 0, 0, 0}> {
        a = DequantizeLinear(x, s, z)  w = DequantizeLinear(k, t, z)
        c = Conv(a, w)  y = QuantizeLinear(c, u, z) }""",
        {"x": np.full((1, 1, 2, 2), 100)},
    ),
    Fault(
        "truncated-one-hot",
        ("openvino",),
        "OneHot truncates its values to whole numbers if they come from a DequantizeLinear.",
        affected.has_dequantized_values,
        """g (int64[1] x) => (uint8[1, 2] y)
        <float s = {0.01}, uint8 z = {128}, uint8[2] k = {78, 178}, int64 depth = {2}> {
        v = DequantizeLinear(k, s, z)  h = OneHot(x, depth, v)  y = QuantizeLinear(h, s, z) }""",
        {"x": [0]},
    ),
    Fault(
        "pool-pads-with-code-0",
        ("openvino",),
        "An 8-bit AveragePool that counts its padding pads with 0, not with the zero point.",
        affected.counts_offset_padding,
        """g (uint8[1, 1, 4, 4] x) => (uint8[1, 1, 4, 4] y)
        <float s = {0.02}, uint8 z = {117}, float t = {0.005}, uint8 o = {63}> {
        a = DequantizeLinear(x, s, z)
        p = AveragePool<kernel_shape = [2, 2], pads = [1, 1, 0, 0], count_include_pad = 1>(a)
        y = QuantizeLinear(p, t, o) }""",
        {"x": np.full((1, 1, 4, 4), 121)},
    ),
    Fault(
        "global-pool-of-one-axis",
        ("openvino",),
        "An 8-bit GlobalAveragePool of rank 3 with a zero point gives arbitrary values for the "
        "samples of a batch beyond the number of channels.",
        affected.pools_one_offset_axis,
        """g (uint8[5, 2, 2] x) => (uint8[5, 2, 1] y)
        <float s = {0.02}, uint8 z = {117}, float t = {0.005}, uint8 o = {63}> {
        a = DequantizeLinear(x, s, z)  p = GlobalAveragePool(a)  y = QuantizeLinear(p, t, o) }""",
        {"x": np.full((5, 2, 2), 121)},
    ),
    Fault(
        "tiny-pool",
        ("openvino",),
        "On x86 without AVX-512, an 8-bit AveragePool whose result has fewer than 16 values "
        "rescales it wrongly.",
        affected.is_tiny_8_bit_pool,
        """g (uint8[1, 1, 2, 2] x) => (uint8[1, 1, 1, 1] y)
        <float s = {0.02}, uint8 z = {0}, float t = {0.005}, uint8 o = {64}> {
        a = DequantizeLinear(x, s, z)  p = AveragePool<kernel_shape = [2, 2]>(a)
        y = QuantizeLinear(p, t, o) }""",
        {"x": np.full((1, 1, 2, 2), 10)},
    ),
    Fault(
        "shared-sequence",
        ("openvino",),
        "Of two RNN, GRU or LSTM nodes that read one tensor, one mixes up time and batch.",
        affected.shares_its_sequence,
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
        affected.recurs_on_8_bits,
        """g (float[2, 1, 1] x) => (int8[2, 1, 1, 1] y)
        <float s = {0.5}, int8 z = {20}, float u = {0.02}, float v = {0.021}, float t = {0.004},
        int8 o = {0}, int8[1, 4, 1] k = {50, 50, 50, 50}, int8[1, 4, 1] j = {40, 50, 50, 50}> {
        q = QuantizeLinear(x, s, z)  d = DequantizeLinear(q, s, z)
        w = DequantizeLinear(k, u, o)  r = DequantizeLinear(j, v, o)
        h = LSTM<hidden_size = 1>(d, w, r)  y = QuantizeLinear(h, t, o) }""",
        {"x": [[[1]], [[0.5]]]},
    ),
    Fault(
        "truncated-clip-bounds",
        ("openvino",),
        "A Clip of 8-bit values moves each bound inward to a whole step of its input.",
        affected.clips_8_bits,
        """g (int8[1, 1, 1, 2] x) => (int8[1, 1, 1, 2] y)
        <float s = {0.7}, float t = {0.02}, int8 z = {0}, float low = {-1.3}, float high = {1.3}> {
        a = DequantizeLinear(x, s, z)  c = Clip(a, low, high)  y = QuantizeLinear(c, t, z) }""",
        {"x": [[[[100, -100]]]]},
    ),
    Fault(
        "offset-recurrence",
        ("openvino",),
        "A bidirectional RNN whose recurrent weights have a zero point gets later steps wrong.",
        affected.recurs_both_ways_with_an_offset,
        """g (uint8[2, 1, 1] x) => (uint8[2, 2, 1, 1] y)
        <float s = {0.5}, uint8 z = {107}, float u = {0.02}, float v = {0.021}, float t = {0.004},
        int8 o = {0}, uint8 p = {128}, uint8 e = {0}, int8[2, 1, 1] k = {50, 50},
        uint8[2, 1, 1] j = {168, 168}> {
        d = DequantizeLinear(x, s, z)  w = DequantizeLinear(k, u, o)  r = DequantizeLinear(j, v, p)
        h = RNN<hidden_size = 1, direction = "bidirectional">(d, w, r)
        y = QuantizeLinear(h, t, e) }""",
        {"x": [[[108]], [[108]]]},
    ),
)
