import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from quantry.engine.graph.dimensions import product, quotient
from quantry.engine.graph.inspect import constant
from quantry.engine.passes.prepare import prepare
from tests.engine.graphs import build, feed_for, find, normal, ops, prepared, run

DIMS = st.lists(st.integers(1, 12) | st.sampled_from(["n", "length"]), max_size=4)


@given(DIMS, DIMS)
def test_a_product_divides_by_its_factors(some, others):
    assert quotient(product(some + others), product(others)) == product(some)
    assert quotient(product(some), product([*some, "n"])) is None


def test_large_weights_are_folded_and_idle_nodes_go():
    model = build(
        """(float[n,64] x) => (float[n,300] y) {
            a = Cast<to = 1>(w)  b = Identity(a)  c = Transpose(b)  dead = Exp(x)
            d = Dropout(x)  e = CastLike(d, c)  f = Concat<axis = 1>(e)  y = MatMul(f, c) }""",
        w=normal(300, 64).astype(np.float16),
    )
    result = prepared(model)
    assert ops(result) == ["MatMul"]
    assert list(result.graph.initializers) == ["c"]


def test_quantized_weights_and_large_fills_are_not_folded():
    model = build(
        """(float[n,4] x) => (float[n,4] y, float[500,500] z) {
            w = DequantizeLinear(codes, scale)  y = MatMul(x, w)  z = ConstantOfShape(size) }""",
        codes=np.eye(4, dtype=np.int8),
        scale=0.5,
        size=[500, 500],
    )
    assert ops(prepared(model, atol=0.05)) == ["DequantizeLinear", "MatMul", "ConstantOfShape"]


def reshape_like(signature):
    text = f"""{signature} {{ s = Shape(like)  front = Slice(s, zero, two)
        target = Concat<axis = 0>(front, rest)  y = Reshape(x, target) }}"""
    return text, {"zero": [0], "two": [2], "rest": [-1, 4]}


def test_a_computed_reshape_gets_a_constant_target():
    text, constants = reshape_like("(float[n,t,8] x) => (float[n,t,2,4] y)")
    model = build(text.replace("like", "x"), **constants)
    result = prepared(model, feed_for(model, 1), feed_for(model, 3))
    assert ops(result) == ["Reshape"]
    assert constant(find(result, "Reshape").inputs[1]).tolist() == [0, 0, 2, 4]


def test_sizes_that_only_share_a_name_are_not_taken_as_equal():
    text, constants = reshape_like("(float[n,n,8] x, float[n,n] like) => (float[a,b,c,4] y)")
    feed = {"x": normal(2, 3, 8), "like": normal(3, 1)}
    assert "Shape" in ops(prepared(build(text, **constants), feed))


@pytest.mark.parametrize(("width", "expected"), [(1, "Neg"), (3, "Abs")])
def test_an_if_on_a_fixed_size_becomes_its_branch(width, expected):
    model = build(
        f"""(float[n,{width}] x) => (float[n,{width}] y) {{
            s = Shape(x)  w = Gather(s, one)  c = Equal(w, one)
            y, unread = If(c) <then_branch = a () => (p, r) {{ p = Neg(x) r = Exp(x) }},
                               else_branch = b () => (q, u) {{ q = Abs(x) u = Exp(x) }}> }}""",
        one=1,
    )
    assert ops(prepared(model)) == [expected]


def test_a_neutral_operand_that_broadcasts_stays():
    model = build("(float[4] x) => (float[1,4] y) { y = Mul(x, one) }", one=[[1.0]])
    assert ops(prepared(model)) == ["Mul"]


def test_names_of_sizes_are_believed_where_the_exporter_checked_them():
    text, constants = reshape_like("(float[n,t,8] x, float[n,t] like) => (float[n,t,2,4] y)")
    model = build(text, **constants)
    model.graph.metadata_props["pkg.torch.export.ExportedProgram.range_constraints"] = "{}"
    assert ops(prepared(model)) == ["Reshape"]


def test_text_constants_are_folded(context):
    text = """(int64[n] i) => (string[n] y) <string[2] a = {"cat", "dög"}> {
        b = Concat<axis = 0>(a, a)  y = Gather(b, i) }"""
    result = prepare(build(text), [], context)
    assert ops(result) == ["Gather"]
    assert run(result, {"i": np.array([3, 0])})[0].tolist() == ["dög", "cat"]


def test_a_large_mask_stays_as_small_as_it_was_stored():
    text = "(float[64,64] x) => (float[64,64] y) { m = Cast<to = 1>(mask)  y = Mul(x, m) }"
    assert ops(prepared(build(text, mask=np.tri(64, dtype=bool)))) == ["Cast", "Mul"]
