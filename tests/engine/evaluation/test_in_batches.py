import numpy as np
import pytest

from quantry.engine.devices.cpu import CpuSession
from tests.engine.graphs import build
from tests.engine.runs import draws, perceptron, quantize, sqnr, weight

BATCHES = {"shapes": {"x": [16, 64]}}


def test_accuracy_is_judged_at_the_batch_size_that_is_timed(tmp_path):
    unseen = [
        {"x": one["x"] * (0.2 + at % 4)} for at, one in enumerate(draws(1, 64, count=16, seed=1))
    ]
    job = {"evaluation": unseen, "scheme": "int8", "rules": [{"op": "Gemm", "form": "dynamic"}]}
    alone = quantize(tmp_path, perceptron(64, 64), draws(1, 64), **job)
    batched = quantize(tmp_path, perceptron(64, 64), draws(1, 64), benchmark=BATCHES, **job)
    feed = {"x": np.concatenate([one["x"] for one in unseen])}
    own = sqnr(*(CpuSession(path).run(feed) for path in (batched.source, batched.path)))
    assert batched.report.outputs[0].sqnr_db == pytest.approx(own, abs=0.05)
    assert own < alone.report.outputs[0].sqnr_db - 1


def test_a_model_whose_rows_interact_is_judged_sample_by_sample(tmp_path):
    text = """(float[n, 64] x) => (float[n, 64] y) {
        m = ReduceMax <axes = [0]> (x) c = Add (x, m) y = MatMul (c, w)
    }"""
    model = build(text, opset=17, w=weight(64, 64))
    result = quantize(tmp_path, model, draws(1, 64), scheme="int8", benchmark=BATCHES)
    assert "judged_unbatched" in result.codes and result.report.verdict == "passed"
