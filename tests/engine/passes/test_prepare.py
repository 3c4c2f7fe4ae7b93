import numpy as np
import onnx_ir as ir
import pytest

from quantry.engine.context import Context
from quantry.engine.graph.inspect import constant, is_random, values
from quantry.engine.passes.prepare import prepare
from tests.engine.graphs import build, feed_for, find, normal, ops, prepared, run

FLAGS = [{"x": normal(2, 4), "c": np.array(flag)} for flag in (True, False)]


def scaled_layer():
    text = "(float[n,4] x) => (float[n,4] y) { [dense] a = MatMul(x, w) y = Mul(a, s) }"
    return build(text, w=normal(4, 4), s=3.0)


def test_leaves_its_argument_alone_and_ignores_the_probes(tmp_path):
    model = scaled_layer()
    model.metadata_props["author"] = "someone"
    before = ir.to_proto(model)
    results = [prepare(model, probes, Context(tmp_path)) for probes in ([], [feed_for(model)])]
    assert ir.to_proto(model) == before
    assert ir.to_proto(results[0]) == ir.to_proto(results[1])
    assert results[0].metadata_props == {"author": "someone"}
    assert (results[0].opset_imports, results[0].ir_version) == ({"": 21}, 10)


def test_nan_and_random_outputs_raise_no_alarm(tmp_path):
    for body in ("y = Log(x)", "y = RandomNormalLike(x)"):
        model, context = build(f"(float[8,4] x) => (float[8,4] y) {{ {body} }}"), Context(tmp_path)
        prepare(model, [feed_for(model)], context)
        assert context.warnings == []


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("y = Dropout(x)", False),
        ("y = Dropout(x, ratio, no)", False),
        ("y = Dropout(x, ratio, c)", True),
        ("y = local.Noise(x)", True),
        (
            "y = If(c) <then_branch = a () => (p) { p = Bernoulli(x) },"
            " else_branch = b () => (q) { q = Abs(x) }>",
            True,
        ),
    ],
)
def test_is_random(body, expected):
    function = '<domain: "local", opset_import: ["": 17]> Noise (a) => (b) { b = Bernoulli(a) }'
    text = f"(float[4] x, bool c) => (float[4] y) {{ {body} }} {function * ('local' in body)}"
    assert is_random(build(text, ratio=0.5, no=False)) is expected


def test_functions_are_inlined_and_constants_become_initializers():
    model = build(
        """(float[n,4] x, float[4,4] w) => (float[n,4] y, float k) {
            k = Constant<value = float {2}>()  a = local.Layer(x, w)  y = local.Layer(a, w) }
        <domain: "local", opset_import: ["": 17]>
        Layer (a, b) => (d) { c = MatMul(a, b) d = Relu(c) }""",
        w=normal(4, 4),
    )
    result = prepared(model)
    assert sorted(ops(result)) == ["Identity", "MatMul", "MatMul", "Relu", "Relu"]
    assert not result.functions
    assert [value.name for value in result.graph.inputs] == ["x"]


def test_names_are_unique_across_branches_and_folds_reach_them():
    branch = "() => (float[n,4] r) {{ [dense] t = MatMul(x, w) r = Mul(t, {}) }}"
    model = build(
        f"""(float[n,4] x, bool c) => (float[n,4] y) {{ y = If(c) <
            then_branch = a {branch.format("s")}, else_branch = b {branch.format("u")}> }}""",
        w=normal(4, 4),
        s=2.0,
        u=normal(4),
    )
    result = prepared(model, *FLAGS)
    assert ops(result) == ["If", "MatMul", "MatMul"]
    assert [node.name for node in result.graph.all_nodes()] == ["If_y", "dense", "dense_2"]
    names = [value.name for graph in result.graphs() for value in values(graph)]
    assert len(set(names)) == len(names)


def test_a_loop_whose_state_grows_keeps_its_shape_arithmetic():
    model = build(
        """(float[1,4] x) => (float[m,4] y, int64[3,2] sizes) {
            y, sizes = Loop(three, yes, x) <body = b (int64 i, bool c, float[k,4] s)
                => (bool d, float[m,4] t, int64[2] z) {
                d = Identity(c)  z = Shape(s)  v = Transpose(w)  a = MatMul(s, v)
                t = Concat<axis = 0>(s, a) }> }""",
        three=3,
        yes=True,
        w=normal(4, 4),
    )
    assert ops(prepared(model)) == ["Loop", "Identity", "Shape", "MatMul", "Concat"]


