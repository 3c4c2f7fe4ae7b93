import numpy as np
import pytest

from quantry.engine.context import Context
from quantry.engine.graph.layers import Layer, Weight
from quantry.engine.sequential.paired_run import Pair, PairedRun
from quantry.engine.sequential.planner import SequentialPlanner
from quantry.engine.sequential.regression import Rows, corrected
from quantry.engine.sequential.rows import LayerRows
from tests.engine.graphs import build, normal
from tests.engine.llamas import llama, texts
from tests.engine.runs import draws, perceptron, quantize, weight


def correction(matrix, fitted, held_out, blocks=1):
    layer = Layer("MatMul", (Weight("w", 1, matrix, (0, 1), 1, "y"),), ())
    means = Rows(*np.zeros((2, 1, len(matrix)), np.float32))
    moved = corrected(layer, fitted.hessian(blocks), fitted, held_out, means)
    return moved and moved.matrix() - matrix


def test_blocks_of_channels_that_say_the_same_do_not_both_correct_an_error():
    matrix, half = normal(16, 8), normal(600, 8, seed=1)
    given = np.hstack([half, half])
    rows = [Rows(given[part], given[part] / 10) for part in (slice(500), slice(500, None))]
    wanted, moved = given @ matrix / 10, correction(matrix, *rows, blocks=2)
    assert np.square(given @ moved - wanted).sum() < np.square(wanted).sum() / 100


@pytest.mark.parametrize("columns", [8, 40])
def test_a_regression_undoes_an_error_that_the_inputs_show(columns):
    matrix, exact = normal(16, columns), normal(600, 16, seed=1)
    given = exact @ (np.eye(16, dtype=np.float32) + normal(16, 16, seed=2) / 30)
    rows = [Rows(given[part], (exact - given)[part]) for part in (slice(500), slice(500, None))]
    moved = correction(matrix, *rows)
    before, after = (np.square(exact @ matrix - given @ w).sum() for w in (matrix, matrix + moved))
    assert after < before / 100


def test_a_regression_that_fails_on_held_out_rows_is_dropped():
    inputs = normal(200, 16)
    assert correction(normal(16, 8), Rows(inputs, inputs / 10), Rows(inputs, -inputs / 10)) is None


def test_padding_is_left_out_and_a_huge_token_counts_less():
    sample = np.ones((1, 4, 2), np.float32)
    sums = sample * np.float32([1, 10, 1, 1])[:, None]
    pair = Pair([sample] * 8, [sample] * 8)
    rows = LayerRows.of(
        pair, pair, ([sums / 2] * 8,) * 2, [np.array([[1, 1, 1, 0]])] * 8, centred=False
    )
    assert (len(rows.fitted.inputs), len(rows.held_out.inputs)) == (21, 3)
    small, huge, _ = rows.held_out.inputs[:, 0]
    assert small / huge == pytest.approx(10)


def test_a_paired_run_carries_on_from_what_the_caller_gives(tmp_path):
    model = build(
        """(float[2] x) => (float[2] y) {
            a = Neg (x) [own] b = Relu (a) c = Add (b, a) [last] y = Abs (c)
        }"""
    )
    _, own, add, last = model.graph
    run = PairedRun(model, [{"x": np.float32([1, -2])}], [own, last], [], Context(tmp_path))
    assert not run.can_compute(add.outputs[0])
    assert run.compute(own.inputs[0]).rounded[0].tolist() == [-1, 2]
    run.give([own], Pair([np.float32([0, 2])], [np.float32([0, 3])]))
    assert [side[0].tolist() for side in run.compute(add.outputs[0])] == [[-1, 4], [-1, 5]]


def test_a_sequence_and_a_branch_may_cross_between_layers(tmp_path):
    model = build(
        """(float[n, 64] x) => (float[n, 64] y) {
            parts = SequenceConstruct (x, x)
            sign = ReduceSum <keepdims = 0> (x)
            [first] a = MatMul (x, w1)
            kept = SequenceAt (parts, one)
            positive = Greater (sign, zero)
            b = If (positive) <then_branch = g () => (float[n, 64] p) { p = Add (a, kept) },
                else_branch = h () => (float[n, 64] q) { q = Sub (a, kept) }>
            [second] c = MatMul (b, w2)
            again = SequenceInsert (parts, c)
            d = SequenceAt (again, two)
            t = Tanh (d)
            [third] y = MatMul (t, w3)
        }""",
        one=1,
        two=2,
        zero=0.0,
        **{f"w{i}": weight(64, 64, seed=i) for i in (1, 2, 3)},
    )
    result = quantize(tmp_path, model, draws(32, 64), scheme="w4")
    assert "rewrites_skipped" not in result.codes
    assert "error-correction" in result.layer("third").steps
    assert result.sqnr(draws(32, 64, seed=1)) > 17


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (llama(6, tied=False), texts),
        (llama(6, tied=False, biased=True), texts),
        (perceptron(32, 96, 96, 96, 8), lambda count, seed: draws(32, 32, count=count, seed=seed)),
    ],
    ids=["decoder", "with biases", "perceptron"],
)
def test_solving_in_order_leaves_less_error_on_fresh_samples(tmp_path, monkeypatch, model, data):
    def result():
        return quantize(tmp_path, model, data(128, 0), scheme="w4", rotate=False)

    in_order = result()
    monkeypatch.setattr(SequentialPlanner, "_solve", lambda *_: {})
    alone = result()
    assert any("error-correction" in layer.steps for layer in in_order.report.layers)
    assert in_order.sqnr(data(64, 1)) > alone.sqnr(data(64, 1)) + 0.3
