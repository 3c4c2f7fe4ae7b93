"""What the samples never excited is quantized safely, and said in the summary."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from quantry.engine.calibration.quiet_samples import quiet_weight
from quantry.engine.calibration.silent_channels import assumed_variance
from tests.engine.graphs import build, normal
from tests.engine.runs import draws, perceptron, quantize, sqnr, weight


def recurrent_cell():
    return build(
        """(float[1, 64] x, float[1, 64] state) => (float[1, 64] next) {
            both = Concat <axis = 1> (x, state)
            [cell] a = MatMul (both, w)
            b = Tanh (a)
            [out] next = MatMul (b, v)
        }""",
        w=weight(128, 128),
        v=weight(128, 64),
    )


@pytest.mark.parametrize(("scheme", "least_db"), [("int8", 30), ("w8", 35), ("w4", 14)])
def test_a_state_that_was_always_zero_is_named_and_still_works(tmp_path, scheme, least_db):
    zero = {"state": np.zeros((1, 64), np.float32)}
    result = quantize(tmp_path, recurrent_cell(), [f | zero for f in draws(1, 64)], scheme=scheme)
    assert "The input 'state' was empty or all zeros" in result.report.summary
    states = draws(1, 64, seed=2, name="state")
    assert result.sqnr(list(map(dict.__or__, draws(1, 64, seed=1), states))) > least_db


def branching():
    return build(
        """(float[1, 64] x, bool later) => (float[1, 64] y) {
            y = If (later) <
                then_branch = a () => (float[1, 64] p) { [cached] p = MatMul (x, w) },
                else_branch = b () => (float[1, 64] q) { [first] q = MatMul (x, v) }>
        }""",
        w=weight(64, 64),
        v=weight(64, 64, seed=1),
    )


@pytest.mark.parametrize("both", [False, True])
def test_layers_in_a_branch_that_never_ran_are_counted(tmp_path, both):
    feeds = [f | {"later": np.array(both and i % 2 == 0)} for i, f in enumerate(draws(1, 64))]
    result = quantize(tmp_path, branching(), feeds, scheme="int8")
    assert ("1 of its 2 layers never ran" in result.report.summary) != both
    assert ("layers_not_exercised" in result.codes) != both


def test_only_silent_channels_are_assumed_to_vary():
    variance = np.array([4.0, 0.0, 4.0, 0.0], np.float32)
    mean = np.array([0.0, 0.0, 0.0, 2.0], np.float32)
    assert assumed_variance(mean, variance).tolist() == [0, 4, 0, 0]


@given(st.lists(st.floats(1e-6, 1e6), min_size=1, max_size=40))
def test_the_weight_of_quiet_samples_depends_on_their_spread_alone(powers):
    assert 1 <= quiet_weight(powers) <= 100
    assert quiet_weight(powers) == quiet_weight([4 * power for power in reversed(powers)])
    assert quiet_weight(powers[:1] * 5) == 1


def test_auto_finds_a_model_that_serves_the_quiet_samples_too(tmp_path):
    model = build(
        """(float[1, 16, 8, 8] x) => (float[1, 16, 8, 8] y) {
            a = Conv <pads = [1, 1, 1, 1]> (x, w) b = Relu (a) y = Conv <pads = [1, 1, 1, 1]> (b, v)
        }""",
        w=weight(32, 16, 3, 3),
        v=weight(16, 32, 3, 3),
    )
    feeds = draws(1, 16, 8, 8, count=120)
    for feed in feeds[::10]:
        feed["x"] *= 100
    result = quantize(tmp_path, model, feeds, budget={"sqnr_db": 20})
    assert result.report.verdict == "passed"
    assert result.sqnr(draws(1, 16, 8, 8, count=8, seed=1)) > 17


def test_random_operators_are_checked_on_the_searchs_samples_too(tmp_path):
    model = build(
        """(float[1, 64] x, float[1] level) => (float[1, 64] y) {
            a = MatMul (x, w) n = RandomNormalLike (a) m = Mul (n, level) y = Add (a, m)
        }""",
        w=normal(64, 64),
    )
    noisy = [feed | {"level": np.ones(1, np.float32)} for feed in draws(1, 64)]
    quiet = [feed | {"level": np.zeros(1, np.float32)} for feed in draws(1, 64, seed=1)]
    result = quantize(tmp_path, model, noisy, evaluation=quiet)
    assert result.report.verdict == "passed"
    assert result.report.search is None
    assert "no_search" in result.codes


@pytest.mark.parametrize(
    "recipe", [{"scheme": "int8"}, {}, {"rules": [{"op": "Gemm", "form": "dynamic"}]}]
)
def test_a_batch_of_loud_and_quiet_rows_is_served_or_warned_of(tmp_path, recipe):
    feeds = draws(1, 64, count=120)
    for feed in feeds[::10]:
        feed["x"] *= 100
    result = quantize(tmp_path, perceptron(64, 128, 16), feeds, **recipe)
    batch = {"x": np.concatenate([feed["x"] for feed in feeds[:10]])}
    [[golden]], [[got]] = result.outputs([batch])
    warned = "does not hold for batches" in result.report.summary
    assert warned == ("rules" in recipe)
    assert warned or sqnr(golden[1:], got[1:]) > 22
