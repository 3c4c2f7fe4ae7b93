import numpy as np
import pytest

from quantry.engine.algorithms.quarot import rotate_stream
from quantry.engine.graph.layer_finding import find_layers
from tests.engine.graphs import run
from tests.engine.llamas import llama, texts
from tests.engine.runs import language_model, quantize, sqnr

THROUGH_A_TANH = "bent = Tanh (last) [head] logits = MatMul (bent, head)"


@pytest.mark.parametrize(
    ("shape", "turns"),
    [
        ({}, ["embed_turn", "final_turn"]),
        ({"biased": True}, ["embed_turn", "final_turn"]),
        ({"tied": False}, []),
        ({"tied": False, "ending": THROUGH_A_TANH}, ["final_turn"]),
    ],
)
def test_a_rotated_model_computes_the_same(shape, turns):
    model, (feed,) = llama(**shape), texts(1)
    rotated = rotate_stream(model)
    assert rotated.turns == turns
    assert sqnr(run(model, feed), run(rotated.model, feed)) > 90
    before, after = (find_layers(one) for one in (model, rotated.model))
    assert bool(after[-1].table) == bool(before[-1].table) == shape.get("tied", True)
    tables = [
        next(own for own in one.graph if own.name == "embed").inputs[0]
        for one in (model, rotated.model)
    ]
    loudest = [np.abs(table.const_value.numpy()).max() for table in tables]
    assert loudest[1] < loudest[0] / 2


@pytest.mark.parametrize(
    "model",
    [
        language_model(),
        llama(ending=THROUGH_A_TANH),
        llama(ending="raw = Mul (last, r1) [head] logits = MatMul (raw, head)", tied=False),
    ],
    ids=["layer norm", "a tie that would break", "the stream is read without a norm"],
)
def test_a_stream_that_cannot_turn_is_left(model):
    assert rotate_stream(model) is None


def test_rotation_is_kept_where_it_helps_and_the_report_can_build_it_again(tmp_path):
    model, fresh = llama(tied=False), texts(32, seed=1)
    results = {
        asked: quantize(tmp_path, model, texts(), scheme="w4", rotate=asked)
        for asked in (None, True, False)
    }
    found = {asked: result.sqnr(fresh) for asked, result in results.items()}
    assert abs(found[True] - found[False]) > 0.5
    assert found[None] == pytest.approx(max(found[True], found[False]))
    assert bool(results[None].report.recipe.rotate) == (found[True] > found[False])


def test_a_tied_table_is_stored_once_and_the_turns_keep_8_bits(tmp_path):
    plain, rotated = (
        quantize(tmp_path, llama(), texts(), scheme="w4", rotate=asked) for asked in (False, True)
    )
    assert rotated.layer("final_turn").form == rotated.layer("embed_turn").form == "w8"
    assert rotated.report.size.bytes - plain.report.size.bytes < 2 * 64 * 64 * 1.5
