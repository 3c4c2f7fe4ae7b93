"""An accurate model that gained nothing does not pass, and the summary leads with that."""

import numpy as np

from tests.engine.graphs import build, normal
from tests.engine.runs import draws, perceptron, quantize, weight


def test_a_model_with_no_weights_fails(tmp_path):
    model = build("(float[n, 8] x) => (float[n, 8] y) { y = Tanh (x) }")
    report = quantize(tmp_path, model, draws(2, 8), scheme="int8").report
    assert report.verdict == "failed"
    assert report.summary.startswith("Nothing was quantized")


def test_a_model_that_would_grow_is_handed_back_as_it_came(tmp_path):
    result = quantize(tmp_path, perceptron(4, 4, 2), draws(2, 4), scheme="int8")
    assert result.path.read_bytes() == result.source.read_bytes()
    assert result.report.verdict == "failed"
    assert result.codes & {"no_gain", "nothing_quantized"}
    assert {layer.form for layer in result.report.layers} == {"float"}


def test_a_scheme_that_names_a_format_gives_it_even_if_the_file_grows(tmp_path):
    result = quantize(tmp_path, perceptron(4, 4, 2), draws(2, 4), scheme="int8-static")
    assert result.nodes("QuantizeLinear")
    assert result.report.verdict == "failed"
    assert result.report.summary.startswith("Quantizing gained nothing: the file grew")


def test_the_summary_leads_with_weights_that_stayed_in_float(tmp_path):
    rules = [{"name": "dense1", "scheme": "float"}]
    result = quantize(tmp_path, perceptron(64, 128, 192), draws(2, 64), scheme="w8", rules=rules)
    assert result.report.verdict == "passed"
    assert result.report.summary.startswith("75% of the weights stayed in float.")


def test_a_large_constant_that_no_layer_holds_is_stored_in_8_bits(tmp_path):
    model = build(
        "(float[n, 64, 64] x) => (float[n, 64, 64] y) { a = Add (x, positions) y = Tanh (a) }",
        positions=normal(64, 64),
    )
    result = quantize(tmp_path, model, draws(1, 64, 64, count=24), scheme="int8")
    assert result.report.verdict == "passed"
    assert result.report.size.ratio > 3
    assert result.sqnr(draws(1, 64, 64, count=4, seed=1)) > 35


def test_weights_that_a_loop_carries_are_stored_in_8_bits(tmp_path):
    model = build(
        """(float[2, 64] x) => (float[2, 64] y) {
            y, unused = Loop (turns, "", x, w) <body = step (int64 i, bool go, float[2, 64] h,
                    float[64, 64] carried) => (bool on, float[2, 64] next, float[64, 64] same) {
                on = Identity (go) same = Identity (carried) next = MatMul (h, carried)
            }>
        }""",
        turns=2,
        w=weight(64, 64),
    )
    result = quantize(tmp_path, model, draws(2, 64), scheme="int8")
    assert result.report.size.ratio > 2.5
    assert result.sqnr(draws(2, 64, seed=1)) > 33


def test_a_constant_that_is_compared_keeps_its_values(tmp_path):
    edges = normal(64, 64)
    model = build(
        "(float[64, 64] x) => (bool[64, 64] y) { y = Equal (x, edges) }", edges=edges.copy()
    )
    result = quantize(tmp_path, model, draws(64, 64, count=12), scheme="int8")
    assert np.all(result.outputs([{"x": edges}])[1][0])
