import numpy as np
import onnx_ir as ir
import pytest

from quantry.engine.passes.prepare import prepare
from tests.engine.graphs import assert_same, build, feed_for, normal, ops

TYPES = ir.DataType
FAKE = "q = QuantizeLinear{0}(w, s, z)  d = DequantizeLinear{0}(q, s, z)"


def stored(context, body, dtype=TYPES.INT8, scale=0.02):
    """The types of the prepared model's matrices. It gives what the runtime made of the floats."""
    text = f"(float[n,32] x) => (float[n,32] y) {{ {body} }}"
    zero = np.full(np.shape(scale), 128 * (dtype == TYPES.UINT8)).astype(dtype.numpy())
    model = build(text, 21, w=normal(32, 32), s=scale, z=zero, two=2.0)
    model.ir_version = 10
    result = prepare(model, [feed_for(model)], context)
    assert context.warnings == []
    assert "QuantizeLinear" not in ops(result)
    assert_same(model, result)
    return [v.dtype for v in result.graph.initializers.values() if v.const_value.size == 32 * 32]


@pytest.mark.parametrize("dtype", [TYPES.INT8, TYPES.UINT8, TYPES.INT16, TYPES.FLOAT8E4M3FN])
@pytest.mark.parametrize("axis", [None, 0, -1])
def test_weights_are_stored_as_their_quantized_values(context, dtype, axis):
    scale = 0.02 if axis is None else np.linspace(0.01, 0.03, 32)
    body = (
        FAKE.format(f"<axis = {axis or 0}>")
        + '  t = Transpose(d)  y = Einsum<equation = "ij,jk->ik">(x, t)'
    )
    assert stored(context, body, dtype, scale) == [dtype]


@pytest.mark.parametrize(
    "body",
    [
        "t = Transpose(w)  m = Mul(t, two)  " + FAKE.format("").replace("(w,", "(m,"),
        "q = QuantizeLinear(w, s, z)  t = Transpose(q)  d = DequantizeLinear(t, s, z)",
    ],
)
def test_through_operators_before_and_between(context, body):
    assert stored(context, body + "  y = Gemm(x, d)") == [TYPES.INT8]


def test_a_shared_weight_is_stored_once(context):
    body = f"""{FAKE.format("")}  a = Gemm(x, d)
        p = QuantizeLinear(w, s, z)  e = DequantizeLinear(p, s, z)  y = Gemm(a, e)"""
    assert stored(context, body) == [TYPES.INT8]


def test_a_weight_that_was_quantized_dynamically(context):
    body = "q, k, o = DynamicQuantizeLinear(w)  d = DequantizeLinear(q, k, o)  y = Gemm(x, d)"
    assert stored(context, body) == [TYPES.UINT8]


@pytest.mark.parametrize("place", ["outside", "inside"])
def test_a_weight_that_a_branch_reads(context, place):
    fake = {"outside": "", "inside": ""} | {place: FAKE.format("")}
    text = f"""(float[n,32] x, bool c) => (float[n,32] y) {{ {fake["outside"]}
        y = If(c) <then_branch = a () => (float[n,32] r) {{ {fake["inside"]}
            u = QuantizeLinear(x, s, z)  v = DequantizeLinear(u, s, z)  r = MatMul(v, d) }},
                   else_branch = b () => (float[n,32] o) {{ o = Abs(x) }}> }}"""
    model = build(text, 19, w=normal(32, 32) / 2, s=0.04, z=np.int8(0))
    feed = {"x": normal(2, 32), "c": np.array(True)}
    result = prepare(model, [feed], context)
    assert context.warnings == []
    assert ops(result).count("QuantizeLinear") == 1
    assert_same(model, result, feed)
