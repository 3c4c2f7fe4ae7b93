from functools import partial

import onnx_ir as ir
import onnxruntime as ort
import pytest

from quantry.catalog.forms import BINARY_FORMS
from quantry.catalog.schemes import schemes_of
from quantry.catalog.targets import TARGETS
from quantry.engine.devices.cpu import CpuSession, saturates
from quantry.engine.graph.inspect import constant
from quantry.engine.jobs import entry_points as tasks
from quantry.engine.target_checks.rules import violations
from quantry.engine.target_checks.saturation import saturating_layers
from quantry.errors import InputError
from quantry.schemas.recipe import Recipe
from tests.engine.graphs import build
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
from tests.fixes.cases import covers

PAIRS = [
    (name, scheme)
    for name, target in TARGETS.items()
    for scheme in schemes_of(target)
    if name != "cpu" and scheme not in (*BINARY_FORMS, "w2")
]


@pytest.mark.slow
@pytest.mark.parametrize(("target", "scheme"), PAIRS)
def test_each_target_gets_a_model_that_keeps_its_rules(tmp_path, target, scheme):
    model, data = residual_network(), images
    # That network lacks large matmuls, and its answers differ by less than an 8-bit float's step.
    if scheme == "fp8" or (scheme == "w4" and TARGETS[target].blocks_for_matmuls_only):
        model, data = perceptron(128, 128, 16), partial(draws, 1, 128)
    result = quantize(tmp_path, model, data(count=24), scheme=scheme, target=target)
    report = result.report
    assert report.target.violations == []
    assert report.verdict == "passed"
    assert result.sqnr(data(count=8, seed=1)) > {"w4": 16, "fp8": 22}.get(scheme, 24)
    elsewhere = report.device.name != TARGETS[target].device or target == "arm"
    if elsewhere or (target == "cpu-vnni" and saturates()):
        assert report.target.simulated
        assert "simulation" in report.summary
    assert (report.latency is None) == (report.target.simulated or target == "qnn")


@pytest.mark.parametrize("target", ["openvino", "cuda", "tensorrt", "qnn"])
def test_a_language_model_for_other_targets(tmp_path, target):
    result = quantize(tmp_path, language_model(), sentences(), target=target)
    assert (result.report.verdict, result.report.target.violations) == ("passed", [])
    assert result.sqnr(sentences(seed=1)) > 24
    if not TARGETS[target].contrib:
        assert {node.domain for node in result.model.graph.all_nodes()} == {""}


def test_a_result_that_breaks_its_targets_rules_does_not_pass(tmp_path):
    model = build(
        """(float[1, 64] x) => (float[1, 64] y) <bool go = {1}> {
            a = MatMul (x, w)
            positive = ReduceMax <keepdims = 0> (a)
            test = Greater (positive, positive)
            y = If (test) <then_branch = t () => (float[1, 64] p) { p = Neg (a) },
                           else_branch = e () => (float[1, 64] q) { q = Abs (a) }>
        }""",
        w=weight(64, 64),
    )
    result = quantize(tmp_path, model, draws(1, 64), scheme="int8", target="qnn", devices=["cpu"])
    assert result.report.deciding.held and result.report.verdict == "failed"
    assert "breaks a rule of target qnn" in result.report.summary
    assert "target_rules" in result.codes


@covers("To choose others, give each input a `shape`")
@pytest.mark.parametrize("target", ["nnapi", "qnn"])
def test_free_axes_are_fixed_from_the_samples_or_the_recipe(tmp_path, target, words):
    def result(**recipe):
        model, feeds = perceptron(64, 64), draws(2, 64)
        return quantize(
            tmp_path, model, feeds, scheme="int8", target=target, devices=["cpu"], **recipe
        )

    sampled, asked = result(), result(inputs=[{"name": "x", "shape": [4, 64]}])
    for found, rows in ((sampled, 2), (asked, 4)):
        assert (found.report.verdict, found.report.target.shapes) == ("passed", {"x": [rows, 64]})
        graph = found.model.graph
        assert graph.inputs[0].shape == graph.outputs[0].shape == [rows, 64]
        assert any(words in one.message for one in found.report.warnings)


def test_samples_that_fit_no_one_shape_are_refused_with_the_cause(tmp_path):
    feeds = [{"ids": one["ids"][:, : 4 + at % 5]} for at, one in enumerate(sentences())]
    with pytest.raises(InputError, match="needs fixed shapes"):
        quantize(tmp_path, language_model(), feeds, scheme="int8", target="nnapi")


@pytest.mark.parametrize("network", ["convolutions", "matmuls"])
def test_nnapi_gets_no_group_that_it_refuses_even_after_optimising(tmp_path, network):
    model, data = {
        "convolutions": (residual_network(), images),
        "matmuls": (language_model(), sentences),
    }[network]
    result = quantize(tmp_path, model, data(), scheme="int8", target="nnapi")
    assert (result.report.verdict, result.report.target.violations) == ("passed", [])
    assert {layer.form for layer in result.report.layers if layer.name in ("inner", "up")} == {
        "static"
    }
    options = ort.SessionOptions()  # a provider is offered the graph after this level
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(tmp_path / "offered.onnx")
    CpuSession(result.path, options=options)
    assert violations(ir.load(tmp_path / "offered.onnx"), TARGETS["nnapi"]) == []
    assert not result.nodes("Sum")


