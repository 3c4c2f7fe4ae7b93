"""Weights that are shared, narrow, extreme in size, or not float32."""

import numpy as np
import onnx
import pytest

from tests.engine.graphs import build, normal
from tests.engine.runs import draws, quantize, weight

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

TWO_PRODUCTS = "(float[n, 64] x) => (float[n, 64] y) { a = MatMul (x, w) y = MatMul (a, v) }"


def large_initializers(result):
    return [v for v in result.model.graph.initializers.values() if v.const_value.size >= 2048]


@pytest.mark.parametrize("scheme", ["int8", "int8-static", "w8"])
@pytest.mark.parametrize(
    ("op", "kernel", "shape"), [("MatMul", (64, 64), (6, 64)), ("Conv", (64, 64, 1), (1, 64, 16))]
)
def test_a_weight_that_is_applied_again_and_again_is_stored_once(
    tmp_path, op, kernel, shape, scheme
):
    ends = f"(float{list(shape)} x) => (float{list(shape)} y)"
    body = f"a = {op} (x, w) b = Relu (a) c = {op} (b, w) d = Relu (c) y = {op} (d, w)"
    model = build(f"{ends} {{ {body} }}", w=weight(*kernel))
    result = quantize(tmp_path, model, draws(*shape), scheme=scheme)
    assert len(large_initializers(result)) == 1
    assert result.sqnr(draws(*shape, seed=1)) > 28


@pytest.mark.parametrize("indices", [np.array([[3, -7, 900]]), np.array(5)])
def test_a_table_may_be_a_vector(tmp_path, indices):
    shape = list(indices.shape) or ""
    model = build(f"(int64{shape} i) => (float{shape} y) {{ y = Gather (t, i) }}", t=normal(4000))
    feeds = [{"i": np.asarray(indices + step)} for step in range(24)]
    result = quantize(tmp_path, model, feeds, scheme="int8")
    assert result.report.size.ratio > 3
    assert result.sqnr(feeds) > 35


@pytest.mark.parametrize("scheme", ["int8", "int8-static", "w8"])
@pytest.mark.parametrize(("inputs", "weights"), [(1e20, 1), (1e-20, 1), (1, 1e20), (1, 1e-20)])
def test_extreme_magnitudes_keep_their_accuracy(tmp_path, inputs, weights, scheme):
    model = build(TWO_PRODUCTS, w=weight(64, 64) * weights, v=weight(64, 64, seed=1) / weights)
    result = quantize(tmp_path, model, draws(3, 64, scale=inputs), scheme=scheme)
    assert result.report.outputs[0].sqnr_db > 28


def test_a_product_of_few_rows_is_not_padded_to_a_block(tmp_path):
    model = build("(float[n, 3] x) => (float[n, 2048] y) { y = MatMul (x, w) }", w=weight(3, 2048))
    assert quantize(tmp_path, model, draws(4, 3), scheme="w4").report.size.ratio > 1.2


def test_a_float64_model_is_quantized_and_keeps_its_types(tmp_path):
    proto = onnx.parser.parse_model(
        f'<ir_version: 9, opset_import: ["": 17]> g {TWO_PRODUCTS.replace("float", "double")}'
    )
    for seed, name in enumerate("wv"):
        array = weight(64, 64, seed=seed).astype(np.float64)
        proto.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    feeds = [{"x": feed["x"].astype(np.float64)} for feed in draws(3, 64)]
    result = quantize(tmp_path, proto, feeds, scheme="int8")
    assert result.report.size.ratio > 5
    assert result.outputs(feeds)[1][0][0].dtype == np.float64
    assert result.sqnr(feeds) > 32


def test_channels_are_not_equalised_through_a_broadcast_onto_another_axis(tmp_path):
    sizes = np.exp(normal(32))
    model = build(
        """(float[1, 32, 32] x, float[1, 32] e) => (float[1, 32, 32] y) {
            a = Conv (x, w) b = Gemm (e, v) s = Add (a, b) r = Relu (s) y = Conv (r, u)
        }""",
        w=weight(32, 32, 1) * sizes[:, None, None],
        v=weight(32, 32),
        u=weight(32, 32, 1, seed=2) / sizes[:, None],
    )
    feeds = [{**feed, "e": normal(1, 32, seed=i)} for i, feed in enumerate(draws(1, 32, 32))]
    assert quantize(tmp_path, model, feeds, scheme="int8-static").sqnr(feeds) > 20


def test_a_tensor_that_was_not_watched_is_not_blamed_on_calibration(tmp_path):
    model = build(
        "(float[n, 64] x) => (float[n, 64] y) { a = MatMul (x, w) [gate] y = Mul (a, a) }",
        w=weight(64, 64),
    )
    result = quantize(tmp_path, model, draws(3, 64), scheme="w4")
    assert "not between calibrated layers" in result.layer("gate").reason
