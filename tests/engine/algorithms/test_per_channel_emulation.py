import numpy as np
import pytest

from quantry.engine.algorithms.activation_params import choose_params
from quantry.engine.algorithms.per_channel_emulation import column_factors
from quantry.engine.graph.layer_finding import find_layers
from tests.engine.graphs import build, normal
from tests.engine.runs import draws, quantize, weight

PRODUCTS = {
    "MatMul": ("[4, 3, 64]", "[product] p = MatMul (x, w) y = Add (p, b)", (4, 3, 64)),
    "Gemm": ("[12, 64]", "[product] p = Gemm (x, w, b) y = Relu (p)", (12, 64)),
}


def with_a_large_weight(op, size):
    """It meets a channel that is nearly silent, so the result shows nothing of it."""
    shape, body, sizes = PRODUCTS[op]
    matrix, feeds = weight(64, 64), draws(*sizes, count=24)
    matrix[0, 5] = size
    for feed in feeds:
        feed["x"][..., 0] /= 100
    text = f"(float{shape} x) => (float{shape} y) {{ {body} }}"
    return build(text, w=matrix, b=0.1 * normal(64)), feeds


@pytest.mark.parametrize("op", PRODUCTS)
@pytest.mark.parametrize(
    ("target", "scheme", "floor"),
    [("qnn", "int16", 25), ("qnn", "auto", 25), ("nnapi", "int8-static", 21)],
)
def test_one_large_weight_does_not_coarsen_the_other_columns(tmp_path, op, target, scheme, floor):
    model, feeds = with_a_large_weight(op, 20)
    result = quantize(tmp_path, model, feeds, scheme=scheme, target=target)
    assert (result.report.verdict, result.report.target.violations) == ("passed", [])
    assert "levelling" in result.layer("product").steps
    assert result.sqnr(feeds) > floor


@pytest.mark.parametrize(("target", "size"), [("qnn", 0.3), ("cpu", 20)])
def test_no_mul_is_added_where_it_gains_nothing(tmp_path, target, size):
    result = quantize(tmp_path, *with_a_large_weight("Gemm", size), scheme="int16", target=target)
    assert "levelling" not in result.layer("product").steps


@pytest.mark.parametrize(
    ("symmetry", "steps"), [("asymmetric", 255), ("symmetric", 127), ("power-of-two", 127)]
)
def test_the_mul_loses_nothing_when_its_factors_are_quantized(symmetry, steps):
    (layer,) = find_layers(with_a_large_weight("Gemm", 20)[0])
    sizes = column_factors(layer.weights[0], steps, coarse=False)
    params = choose_params(0, sizes.max(), symmetry)
    np.testing.assert_allclose(params.quantize(sizes) * params.scale, sizes, rtol=1e-6)


@pytest.mark.parametrize("target", ["qnn", "nnapi"])
def test_a_product_before_its_bias_is_calibrated_after_equalising(tmp_path, target):
    uneven = np.geomspace(1 / 8, 8, 64, dtype=np.float32)
    model = build(
        "(float[4, 8, 64] x) => (float[4, 8, 64] y) "
        "{ p = MatMul (x, w) a = Add (p, b) r = Relu (a) [reader] y = MatMul (r, v) }",
        w=weight(64, 64) * uneven,
        b=0.1 * normal(64) * uneven,
        v=weight(64, 64, seed=1) / uneven[:, None],
    )
    result = quantize(tmp_path, model, draws(4, 8, 64), scheme="int8-static", target=target)
    assert "equalisation" in result.layer("reader").steps
    assert result.sqnr(draws(4, 8, 64, seed=1)) > 22
