"""Quantizing with random models, rejected samples, odd outputs and nothing left to judge on."""

import numpy as np
import onnx
import pytest

from quantry.engine.graph.inspect import constant
from quantry.engine.jobs import entry_points as tasks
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
