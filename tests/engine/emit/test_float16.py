import numpy as np
import onnx_ir as ir
import pytest

from quantry.engine.emit.float16 import to_float16
from quantry.engine.graph.inspect import constant
from tests.engine.graphs import LOWEST, assert_same, build, find, normal, ops, prepared

ROWS = "(float[n,4] x) => (float[n,4] y)"


def halved(model, *feeds, keep=()):
    result = prepared(model, *feeds, atol=2e-2)
    to_float16(result, {n.name for n in result.graph.all_nodes() if n.op_type not in keep})
    assert_same(model, result, *feeds, atol=2e-2)
    return result


def is_half(model, op_type):
    return find(model, op_type).outputs[0].dtype == ir.DataType.FLOAT16


def test_one_cast_at_each_border():
    body = "a = MatMul(x, w)  b = Add(a, x)  c = Tanh(b)  d = Sigmoid(b)  y = Mul(c, d)"
    result = halved(build(f"{ROWS} {{ {body} }}", w=normal(4, 4)), keep=("Tanh", "Sigmoid", "Mul"))
    assert ops(result) == ["Cast", "MatMul", "Add", "Cast", "Tanh", "Sigmoid", "Mul"]
    assert [constant(v).dtype for v in result.graph.initializers.values()] == [np.float16]


def test_an_output_that_is_read_again_and_a_weight_in_both_types():
    text = "(float[n,4] x) => (float[n,4] a, float[n,4] y) { a = MatMul(x, w) y = Gemm(a, w) }"
    result = halved(build(text, w=normal(4, 4)), keep=("Gemm",))
    assert ops(result) == ["Cast", "MatMul", "Cast", "Gemm"]


def test_a_float16_model_gets_no_casts_back():
    text = "(float16[n,4] x) => (float16[n,4] y) { y = MatMul(x, w) }"
    assert ops(halved(build(text, w=normal(4, 4).astype(np.float16)))) == ["MatMul"]


def test_scales_and_ranges_stay_float32():
    text = """(float[1,1,2,2] x, float end) => (float[1,1,4,4] y, float[m] r) {
        y = Resize(x, "", scales)  r = Range(zero, end, one) }"""
    model = build(text, scales=[1.0, 1.0, 2.0, 2.0], zero=0.0, one=1.0)
    result = halved(model, {"x": normal(1, 1, 2, 2), "end": np.array(3000, np.float32)})
    assert is_half(result, "Resize")
    assert not is_half(result, "Range")


@pytest.mark.parametrize(("number", "converted"), [(2.0, True), (1e6, False), (1e-12, False)])
def test_a_constant_that_does_not_fit_keeps_its_node_in_float32(number, converted):
    assert is_half(halved(build(f"{ROWS} {{ y = Add(x, k) }}", k=number)), "Add") is converted


def test_a_mask_is_clamped_and_still_masks():
    model = build(f"{ROWS} {{ a = Add(x, mask) y = Softmax(a) }}", mask=[0, 0, LOWEST, -np.inf])
    mask = constant(find(halved(model), "Add").inputs[1])
    assert mask.tolist() == [0, 0, -32752, -np.inf]


def test_branches_share_the_cast_of_an_outer_value():
    text = """(float[n,4] x, bool c) => (float[n,4] y) { y = If(c) <
        then_branch = a () => (float[n,4] p) { p = MatMul(x, w) },
        else_branch = b () => (float[n,4] q) { q = Tanh(x) }> }"""
    feeds = [{"x": normal(2, 4), "c": np.array(flag)} for flag in (True, False)]
    result = halved(build(text, w=normal(4, 4)), *feeds)
    assert ops(result) == ["Cast", "If", "MatMul", "Cast", "Tanh", "Cast"]
