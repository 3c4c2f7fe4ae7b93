import numpy as np
import pytest

from quantry.engine.graph.inspect import attribute, constant
from tests.engine.graphs import LOWEST, build, find, normal, ops, prepared

IMAGES = "(float[n,4,5,5] x) => (float[n,c,h,w] y)"
NORM = {"g": normal(4), "o": normal(4, seed=1), "m": normal(4, seed=2), "v": np.abs(normal(4)) + 1}


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        ("Conv", (4, 4, 3, 3)),
        ("Conv<group = 4>", (4, 1, 3, 3)),
        ("ConvTranspose", (4, 4, 2, 2)),
        ("ConvTranspose<group = 2>", (4, 2, 2, 2)),
    ],
)
def test_a_chain_folds_into_the_convolution_before_it(layer, shape):
    body = f"""[layer] a = {layer}(x, w)  b = BatchNormalization(a, g, o, m, v)
        c = Mul(s, b)  d = Sub(t, c)  y = Div(d, three)"""
    constants = {"w": normal(*shape), "s": normal(4, 1, 1), "t": normal(1, 4, 1, 1), "three": 3.0}
    [node] = prepared(build(f"{IMAGES} {{ {body} }}", **constants, **NORM)).graph
    assert (node.name, node.outputs[0].name) == ("layer", "y")


@pytest.mark.parametrize("other", [normal(4), normal(1, 1, 4, 4), np.array(LOWEST)])
def test_what_is_not_a_modest_number_for_each_channel_stays(other):
    model = build(f"{IMAGES} {{ a = Conv(x, w) y = Add(a, k) }}", w=normal(4, 4, 2, 2), k=other)
    assert ops(prepared(model)) == ["Conv", "Add"]


def test_a_shared_weight_and_a_tensor_read_twice_are_left_intact():
    body = "a = Conv(x, w)  b = Mul(a, s)  c = Conv(b, w)  d = Mul(c, s)  y = Max(c, d)"
    model = build(f"{IMAGES} {{ {body} }}", w=normal(4, 4, 1, 1), s=normal(4, 1, 1))
    assert ops(prepared(model)) == ["Conv", "Conv", "Mul", "Max"]


def test_layer_scale_folds_into_a_matmul_and_its_bias():
    body = "a = MatMul(x, w)  [bias] b = Add(k, a)  y = Mul(b, s)"
    text = f"(float[n,3,4] x) => (float[n,3,6] y) {{ {body} }}"
    result = prepared(build(text, w=normal(4, 6), k=normal(6), s=normal(1, 1, 6)))
    assert ops(result) == ["MatMul", "Add"]
    assert find(result, "Add").name == "bias"


@pytest.mark.parametrize("bias", [normal(1, 4), normal(4), np.float32(2)])
@pytest.mark.parametrize("transposed", [0, 1])
def test_gemm_takes_its_plain_form(bias, transposed):
    body = f"""a = Gemm<alpha = 0.5, beta = 2.0, transB = {transposed}>(x, w, b)
        y = BatchNormalization(a, g, o, m, v)"""
    text = f"(float[n,4] x) => (float[n,4] y) {{ {body} }}"
    [node] = prepared(build(text, w=normal(4, 4), b=bias, **NORM)).graph
    assert (attribute(node, "alpha", 1), attribute(node, "beta", 1)) == (1, 1)
    assert constant(node.inputs[2]).shape == (4,)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("group = 2", ["Conv"]),
        ("group = 2, pads = [1, 1, 0, 0]", ["Add", "Conv"]),
        ('group = 2, auto_pad = "SAME_UPPER"', ["Add", "Conv"]),
    ],
)
def test_a_chain_before_a_conv_folds_as_far_as_is_exact(settings, expected):
    body = f"a = Sub(x, t)  b = Div(a, s)  c = Add(b, t)  y = Conv<{settings}>(c, w)"
    constants = {"w": normal(6, 2, 3, 3), "s": normal(4, 1, 1), "t": normal(4, 1, 1, seed=1)}
    assert ops(prepared(build(f"{IMAGES} {{ {body} }}", **constants))) == expected


def test_a_zero_scale_before_padding_is_not_divided_by():
    body = "a = Mul(x, s)  b = Add(a, t)  c = Mul(b, t)  y = Conv<pads = [1, 1, 1, 1]>(c, w)"
    scale = np.arange(4.0).reshape(4, 1, 1)
    model = build(f"{IMAGES} {{ {body} }}", w=normal(4, 4, 3, 3), s=scale, t=2.0)
    assert ops(prepared(model)) == ["Mul", "Add", "Conv"]


@pytest.mark.parametrize(
    ("pad", "expected"),
    [
        ("Pad(x, p)", ["Conv"]),
        ("Pad(x, p, k)", ["Pad", "Conv"]),
        ('Pad<mode = "edge">(x, p)', ["Pad", "Conv"]),
    ],
)
def test_only_zero_padding_folds(pad, expected):
    text = f"{IMAGES} {{ a = {pad} y = Conv<pads = [1, 0, 0, 1]>(a, w) }}"
    model = build(text, w=normal(4, 4, 3, 3), p=[0, 0, 1, 2, 0, 0, 0, 1], k=1.0)
    assert ops(prepared(model)) == expected


def test_a_residual_gate_passes_over_the_image_once():
    body = "p = GlobalAveragePool(x)  g = Sigmoid(p)  m = Mul(x, g)  y = Add(x, m)"
    result = prepared(build(f"{IMAGES} {{ {body} }}"))
    assert ops(result) == ["GlobalAveragePool", "Sigmoid", "Add", "Mul"]
    assert find(result, "Add").outputs[0].shape[2:] == (1, 1)