def test_scan_bodies_are_rewritten():
    model = build(
        """(float[5,n,4] x, float[n,4] h) => (float[n,4] last, float[5,n,4] all) {
            last, all = Scan(h, x) <num_scan_inputs = 1,
                body = b (float[n,4] s, float[n,4] e) => (float[n,4] t, float[n,4] o) {
                a = MatMul(s, w)  m = Mul(a, half)  t = Add(m, e)  o = Identity(t) }> }""",
        w=normal(4, 4),
        half=0.5,
    )
    assert ops(prepared(model)) == ["Scan", "MatMul", "Add", "Identity"]


def test_float16_computes_in_float32():
    model = build(
        """(float16[n,4] x, bool c) => (float16[n,4] y, float16[n,4] a) {
            a = MatMul(x, w)  s = Shape(a)  one = ConstantOfShape<value = float16[1] {15360}>(s)
            y = If(c) <then_branch = t () => (float16[n,4] p) { p = Add(a, one) },
                       else_branch = e () => (float16[n,4] q) {
                           f = Cast<to = 10>(c) q = Mul(a, f) }> }""",
        w=normal(4, 4).astype(np.float16),
    )
    feeds = [feed | {"x": feed["x"].astype(np.float16)} for feed in FLAGS]
    result = prepared(model, *feeds, atol=1e-2)
    assert constant(find(result, "MatMul").inputs[1]).dtype == np.float32
    narrow = {v.name for g in result.graphs() for v in values(g) if v.dtype == ir.DataType.FLOAT16}
    assert narrow == {"x", "y", "a"}


def test_types_pass_foreign_operators_and_stale_shapes_go():
    model = build(
        """(float[n,4] x) => (float[n,4] y) <float[7] b> {
            a = com.microsoft.Gelu(x)  b = Relu(a)  y = MatMul(b, w) }""",
        w=normal(4, 4),
    )
    value = find(prepare(model, [], Context(None)), "Relu").outputs[0]
    assert (value.dtype, str(value.shape)) == (ir.DataType.FLOAT, "[n,4]")


def test_equal_matrices_are_stored_once_but_not_equal_biases():
    text = "(float[n,32] x) => (float[n,32] y) { a = Gemm(x, v, b) y = Gemm(a, w, c) }"
    weight = normal(32, 32) / 6
    result = prepared(build(text, v=weight, w=weight, b=normal(32), c=normal(32)))
    assert set(result.graph.initializers) == {"v", "b", "c"}


def test_views_of_external_weights_do_not_stop_the_model_being_saved(tmp_path):
    text = """(float[n,600] x) => (float[n,600] y) {
        t = Transpose(w)  a = MatMul(x, t)  u = Transpose(s)  b = Max(a, u)  y = MatMul(b, w) }"""
    path = tmp_path / "model.onnx"
    source = build(text, w=normal(600, 600) / 25, s=normal(1, 1))
    ir.save(source, path, external_data="weights", size_threshold_bytes=0)
    model, context = ir.load(path), Context(tmp_path)
    result = prepare(model, [feed_for(model)], context)
    assert context.warnings == []
    assert ops(result) == ["MatMul", "Max", "MatMul"]
    np.testing.assert_allclose(*(run(m, feed_for(model)) for m in (model, result)), atol=1e-4)


def test_bfloat16_weights_and_arithmetic_become_float32():
    text = """(float[n,4] x) => (float[n,4] y) {
        a = Cast<to = 16>(x)  b = MatMul(a, w)  y = Cast<to = 1>(b) }"""
    weight = np.eye(4).astype(ir.DataType.BFLOAT16.numpy())
    result = prepare(build(text, w=weight), [], Context(None))
    assert ops(result) == ["MatMul"]
    np.testing.assert_array_equal(run(result, {"x": normal(2, 4)})[0], normal(2, 4))
