import numpy as np
import pytest

from quantry.engine.graph.inspect import constant
from quantry.errors import InputError
from tests.engine.graphs import build, normal
from tests.engine.runs import (
    draws,
    images,
    language_model,
    perceptron,
    quantize,
    residual_network,
    sentences,
    weight,
)

FLOORS = {"int8": 32, "int8-static": 25, "int8-dynamic": 32, "int16": 36, "fp16": 55}
FLOORS |= {"w8": 35, "w4": 16, "w2": 3}


@pytest.mark.parametrize("scheme", FLOORS)
@pytest.mark.parametrize(
    ("network", "samples"), [(residual_network, images), (language_model, sentences)]
)
def test_every_scheme_is_as_accurate_as_its_report_says(tmp_path, network, samples, scheme):
    result = quantize(tmp_path, network(), samples(), scheme=scheme)
    found = result.sqnr(samples(seed=1))
    assert found >= FLOORS[scheme]
    assert result.report.outputs[0].sqnr_db == pytest.approx(found, abs=1.5)
    assert result.report.size.bytes == result.path.stat().st_size
    assert result.report.size.ratio > 1.8
    assert result.report.kernels.verdict == "passed"
    assert result.report.target.violations == []


def test_a_convolutional_network_is_integer_from_end_to_end(tmp_path):
    result = quantize(tmp_path, residual_network(), images(), scheme="int8")
    kernels = {layer.name: layer.kernel for layer in result.report.layers if layer.kernel}
    assert kernels == dict.fromkeys(("stem", "inner", "outer"), "QLinearConv") | {"head": "QGemm"}
    assert {layer.form for layer in result.report.layers} == {"static"}
    assert result.nodes("Relu") == []
    assert result.model.graph.outputs[0].producer().op_type == "Gemm"  # the output is not rounded


@pytest.mark.parametrize("scheme", ["int8-dynamic", "w8", "w4", "w2", "fp16"])
def test_without_data_the_verdict_is_unverified(tmp_path, scheme):
    result = quantize(tmp_path, language_model(), scheme=scheme)
    assert result.report.verdict == "unverified"
    assert result.report.outputs[0].sqnr_db is None
    assert result.report.latency is not None
    assert result.sqnr(sentences()) >= FLOORS[scheme] - 2


def test_data_improves_four_bit_weights(tmp_path):
    mixing = weight(8, 64)  # correlated inputs, which error feedback can make use of
    feeds = [{"x": (f["x"] @ mixing).astype(np.float32)} for f in draws(16, 8, count=64)]
    blind, informed = (
        quantize(tmp_path, perceptron(64, 64), data, scheme="w4") for data in (None, feeds[:48])
    )
    assert informed.sqnr(feeds[48:]) > blind.sqnr(feeds[48:]) + 6
    assert "error-feedback" in informed.layer("dense0").steps


def test_smoothing_undoes_outlier_channels_and_folds_into_the_norm(tmp_path):
    model, rules = language_model(outlier=100), [{"op": "MatMul", "form": "dynamic"}]
    blind = quantize(tmp_path, model, scheme="int8-dynamic")
    smoothed = quantize(tmp_path, model, sentences(), scheme="int8", rules=rules)
    assert "smoothing" in smoothed.layer("q").steps
    assert smoothed.sqnr(sentences(seed=1)) > blind.sqnr(sentences(seed=1)) + 10
    (norm,) = smoothed.nodes("LayerNormalization")
    assert [node.op_type for node in norm.successors()] == ["DynamicQuantizeLinear"]


def test_q_k_and_v_are_one_product_and_a_tied_table_is_stored_once(tmp_path):
    result = quantize(tmp_path, language_model(), sentences(), scheme="int8")
    stored = [v for v in result.model.graph.initializers.values() if v.dtype.name == "INT8"]
    assert sorted(tuple(v.shape) for v in stored) == [(64, 128), (64, 192), (64, 200), (128, 64)]
    assert result.layer("embed").parameters == {"tied_to": "head"}


def test_outliers_and_token_scales_each_help_where_they_should(tmp_path):
    def reached(form, feeds):
        rules = [{"op": "Gemm", "form": form}]
        result = quantize(tmp_path, perceptron(64, 64), feeds[:32], scheme="int8", rules=rules)
        return result.layer("dense0").sqnr_db, result.outputs(feeds[32:])

    def error(form, feeds, rows=slice(None)):
        golden, got = reached(form, feeds)[1]
        return np.square(np.array(golden[0]) - got[0])[:, rows].mean()

    wide_channels = draws(16, 64, scale=np.r_[[300.0] * 3, [1.0] * 61])
    assert error("dynamic-outliers", wide_channels) < error("dynamic", wide_channels) / 30
    loud_token = draws(16, 64, scale=np.r_[300.0, [1.0] * 15][:, None])
    quiet = slice(1, None)
    assert error("per-token", loud_token, quiet) < error("dynamic", loud_token, quiet) / 100


