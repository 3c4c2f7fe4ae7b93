import numpy as np
import onnx
import onnx_ir as ir
import pytest

from quantry.engine.devices.cpu import CpuSession
from quantry.engine.devices.reference.device import ReferenceSession
from quantry.engine.float_lowering.lower import LOWERINGS, float_equivalent, qualified
from quantry.errors import RuntimeRefusal
from tests.engine.float_lowering.quantized_graphs import FORMS, Graph, build, f32, u8

# They lower to ONNX Runtime's float operators, which the reference lacks.
FLOAT_CONTRIB = ("QAttention", "QEmbedLayerNormalization")
ROUNDS_MORE = ("-int8", "blocked", "LSTM", "qdq-uint8", "qdq-pad", "qdq-matmul")

BRANCHES = """
<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>
branches (bool first, uint8[4] x) => (uint8[4] y) <float s = {0.5}, uint8 z = {10}> {
    y = If(first) <
        then_branch = add () => (uint8[4] a) {
            a = com.microsoft.QLinearAdd(x, s, z, x, s, z, s, z)
        },
        else_branch = mul () => (uint8[4] b) {
            b = com.microsoft.QLinearMul(x, s, z, x, s, z, s, z)
        }
    >
}
"""


def golden(model, feed):
    return ReferenceSession(float_equivalent(model)).run(feed)[0]


def test_every_lowering_has_a_case():
    assert {qualified(node) for form in FORMS for node in build(form)[0].graph} >= set(
        LOWERINGS
    ) - {
        "com.microsoft.QLinearConv"  # the standard one's, which the runtime makes for itself
    }


@pytest.mark.parametrize("form", FORMS)
def test_a_float_equivalent_computes_what_the_real_kernel_does(form, tmp_path):
    model, feed = build(form)
    lowered = float_equivalent(model)
    (actual,) = CpuSession.of(model, tmp_path).run(feed)
    runner = (
        CpuSession.of(lowered, tmp_path) if form in FLOAT_CONTRIB else ReferenceSession(lowered)
    )
    (expected,) = runner.run(feed)

    assert not LOWERINGS.keys() & set(map(qualified, lowered.graph))
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert np.unique(expected).size > 3
    peak = np.abs(expected).max()
    share = 0.02 if any(word in form for word in ROUNDS_MORE) else 1e-3
    np.testing.assert_allclose(
        actual.astype(f32), expected, rtol=0, atol=1 if expected.dtype == u8 else share * peak
    )


@pytest.mark.parametrize(
    ("first", "expected"), [(True, [0, 10, 16, 255]), (False, [60, 10, 14, 255])]
)
def test_branches_get_float_equivalents_that_round_to_even_and_clamp(first, expected):
    model = ir.from_onnx_text(BRANCHES)
    before = str(model)
    lowered = float_equivalent(model)

    onnx.checker.check_model(ir.to_proto(lowered), full_check=True)
    assert not any(node.domain for node in lowered.graph.all_nodes())
    assert [(v.name, v.dtype) for v in lowered.graph.outputs] == [("y", ir.DataType.UINT8)]
    assert golden(model, {"first": np.array(first), "x": u8([0, 10, 13, 200])}).tolist() == expected
    assert str(model) == before


def test_every_quantized_tensor_of_a_whole_graph_is_rounded_and_clamped():
    g = Graph()
    x = g.input(u8([1, 3, 200]))
    half = g.op("ms.QLinearMul", x, f32(1), u8(0), u8(1), f32(0.5), u8(0), f32(1), u8(0))
    high = g.op("ms.QLinearMul", half, f32(1), u8(0), u8(4), f32(1), u8(0), f32(1), u8(0))
    low = g.op("ms.QLinearMul", high, f32(1), u8(0), u8(1), f32(1), u8(0), f32(2), u8(0))
    assert golden(*g.finish(low)).tolist() == [0, 4, 128]


def test_float16_computes_in_float32_and_rounds_each_result():
    model = ir.from_onnx_text("""
        <ir_version: 10, opset_import: ["" : 21]>
        half (float16[1] a, float16[1] b) => (float16[1] y, float16[1] z) {
            y = Sum(a, b, b)
            once = Add(a, b)
            z = Add(once, b)
        }""")
    feed = {"a": np.float16([2048]), "b": np.float16([1])}
    outputs = ReferenceSession(float_equivalent(model)).run(feed)
    assert [(one.dtype, one.item()) for one in outputs] == [(np.float16, 2050), (np.float16, 2048)]


def test_a_pads_value_lies_on_its_inputs_grid():
    g = Graph()
    padded = g.op("Pad", g.input(u8([10])), np.int64([1, 0]), u8(130))
    assert golden(*g.finish(g.op("DequantizeLinear", padded, f32(0.5), u8(128)))).tolist() == [
        1,
        -59,
    ]


@pytest.mark.parametrize(
    ("op_type", "x", "rest", "expected"),
    [
        ("QuantizeLinear", f32([0.25, 0.75, -1e30, 1e30]), [f32(0.5), u8(3)], [3, 5, 0, 255]),
        ("DequantizeLinear", u8([0, 3, 255]), [f32(0.5), u8(3)], [-1.5, 0, 126]),
        ("Cast", np.float16([1.5]), [], [1.5]),
    ],
)
def test_a_lone_conversion_is_left_to_the_reference(op_type, x, rest, expected):
    g = Graph()
    model, feed = g.finish(g.op(op_type, g.input(x), *rest, **({} if rest else {"to": 1})))
    assert [node.op_type for node in float_equivalent(model).graph] == [op_type]
    assert golden(model, feed).tolist() == expected


def test_a_form_without_a_float_equivalent_is_named():
    g = Graph()
    x, w = g.input(g.normal(1, 32)), g.input(g.quantized_values(4, 1, 16))
    model, _ = g.finish(g.op("ms.MatMulNBits", x, w, g.scales(4), K=32, N=4, block_size=32))
    with pytest.raises(RuntimeRefusal, match="'MatMulNBits0' has no float equivalent"):
        float_equivalent(model)
