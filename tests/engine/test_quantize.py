import numpy as np
import onnx
import pytest

from quantry.engine.graph.inspect import constant
from quantry.engine.jobs import entry_points as tasks
from quantry.errors import InputError
from quantry.schemas.recipe import Recipe
from tests.engine.graphs import build, normal
from tests.engine.runs import (
    draws,
    images,
    language_model,
    perceptron,
    quantize,
    residual_network,
    save,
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


def test_a_random_model_is_not_comparable_rather_than_inaccurate(tmp_path):
    text = """(float[n, 64] x) => (float[n, 64] y) {
        r = RandomNormalLike (x)
        a = Add (x, r)
        y = MatMul (a, w)
    }"""
    result = quantize(tmp_path, build(text, w=weight(64, 64)), draws(2, 64))
    assert result.report.verdict == "unverified"
    assert "not comparable" in result.report.summary
    assert "not_comparable" in result.codes
    assert result.report.size.ratio > 2


@pytest.mark.parametrize(("level", "verdict"), [(0, "passed"), (0.01, "unverified")])
def test_a_random_model_is_verified_on_samples_that_silence_it(tmp_path, level, verdict):
    text = """(float[n, 64] x, float[1] level) => (float[n, 64] y) {
        r = RandomNormalLike (x)
        s = Mul (r, level)
        a = Add (x, s)
        y = MatMul (a, w)
    }"""
    feeds = [feed | {"level": np.float32([level])} for feed in draws(2, 64)]
    result = quantize(tmp_path, build(text, w=weight(64, 64)), feeds, scheme="int8")
    assert result.report.verdict == verdict
    assert ("not_comparable" in result.codes) == bool(level)


def test_external_data_comes_back_beside_the_model(tmp_path):
    source = save(tmp_path, perceptron(64, 128, 64))
    onnx.save(onnx.load(source), source, save_as_external_data=True, location="weights.bin")
    result = quantize(tmp_path, source, draws(4, 64), scheme="int8")
    data = result.path.with_name("out.onnx.data")
    assert result.report.size.bytes == result.path.stat().st_size + data.stat().st_size
    assert result.sqnr(draws(4, 64, seed=1)) > 32


def test_samples_that_the_model_rejects_fail_before_any_heavy_work(tmp_path):
    stages = []
    with pytest.raises(InputError, match="float model fails on a sample"):
        tasks.quantize(
            save(tmp_path, language_model()),
            tmp_path / "out.onnx",
            data=save(tmp_path, feeds=[{"ids": feed["ids"] + 900} for feed in sentences()]),
            recipe=Recipe(),
            progress=lambda stage, _: stages.append(stage),
        )
    assert stages == ["read"]


@pytest.mark.parametrize("task", [tasks.quantize, tasks.profile])
def test_a_late_calibration_sample_that_the_model_rejects_is_bad_input(tmp_path, task):
    feeds = [*sentences(8), {"ids": np.full((1, 5), 900)}]
    unseen = {"evaluation": save(tmp_path, feeds=sentences(4, seed=1))}
    with pytest.raises(InputError, match=r"float model fails on a sample \(ids \[1, 5\]\)"):
        task(
            save(tmp_path, language_model()),
            tmp_path / "out",
            data=save(tmp_path, feeds=feeds),
            recipe=Recipe(scheme="int8"),
            **(unseen if task is tasks.quantize else {}),
        )


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_an_input_that_is_one_huge_constant_gets_finite_weights_and_a_histogram(tmp_path):
    feeds = [{"x": np.full((rows, 16), 1e20, np.float32)} for rows in range(1, 13)]
    result = quantize(tmp_path, perceptron(16, 16, 4), feeds, scheme="int8")
    histogram = result.layer("dense0").histogram
    assert histogram.low < 1e20 < histogram.high
    stored = result.model.graph.initializers.values()
    assert all(np.isfinite(constant(value)).all() for value in stored)


def test_progress_never_goes_back(tmp_path):
    shares = []
    tasks.quantize(
        save(tmp_path, residual_network()),
        tmp_path / "out.onnx",
        data=save(tmp_path, feeds=images()),
        recipe=Recipe(),
        progress=lambda _, share: shares.append(round(share, 9)),
    )
    assert shares == sorted(shares)
    assert (shares[0], shares[-1]) == (0, 1)


@pytest.mark.parametrize(
    "budget", [{"budget": {"cosine": 0.9}}, {"outputs": [{"name": "*", "budget": {"cosine": 0.9}}]}]
)
def test_any_budget_is_refused_when_no_sample_is_left_to_check_it(tmp_path, budget):
    with pytest.raises(InputError, match="no sample is left"):
        quantize(tmp_path, perceptron(8, 8), draws(2, 8, count=1), scheme="int8", **budget)


def test_agreement_gets_a_verdict_whatever_the_output_is_called(tmp_path):
    job = tmp_path, perceptron(64, 64, 10), draws(1, 64)
    result = quantize(*job, scheme="w8", budget={"agreement": 0.8})
    assert (result.report.verdict, result.report.outputs[0].class_axis) == ("passed", 1)
    assert "class_axis_recognised" in result.codes
    with pytest.raises(InputError, match="applies to none"):
        quantize(*job, budget={"agreement": 0.8}, outputs=[{"name": "*", "class_axis": False}])


def test_float16_layers_have_their_errors_in_the_report(tmp_path):
    report = quantize(tmp_path, residual_network(), images(), scheme="fp16").report
    weighted = [one for one in report.layers if one.op in ("Conv", "Gemm")]
    assert {one.form for one in weighted} == {"fp16"}
    assert all(50 < one.sqnr_db < 90 and one.accumulated_sqnr_db < 90 for one in weighted)