@pytest.mark.parametrize("form", ["dynamic", "per-token-outliers", "w4"])
def test_a_product_takes_no_tokens_and_all_zero_ones(tmp_path, form):
    model = build(
        "(float[1, t, 64] x) => (float[1, t, 32] y) { y = MatMul (x, w) }", w=weight(64, 32)
    )
    rules = [{"op": "MatMul", "form": form}]
    result = quantize(tmp_path, model, draws(1, 5, 64), scheme="int8", rules=rules)
    feeds = [{"x": np.zeros((1, length, 64), np.float32)} for length in (0, 3)]
    empty, zeros = result.outputs(feeds)[1][0]
    assert empty.shape == (1, 0, 32)
    np.testing.assert_allclose(zeros, 0, atol=0.05)


def test_equalisation_rescues_channels_of_very_different_sizes(tmp_path, monkeypatch):
    sizes = np.geomspace(0.02, 20, 16).reshape(-1, 1, 1, 1)
    model = build(
        """(float[1, 8, 8, 8] x) => (float[1, 16, 8, 8] y) {
            [first] a = Conv (x, w1)
            b = Relu (a)
            [second] y = Conv (b, w2)
        }""",
        w1=weight(16, 8, 1, 1) * sizes,
        w2=weight(16, 16, 1, 1) / sizes.reshape(1, -1, 1, 1),
    )
    feeds = draws(1, 8, 8, 8)
    equalised = quantize(tmp_path, model, feeds, scheme="int8-static")
    monkeypatch.setattr("quantry.engine.plan.rescalings.equalising_factors", lambda *_: {})
    plain = quantize(tmp_path, model, feeds, scheme="int8-static")
    assert "equalisation" in equalised.layer("second").steps
    assert equalised.sqnr(draws(1, 8, 8, 8, seed=1)) > plain.sqnr(draws(1, 8, 8, 8, seed=1)) + 10


def test_a_bias_is_int32_at_the_product_of_the_scales_which_grow_to_fit_it(tmp_path):
    kernel, bias = weight(8, 8, 3, 3), normal(8)
    kernel[0] *= 1e-10
    text = "(float[1, 8, 6, 6] x) => (float[1, 8, 4, 4] y) { y = Conv (x, w, b) }"
    result = quantize(
        tmp_path, build(text, w=kernel, b=bias), draws(1, 8, 6, 6), scheme="int8-static"
    )
    data, weights, biases = (value.producer().inputs for value in result.nodes("Conv")[0].inputs)
    codes, steps = constant(biases[0]), constant(biases[1])
    assert codes.dtype == np.int32
    np.testing.assert_allclose(steps, constant(data[1]) * constant(weights[1]), rtol=1e-6)
    assert codes[0] * steps[0] == pytest.approx(bias[0], rel=1e-4)


def test_each_row_of_a_table_has_its_own_scale(tmp_path):
    table = normal(64, 32) * np.geomspace(1e-4, 1e4, 64)[:, None]
    model = build("(int64[n] ids) => (float[n, 32] y) { y = Gather (t, ids) }", t=table)
    (golden,), (got,) = quantize(tmp_path, model, scheme="int8-dynamic").outputs(
        [{"ids": np.arange(-32, 32)}]
    )
    assert (np.abs(got[0] - golden[0]).max(1) <= np.abs(golden[0]).max(1) / 250).all()


def test_rules_go_by_name_and_operator_and_the_last_match_wins(tmp_path):
    rules = [
        {"op": "MatMul", "scheme": "w4"},
        {"name": "[qk]", "scheme": "float"},
        {"name": "k", "op": "MatMul", "scheme": "w8", "block_size": 64},
    ]
    result = quantize(tmp_path, language_model(), sentences(), scheme="int8", rules=rules)
    forms = {name: result.layer(name).form for name in ("q", "k", "v", "embed")}
    assert forms == {"q": "float", "k": "w8", "v": "w4", "embed": "int8-rows"}
    assert result.layer("q").reason == "A rule asks for float."
    assert result.layer("k").parameters["block_size"] == 64


