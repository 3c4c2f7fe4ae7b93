"""The makers' own runtimes and compilers, each of which is an optional install."""

from importlib.util import find_spec

import numpy as np
import pytest

from quantry.catalog.targets import TARGETS
from quantry.engine.devices.cpu import CpuSession
from quantry.engine.devices.registry import get_device
from quantry.engine.jobs import entry_points
from quantry.engine.target_checks.compilers import find_compiler
from quantry.hosting.node_packages import find_node_package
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
    sqnr,
    weight,
)

pytestmark = pytest.mark.slow
COMPILER = TARGETS["tensorrt"].compiler
needs_qnn = pytest.mark.skipif(not find_spec("onnxruntime_qnn"), reason="It needs that wheel.")
needs_web = pytest.mark.skipif(not find_node_package("onnxruntime-web"), reason="It needs npm's.")
needs_tensorrt = pytest.mark.skipif(not find_spec(COMPILER), reason="It needs TensorRT-RTX.")


@needs_qnn
def test_qualcomms_provider_takes_every_node_and_gives_the_figures(tmp_path):
    unseen = draws(1, 64, count=12, seed=1)
    result = quantize(
        tmp_path,
        perceptron(64, 64, 16),
        draws(1, 64),
        evaluation=unseen,
        scheme="int8",
        target="qnn",
    )
    report = result.report
    assert (report.verdict, report.device.name, report.latency) == ("passed", "qnn", None)
    assert not report.target.simulated and report.offload.share == 1
    sessions = CpuSession(result.source), get_device("qnn").open(result.path)
    own = sqnr(*([session.run(feed)[0] for feed in unseen] for session in sessions))
    assert report.outputs[0].sqnr_db == pytest.approx(own, abs=0.01)


@needs_qnn
def test_a_model_that_falls_back_to_the_cpu_does_not_pass(tmp_path):
    feeds = draws(1, 64)
    free = quantize(tmp_path, perceptron(64, 64, 16), feeds, scheme="int8-static")
    data = save(tmp_path, feeds=draws(1, 64, seed=1))
    report = entry_points.compare(
        free.source, free.path, data=data, recipe=Recipe(), devices=["qnn"]
    )
    assert (report.verdict, report.offload.taken) == ("failed", 0)
    assert "leaves the rest to the CPU" in report.summary


@needs_qnn
def test_16_bit_convolutions_are_within_two_codes_of_the_simulation(tmp_path):
    text = "(float[1, 16, 8, 8] x) => (float[1, 16, 6, 6] y) { y = Conv (x, w, b) }"
    model, feeds = build(text, w=weight(16, 16, 3, 3), b=normal(16)), draws(1, 16, 8, 8, count=16)
    result = quantize(tmp_path, model, feeds, scheme="int16", target="qnn")
    step = result.nodes("DequantizeLinear")[-1].inputs[1].const_value.numpy()
    ours, theirs = (get_device(one).open(result.path).run(feeds[0])[0] for one in ("cpu", "qnn"))
    assert np.abs(ours - theirs).max() <= 2.01 * step


@needs_web
@pytest.mark.parametrize(
    ("model", "data", "scheme"),
    [
        (residual_network, images, "int8"),
        (language_model, sentences, "w4"),
        (language_model, sentences, "auto"),
    ],
)
def test_a_result_for_the_web_is_run_and_timed_under_node(tmp_path, model, data, scheme):
    report = quantize(
        tmp_path, model(), data(), scheme=scheme, target="web", budget={"sqnr_db": 12}
    ).report
    assert (report.verdict, report.kernels.verdict) == ("passed", "passed")
    assert (report.device.runtime, report.target.simulated) == ("onnxruntime-web", False)
    assert report.latency.ms > 0


@needs_tensorrt
@pytest.mark.parametrize("scheme", ["int8", "fp8", "w4", "fp16"])
def test_nvidias_own_builder_takes_each_result(tmp_path, scheme):
    model, feeds = perceptron(128, 128, 16), draws(1, 128)
    report = quantize(tmp_path, model, feeds, scheme=scheme, target="tensorrt").report
    assert report.verdict == "passed" and report.target.built_by.startswith("TensorRT-RTX")


@needs_tensorrt
def test_it_refuses_a_result_for_another_target(tmp_path):
    result = quantize(tmp_path, perceptron(128, 128, 16), draws(1, 128), scheme="int8")
    assert find_compiler(COMPILER).refusal(result.path, {})
