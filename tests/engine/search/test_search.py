import numpy as np
import pytest

from quantry.engine.search.sensitivity import SensitivityProbe
from quantry.engine.search.trials import choose
from tests.engine.awkward import CASES
from tests.engine.graphs import build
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


def test_a_tighter_budget_is_met_with_a_larger_model(tmp_path):
    sizes = []
    for floor in (8, 20, 35, 55):
        budget = {"sqnr_db": floor}
        result = quantize(tmp_path, language_model(), sentences(96), goal="size", budget=budget)
        assert result.report.verdict == "passed"
        assert result.sqnr(sentences(seed=1)) > floor - 1
        sizes.append(result.report.size.bytes)
    assert sizes == sorted(set(sizes))


def test_a_table_that_float16_holds_exactly_matters_no_more_for_that(tmp_path, monkeypatch):
    measure, found = SensitivityProbe.measure, []

    def recording(*arguments, **options):
        measured = measure(*arguments, **options)
        found.extend(value for layer, value in measured.items() if layer.op == "Gather")
        return measured

    monkeypatch.setattr(SensitivityProbe, "measure", recording)
    text = "(int64[1, t] ids) => (float[1, t, 64] y) { e = Gather (table, ids) y = MatMul (e, w) }"
    for precision in (np.float32, np.float16):
        table = weight(200, 64).astype(precision).astype(np.float32)
        quantize(tmp_path, build(text, table=table, w=weight(64, 64)), sentences())
    ordinary, exact = found
    assert exact == pytest.approx(ordinary, rel=0.2)


def test_the_report_lists_the_candidates_and_three_sets_of_samples(tmp_path):
    report = quantize(tmp_path, residual_network(), images(64)).report
    assert report.samples.model_dump() == {"calibration": 32, "search": 16, "verdict": 16}
    (chosen,) = [one for one in report.search.candidates if one.chosen]
    assert chosen.within_budget
    assert (chosen.bytes, chosen.recipe) == (report.size.bytes, report.recipe)
    assert any(one.frontier for one in report.search.candidates)
    assert report.recipe.budget.sqnr_db == 25


@pytest.mark.parametrize(
    ("network", "samples", "recipe"),
    [
        (residual_network, images, {"budget": {"sqnr_db": 42}}),
        (residual_network, images, {"goal": "size"}),
        (language_model, sentences, {"budget": {"sqnr_db": 38}}),
        (language_model, sentences, {"goal": "size", "target": "cuda"}),
        (language_model, sentences, {"target": "qnn"}),
    ],
)
def test_the_reported_recipe_builds_the_same_model_again(tmp_path, network, samples, recipe):
    first = quantize(tmp_path, network(), samples(), **recipe)
    again = quantize(tmp_path, network(), samples(), **first.report.recipe.model_dump())
    assert again.report.search is None
    assert again.path.read_bytes() == first.path.read_bytes()
    assert again.report.outputs == first.report.outputs


def test_a_budget_out_of_reach_fails_with_the_closest_model_and_the_layers_to_blame(tmp_path):
    result = quantize(tmp_path, perceptron(64, 64, 64), draws(4, 64), budget={"sqnr_db": 130})
    report = result.report
    assert report.verdict == "failed"
    assert report.size.ratio > 1.05
    assert result.sqnr(draws(4, 64, seed=1)) > 60
    assert report.search.blame[0] in ("dense0", "dense1")
    assert report.search.blame[0] in report.summary


def test_the_layer_that_matters_gets_the_bits(tmp_path):
    model = build(
        """(float[n, 128] x) => (float[n, 128] y) {
            [loud] a = MatMul (x, w1)
            t = Tanh (x)
            [faint] b = MatMul (t, w2)
            s = Sin (b)
            c = Mul (s, little)
            y = Add (a, c)
        }""",
        w1=weight(128, 128),
        w2=weight(128, 128, seed=1),
        little=0.01,
    )
    result = quantize(
        tmp_path, model, draws(8, 128), goal="size", budget={"sqnr_db": 33}, block_size=32
    )
    assert result.layer("faint").form == "w2"
    assert result.layer("loud").parameters["weight_bits"] == 6  # the fewest that give 33 dB


def test_rules_bind_the_search(tmp_path):
    rules = [{"name": "dense1", "scheme": "float"}]
    result = quantize(tmp_path, perceptron(64, 64, 64), draws(4, 64), goal="size", rules=rules)
    assert (result.layer("dense0").form != "float", result.layer("dense1").form) == (True, "float")


def test_a_time_limit_stops_with_the_best_so_far(tmp_path):
    result = quantize(tmp_path, language_model(), sentences(), time_limit=1e-3, goal="size")
    assert result.report.search.timed_out
    assert len(result.report.search.candidates) == 1
    assert "time_limit" in result.codes


def test_a_model_with_no_weights_fails_and_says_why(tmp_path):
    result = quantize(
        tmp_path, build("(float[n, 4] x) => (float[n, 4] y) { y = Tanh (x) }"), draws(2, 4)
    )
    assert result.report.verdict == "failed"
    assert "no weights" in result.report.summary


class Tried:
    """What `choose` looks at, with speeds that no busy machine can disturb."""

    def __init__(self, speedup, slack, size=100, gains=True):
        self.speedups = tuple(speedup * np.array([0.97, 1, 1.03]))
        self.slack_db, self.passes, self.bytes, self.is_gain = slack, slack >= 0, size, gains
        self.cost, self.latency = size, speedup


def test_the_fastest_that_passes_is_chosen_and_ties_go_to_accuracy():
    fast, as_fast, slow, wrong = Tried(2.0, 1), Tried(1.95, 4), Tried(1.5, 9), Tried(3.0, -1)
    assert choose([fast, slow, wrong], by_latency=True) is fast
    assert choose([fast, as_fast, slow, wrong], by_latency=True) is as_fast


def test_a_model_slower_than_float_is_never_chosen_over_one_that_gains():
    slower, missing = Tried(0.8, 10, gains=False), Tried(1.0, -2)
    assert choose([slower, missing], by_latency=True) is missing


def test_layers_that_share_weights_take_one_form_and_are_stored_once(tmp_path):
    body = " ".join(f"m{i} = MatMul (t{i}, w) t{i + 1} = Tanh (m{i})" for i in range(4))
    model = build(f"(float[n, 128] t0) => (float[n, 128] t4) {{ {body} }}", w=weight(128, 128))
    result = quantize(tmp_path, model, draws(8, 128, name="t0"), goal="size")
    assert result.report.verdict == "passed"
    assert result.report.size.ratio > 2.8


def test_a_layer_that_no_sample_reached_keeps_eight_bits(tmp_path):
    case = CASES["branch-unseen-in-calibration"]()
    result = quantize(tmp_path, case.model, case.calibration, goal="size", budget={"sqnr_db": 5})
    matmuls = [one for one in result.report.layers if one.op == "MatMul"]
    bits = {one.sqnr_db is not None: one.parameters["weight_bits"] for one in matmuls}
    assert bits == {True: 2, False: 8}
