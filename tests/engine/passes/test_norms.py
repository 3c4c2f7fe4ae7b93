import pytest

from tests.engine.graphs import build, fused, normal, ops, prepared

VARIANCE = """m = ReduceMean<axes = [-1]>(x) d = Sub(x, m) q = Pow(d, two)
    v = ReduceMean<axes = [2]>(q) e = Add(v, small) r = Sqrt(e)"""
TENSORFLOW = """i = Reciprocal(r) k = Mul(i, g) a = Mul(x, k) c = Mul(m, k) s = Sub(b, c)
    y = Add(a, s)"""


def model_of(body):
    text = f"(float[n,8,8] x) => (float[n,8,8] y) {{ {body} }}"
    return build(text, 13, one=1.0, two=2.0, small=0.01, g=normal(8), b=normal(8, seed=1))


@pytest.mark.parametrize(
    "rest", ["y = Div(d, r)", "u = Div(d, r) s = Mul(u, g) y = Add(b, s)", TENSORFLOW]
)
def test_layer_norm(rest):
    assert ops(prepared(model_of(f"{VARIANCE} {rest}"))) == ["LayerNormalization"]


def test_a_norm_over_another_axis_stays():
    body = VARIANCE.replace("[-1]", "[1]").replace("[2]", "[1]") + " y = Div(d, r)"
    assert "LayerNormalization" not in ops(prepared(model_of(body)))


@pytest.mark.parametrize("rest", ["i = Div(one, r) u = Mul(x, i) y = Mul(g, u)", "y = Div(x, r)"])
def test_rms_norm(rest):
    root = "q = Mul(x, x) v = ReduceMean<axes = [-1]>(q) e = Add(v, small) r = Sqrt(e)"
    assert ops(fused(model_of(f"{root} {rest}"))) == ["RMSNormalization"]
