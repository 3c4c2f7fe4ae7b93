import math

import pytest

from tests.engine.graphs import build, normal, ops, prepared

NUMBERS = {"zero": 0.0, "half": 0.5, "one": 1.0, "two": 2.0, "three": 3.0, "six": 6.0}
NUMBERS |= {"root": math.sqrt(2), "sixth": 1 / 6, "k": 0.044715, "gain": math.sqrt(2 / math.pi)}
RELU6 = "a = Add(x, three) c = Clip(a, zero, six)"
ERF = "a = Div(x, root) e = Erf(a) p = Add(e, one)"
TANH = """q = Mul(x, x) c = Mul(q, x) d = Mul(k, c) e = Add(x, d) f = Mul(e, gain) t = Tanh(f)
    p = Add(one, t) h = Mul(half, x) y = Mul(h, p)"""


def model_of(body):
    return build(f"(float[n,40] x) => (float[n,40] y) {{ {body} }}", **NUMBERS)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (f"{RELU6} m = Mul(x, c) y = Div(m, six)", ["HardSwish"]),
        (f"{RELU6} m = Mul(c, sixth) y = Mul(m, x)", ["HardSwish"]),
        (f"{RELU6} y = Mul(c, x)", ["HardSwish", "Mul"]),
        (f"{RELU6} y = Div(c, six)", ["HardSigmoid"]),
        (f"{RELU6} y = Abs(c)", ["Add", "Clip", "Abs"]),
        ("s = HardSigmoid<alpha = 0.16666667>(x) y = Mul(x, s)", ["HardSwish"]),
        ("s = HardSigmoid(x) y = Mul(x, s)", ["HardSigmoid", "Mul"]),
        (f"{ERF} m = Mul(x, p) y = Mul(m, half)", ["Gelu"]),
        (f"{ERF} m = Mul(half, p) y = Mul(x, m)", ["Gelu"]),
        (f"{ERF} m = Mul(x, half) y = Mul(m, p)", ["Gelu"]),
        (f"{ERF.replace('root', 'two')} y = Mul(x, p)", ["Div", "Erf", "Add", "Mul"]),
        (TANH, ["Gelu"]),
    ],
)
def test_spellings(body, expected):
    assert ops(prepared(model_of(body), {"x": 3 * normal(2, 40)})) == expected


@pytest.mark.parametrize("gelu", [TANH, f"{ERF} m = Mul(x, p) y = Mul(m, half)"])
def test_layers_read_the_same_tensors_at_any_opset(gelu):
    text = f"(float[n,4,5] x) => (float[n,4,5] z) {{ {gelu} z = Conv(y, w) }}"
    model = build(text, w=normal(4, 4, 1), **NUMBERS)
    old, new = (prepared(model, opset=opset) for opset in (17, 21))
    assert "Gelu" not in ops(old)
    assert old.graph[-1].inputs[0].name == new.graph[-1].inputs[0].name == "y"
