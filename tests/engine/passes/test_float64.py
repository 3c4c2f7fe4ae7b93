import numpy as np
import onnx
import onnx_ir as ir
import pytest

from quantry.engine.graph.layer_finding import find_layers
from quantry.engine.passes.prepare import prepare
from tests.engine.graphs import build, normal, ops, run

TIME = np.where(np.arange(16) < 4, 1.7e9, 0.0)


def matrix(seed):
    return normal(16, 16, seed=seed).astype(np.float64) / 4


def narrowed(context, body, offset=0.0, inputs="", extra=None, **constants):
    """The prepared model and the names of its float32 layers. Its outputs keep four decimals."""
    proto = ir.to_proto(build(f"(double[n,16] x{inputs}) => (double[n,16] y) {{ {body} }}"))
    for name, array in {"v": matrix(1), "w": matrix(2), "time": TIME, **constants}.items():
        proto.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    model = ir.from_proto(proto)
    feeds = [
        {"x": offset + normal(4, 16, seed=seed).astype(float)} | (extra or {}) for seed in range(3)
    ]
    result = prepare(model, feeds[:2], context)
    onnx.checker.check_model(ir.to_proto(result), full_check=True)
    np.testing.assert_allclose(*run(result, feeds[2]), *run(model, feeds[2]), 0, 1e-4, strict=True)
    return result, [name for layer in find_layers(result) for name in layer.nodes]


def test_a_plain_model_has_one_cast_at_each_end(context):
    body = (
        "[one] a = MatMul(x, v)  b = Add(a, c)  t = Tanh(b)  r = Add(t, x)  [two] y = Gemm(r, w, c)"
    )
    result, layers = narrowed(context, body, c=matrix(3)[0])
    assert ops(result) == ["Cast", "MatMul", "Add", "Tanh", "Add", "Gemm", "Cast"]
    assert (layers, context.warnings) == (["one", "two"], [])


@pytest.mark.parametrize(
    ("body", "offset"),
    [
        ("c = Sub(x, time)  [one] a = MatMul(c, v)  [two] y = MatMul(a, w)", TIME),
        ("[one] a = MatMul(x, v)  [two] b = MatMul(a, w)  y = Add(b, time)", 0),
        ("[one] a = MatMul(x, v)  [two] y = Gemm<beta = 2.0>(a, w, time)", 0),
        (
            "c = Sub(x, time)  [one] a = MatMul(c, v)  b = Add(a, time)  d = Sub(b, x)"
            "  [two] y = MatMul(d, w)",
            TIME,
        ),
        ("c = Sub(x, time)  [one] a = MatMul(c, v)  [two] b = MatMul(a, w)  y = Add(b, x)", TIME),
    ],
    ids=["before", "after", "as a bias", "between", "around"],
)
def test_a_large_offset_stays_in_float64_and_the_layers_do_not(context, body, offset):
    assert narrowed(context, body, offset)[1] == ["one", "two"]
    assert context.warnings == []


def test_a_layer_that_cancels_the_offset_itself_is_the_only_one_left_in_float64(context):
    body = "[one] a = MatMul(x, v)  b = Sub(a, shift)  t = Tanh(b)  [two] y = MatMul(t, w)"
    assert narrowed(context, body, TIME, shift=TIME @ matrix(1))[1] == ["two"]
    [warning] = context.warnings
    assert "`narrow_first_layers`" in warning.message


def test_layers_in_branches_and_behind_a_transpose(context):
    body = """t = Transpose(v)  y = If(c) <
        then_branch = a () => (double[n,16] p) { [one] p = MatMul(x, t) },
        else_branch = b () => (double[n,16] q) { [two] q = MatMul(x, w) }>"""
    _, layers = narrowed(context, body, inputs=", bool c", extra={"c": np.array(True)})
    assert (layers, context.warnings) == (["one", "two"], [])


def test_a_model_without_float64_layers_keeps_its_precision(context):
    result, _ = narrowed(context, "c = Sub(x, time)  y = Tanh(c)", TIME)
    assert ops(result) == ["Sub", "Tanh"]
