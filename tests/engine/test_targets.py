from functools import partial

import onnx_ir as ir
import pytest

from quantry.catalog.forms import BINARY_FORMS
from quantry.catalog.schemes import schemes_of
from quantry.catalog.targets import TARGETS
from quantry.engine.devices.cpu import saturates
from quantry.engine.graph.inspect import constant
from quantry.engine.jobs import entry_points as tasks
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
    if scheme == "w4" and TARGETS[target].blocks_for_matmuls_only:  # which that network lacks
        model, data = perceptron(128, 128, 16), partial(draws, 1, 128)
    result = quantize(tmp_path, model, data(count=24), scheme=scheme, target=target)
    report = result.report
    assert report.target.violations == []
    assert report.verdict == "passed"
    assert result.sqnr(data(count=8, seed=1)) > (16 if scheme == "w4" else 24)
    if report.device.name != TARGETS[target].device or (target == "cpu-vnni" and saturates()):
        assert report.target.simulated
        assert "simulation" in report.summary
    assert (report.latency is None) == report.target.simulated


@pytest.mark.parametrize("target", ["openvino", "cuda", "tensorrt", "qnn"])
def test_a_language_model_for_other_targets(tmp_path, target):
    result = quantize(tmp_path, language_model(), sentences(), target=target)
    assert (result.report.verdict, result.report.target.violations) == ("passed", [])
    assert result.sqnr(sentences(seed=1)) > 24
    if not TARGETS[target].contrib:
        assert {node.domain for node in result.model.graph.all_nodes()} == {""}


def test_what_a_target_cannot_take_is_reported(tmp_path):
    result = quantize(tmp_path, perceptron(64, 64), draws(2, 64), scheme="int8", target="nnapi")
    assert any("shape" in broken for broken in result.report.target.violations)
    assert "target_rules" in result.codes


@pytest.mark.parametrize(
    ("target", "scheme", "grid"), [("nnapi", "int8", 1 / 256), ("qnn", "int16", 1 / 65536)]
)
def test_a_sigmoid_gets_the_scale_that_its_target_fixes(tmp_path, target, scheme, grid):
    model = build(
        "(float[1, 8, 4, 4] x) => (float[1, 8, 4, 4] y) "
        "{ a = Conv (x, w) s = Sigmoid (a) y = Conv (s, w) }",
        w=weight(8, 8, 1, 1),
    )
    result = quantize(tmp_path, model, draws(1, 8, 4, 4), scheme=scheme, target=target)
    (quantizer,) = result.nodes("Sigmoid")[0].successors()
    assert [constant(value) for value in quantizer.inputs[1:]] == [grid, 0]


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