@pytest.mark.parametrize(
    ("target", "scheme", "op", "grid"),
    [
        ("nnapi", "int8", "Softmax", 1 / 256),
        ("qnn", "int16", "Sigmoid", 1 / 65536),
        ("qnn", "int16", "HardSigmoid", 1 / 65536),
    ],
)
def test_an_activation_gets_the_scale_that_its_target_fixes(tmp_path, target, scheme, op, grid):
    model = build(
        "(float[1, 8, 4, 4] x) => (float[1, 8, 4, 4] y) "
        f"{{ a = Conv (x, w) s = {op} (a) y = Conv (s, w) }}",
        w=weight(8, 8, 1, 1),
    )
    result = quantize(tmp_path, model, draws(1, 8, 4, 4), scheme=scheme, target=target)
    (quantizer,) = result.nodes(op)[0].successors()
    assert [constant(value) for value in quantizer.inputs[1:]] == [grid, 0]


def test_fp8_is_symmetric_qdq_around_the_layers_that_have_such_kernels(tmp_path):
    result = quantize(tmp_path, residual_network(), images(), scheme="fp8", target="tensorrt")
    assert (result.report.kernels.verdict, result.report.target.violations) == ("passed", [])
    assert [result.layer(name).form for name in ("stem", "inner", "head")] == [
        "float",
        "fp8",
        "fp8",
    ]
    types = {node.attributes.get_int("output_dtype") for node in result.nodes("QuantizeLinear")}
    assert types == {ir.DataType.FLOAT8E4M3FN}
    assert 22 < result.sqnr(images(seed=1)) < 45


def test_only_the_vnni_target_uses_weights_that_can_saturate(tmp_path):
    for target, saturating in (("cpu", False), ("cpu-vnni", True)):
        result = quantize(tmp_path, residual_network(), images(), scheme="int8", target=target)
        assert bool(saturating_layers(result.model)) == saturating
        assert ("can_saturate" in result.codes) == saturating


def test_a_job_is_verified_on_every_device_that_it_names(tmp_path):
    devices = ["reference", "cpu", "openvino"]
    report = quantize(
        tmp_path, residual_network(), images(16), scheme="int8", devices=devices
    ).report
    assert [report.device.name, *(one.device.name for one in report.verifications)] == [
        "cpu",
        "reference",
        "openvino",
    ]
    for other in report.verifications:
        assert (other.verdict, other.kernels.verdict) == ("passed", "passed")
        assert other.outputs[0].sqnr_db == pytest.approx(report.outputs[0].sqnr_db, abs=2)


def compare(folder, model, other, feeds, **recipe):
    data = save(folder, feeds=feeds)
    return tasks.compare(model, other, data=data, recipe=Recipe.model_validate(recipe))


def test_compare_judges_another_tools_model(tmp_path):
    from onnxruntime.quantization import quantize_dynamic

    source, other = save(tmp_path, language_model()), tmp_path / "other.onnx"
    quantize_dynamic(source, other, reduce_range=True)
    report = compare(tmp_path, source, other, sentences())
    reached = report.outputs[0].sqnr_db
    assert (report.verdict, report.samples.verdict, report.kernels.verdict) == (
        "passed",
        48,
        "passed",
    )
    assert report.size.bytes == other.stat().st_size
    strict = compare(tmp_path, source, other, sentences(), budget={"sqnr_db": reached + 1})
    assert (strict.verdict, strict.outputs[0].missed) == ("failed", ["sqnr_db"])

    quantize_dynamic(source, other)
    warnings = compare(tmp_path, source, other, sentences()).warnings
    assert "can_saturate" in {warning.code for warning in warnings}


def test_compare_refuses_a_model_with_other_inputs(tmp_path):
    models = save(tmp_path, language_model()), save(tmp_path, perceptron(8, 8))
    with pytest.raises(InputError, match=r"takes \['ids'\], but the other takes \['x'\]"):
        compare(tmp_path, *models, sentences())


@pytest.mark.parametrize("scheme", ["int8", "int8-static"])
def test_a_perceptron_of_fixed_shape_is_right_on_openvino(tmp_path, scheme):
    model = perceptron(64, 64, 64, 16)
    for value in (*model.graph.inputs, *model.graph.outputs):
        value.shape = ir.Shape([3, value.shape[1]])
    report = quantize(tmp_path, model, draws(3, 64), scheme=scheme, target="openvino").report
    assert (report.device.name, report.kernels.verdict) == ("openvino", "passed")
    assert report.outputs[0].sqnr_db > 30