@pytest.mark.parametrize(
    "rule", [{"name": "nowhere*"}, {"op": "LSTM"}, {"name": "q", "op": "Relu"}]
)
def test_a_rule_that_matches_nothing_is_refused(tmp_path, rule):
    with pytest.raises(InputError) as refusal:
        quantize(tmp_path, language_model(), scheme="w8", rules=[rule | {"scheme": "float"}])
    assert refusal.value.code == "no_match"


def test_every_float_layer_has_a_reason(tmp_path):
    layers = quantize(tmp_path, language_model(), sentences(), scheme="int8").report.layers
    floats = [layer for layer in layers if layer.form == "float"]
    assert "norm" in {layer.name for layer in floats}
    assert all(layer.reason for layer in floats)


@pytest.mark.parametrize(
    ("symmetry", "signed", "never_negative"),
    [
        ("asymmetric", "uint8", "uint8"),
        ("symmetric", "int8", "int8"),
        ("symmetric-uint8", "int8", "uint8"),
        ("power-of-two", "int8", "int8"),
    ],
)
def test_symmetries(tmp_path, symmetry, signed, never_negative):
    result = quantize(tmp_path, residual_network(), images(), scheme="int8", symmetry=symmetry)
    stem = result.layer("stem").parameters
    assert (stem["input_type"], stem["output_type"]) == (signed, never_negative)
    assert (stem["input_zero_point"] == 0) == (symmetry != "asymmetric")
    scales = np.hstack([constant(node.inputs[1]) for node in result.nodes("DequantizeLinear")])
    assert (np.log2(scales) % 1 == 0).all() == (symmetry == "power-of-two")
    assert result.sqnr(images(seed=1)) > 28
    # Whatever the runtime then fails to fuse is reported.
    late = [one.name for one in result.report.layers if one.kernel in ("Conv", "FusedConv", "Gemm")]
    assert result.report.kernels.not_integer == late
    assert ("float_kernels" in result.codes) == bool(late)


def test_fp16_keeps_what_would_overflow_in_float32(tmp_path):
    model = build(
        """(float[n, 64] x) => (float[n, 64] y) {
            [small] a = MatMul (x, w)
            [square] b = Mul (a, a)
            [root] c = Sqrt (b)
            [last] y = MatMul (c, w)
        }""",
        w=weight(64, 64),
    )
    feeds = draws(2, 64, scale=400)
    for data in (feeds, None):
        result = quantize(tmp_path, model, data, scheme="fp16")
        forms = [result.layer(name).form for name in ("small", "square", "root", "last")]
        assert forms == ["fp16", "float", "float", "fp16"]
        assert "float16" in result.layer("square").reason
        assert result.sqnr(feeds) > 50


def test_layers_in_a_loop_are_profiled_and_quantized(tmp_path):
    model = build(
        """(float[1, 8, 6, 6] x) => (float[1, 8, 6, 6] y, float[3, 1, 8, 6, 6] all) {
            y, all = Loop (turns, go, x) <body = b (int64 i, bool on, float[1, 8, 6, 6] v)
                    => (bool still, float[1, 8, 6, 6] next, float[1, 8, 6, 6] seen) {
                still = Identity (on)
                [inside] c = Conv <pads = [1, 1, 1, 1]> (v, w)
                next = Tanh (c)
                seen = Neg (next)
            }>
        }""",
        turns=3,
        go=True,
        w=weight(8, 8, 3, 3),
    )
    result = quantize(tmp_path, model, draws(1, 8, 6, 6), scheme="int8-static")
    assert result.layer("inside").kernel == "QLinearConv"
    assert result.layer("inside").sqnr_db > 28
    assert result.sqnr(draws(1, 8, 6, 6, seed=1)) > 26


def test_a_mask_of_minus_infinity_is_never_put_on_a_grid(tmp_path):
    model = build(
        """(float[1, 8, 32] x) => (float[1, 8, 32] y) {
            s = MatMul (x, w1)
            [mask] m = Add (s, causal)
            p = Softmax (m)
            y = MatMul (p, w2)
        }""",
        w1=weight(32, 8),
        w2=weight(8, 32),
        causal=np.triu(np.full((8, 8), -np.inf), 1),
    )
    for target in ("cpu", "qnn"):
        result = quantize(tmp_path, model, draws(1, 8, 32), scheme="int8-static", target=target)
        assert result.sqnr(draws(1, 8, 32, seed=1)) > (30 if target == "cpu" else 20)
