"""A sequence-to-sequence translator: embedding, recurrent encoder and decoder, and TopK."""

import numpy as np
import pytest

from quantry import Session
from tests.engine.graphs import build, normal
from tests.engine.runs import quantize, sqnr, weight

WORDS, WIDTH, LENGTH = 120, 48, 5


def translator(cell):
    gates = {"RNN": 1, "GRU": 3, "LSTM": 4}[cell] * WIDTH
    return build(
        f"""(int64[{LENGTH}, 1] source, int64[{LENGTH}, 1] said)
                => (float[{LENGTH}, 1, 1, 3] scores, int64[{LENGTH}, 1, 1, 3] words) {{
            [embed_source] s = Gather (source_table, source)
            [encoder] steps, state = {cell} <hidden_size = {WIDTH}> (s, w1, r1)
            [embed_said] t = Gather (said_table, said)
            [decoder] hidden = {cell} <hidden_size = {WIDTH}> (t, w2, r2, , , state)
            [project] logits = MatMul (hidden, projection)
            [best] scores, words = TopK (logits, three)
        }}""",
        source_table=normal(WORDS, WIDTH),
        said_table=normal(WORDS, WIDTH, seed=1),
        projection=weight(WIDTH, WORDS),
        three=[3],
        **{
            name: 0.1 * normal(1, gates, WIDTH, seed=seed)
            for seed, name in enumerate(("w1", "r1", "w2", "r2"))
        },
    )


def pairs(count, seed):
    ids = np.random.default_rng(seed).integers(0, WORDS, (count, 2, LENGTH, 1))
    return [{"source": source, "said": said} for source, said in ids]


@pytest.mark.parametrize("scheme", ["int8", "int8-static"])
@pytest.mark.parametrize("cell", ["GRU", "LSTM", "RNN"])
def test_it_translates_as_the_float_model_does(tmp_path, cell, scheme):
    result = quantize(tmp_path, translator(cell), pairs(64, 0), scheme=scheme)
    (scores, words), (our_scores, our_words) = result.outputs(pairs(40, 1))
    assert our_words[0].dtype == np.int64
    assert np.mean(np.array(words)[..., 0] == np.array(our_words)[..., 0]) > 0.9
    assert sqnr(scores, our_scores) > 33
    assert result.report.size.ratio > 2.8
    assert result.layer("embed_source").form == "int8-rows"
    integer = cell == "LSTM" and scheme == "int8"
    assert result.layer("encoder").kernel == ("DynamicQuantizeLSTM" if integer else None)
    assert result.layer("decoder").parameters["weight_bits"] == 8
    if scheme == "int8-static":
        assert result.layer("best").form == "static"


def test_the_reference_interpreter_agrees_with_the_runtime(tmp_path):
    result = quantize(tmp_path, translator("GRU"), pairs(64, 0), scheme="int8-static")
    step = result.layer("best").parameters["output_scale"]
    sessions = [Session(result.path, device=device) for device in ("cpu", "reference")]
    for feed in pairs(4, 1):
        ours, reference = (session.run(feed)[0] for session in sessions)
        np.testing.assert_allclose(ours, reference, atol=1.01 * step)
