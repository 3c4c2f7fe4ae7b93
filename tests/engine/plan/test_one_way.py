"""Observing changes no model, and a reason comes from whatever made the decision."""

import numpy as np
import onnx_ir as ir
import pytest

from quantry.catalog.targets import TARGETS
from quantry.engine.data.samples import Sample, Samples
from quantry.engine.emit.emit import emit
from quantry.engine.passes.prepare import prepare
from quantry.engine.plan.choices import Choice
from quantry.engine.plan.constraints import Constraints
from quantry.engine.plan.plan import Selection
from quantry.engine.plan.planning import make_planner
from tests.engine.graphs import build, normal, run
from tests.engine.runs import draws, quantize, sqnr, weight


def test_rescalings_are_data_in_the_plan_and_the_prepared_model_stays_as_it_is(context):
    sizes = np.r_[np.ones(14), 30, 50].reshape(-1, 1, 1, 1)
    text = """(float[1, 8, 8, 8] x) => (float[1, 16, 8, 8] y) {
        a = Conv (x, w1) b = Relu (a) y = Conv (b, w2)
    }"""
    first, second = weight(16, 8, 1, 1) * sizes, weight(16, 16, 1, 1) / sizes.reshape(1, -1, 1, 1)
    model, feeds = prepare(build(text, w1=first, w2=second), [], context), draws(1, 8, 8, 8)
    before = ir.to_proto(model).SerializeToString()
    choice = Choice("int8-static", "mse", "asymmetric", 32)
    constraints = Constraints(TARGETS["cpu"], choice, {}).covering(model)
    samples = Samples(lambda index: Sample(feeds[index]), range(48), [""] * 48)
    planner = make_planner(model, constraints, samples, None, [], context)
    plan = planner.plan(Selection(dict.fromkeys(planner.options, "static")))
    quantized = emit(model, plan).model
    assert plan.rescalings.equalised
    assert ir.to_proto(model).SerializeToString() == before
    assert sqnr(run(model, feeds[0]), run(quantized, feeds[0])) > 28


def test_no_reason_speaks_of_a_search_that_did_not_run(tmp_path):
    text = """(float[1, 8, 4, 4] x) => (float[1, 8, 8, 8] y) {
        r = RandomNormalLike (x) a = Add (x, r) [up] y = ConvTranspose <strides = [2, 2]> (a, w)
    }"""
    result = quantize(tmp_path, build(text, w=weight(8, 8, 2, 2)), draws(1, 8, 4, 4))
    assert result.report.search is None
    assert result.layer("up").reason.startswith("No search ran")


@pytest.mark.parametrize(
    ("array", "reason"),
    [
        (normal(8, 8), "The weight has 64 values; the minimum is 256."),
        (normal(32, 8) * 1e20, "The weight's largest magnitude is"),
    ],
)
def test_a_constant_that_is_no_layer_has_the_one_reason_that_applies(tmp_path, array, reason):
    text = f"(float[8, 4] x) => (float[{len(array)}, 4] y) {{ [left] y = MatMul (w, x) }}"
    result = quantize(tmp_path, build(text, w=array), scheme="w8")
    assert result.layer("left").reason.startswith(reason)
