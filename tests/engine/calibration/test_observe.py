import numpy as np

from quantry.engine.calibration import sweep as module
from quantry.engine.calibration.observe import observe, quantizable_tensors
from quantry.engine.data.samples import Sample, Samples
from quantry.engine.passes.prepare import prepare
from tests.engine.graphs import build
from tests.engine.runs import draws, weight


def test_a_rearranged_tensor_has_its_statistics_without_a_tap(context, monkeypatch):
    text = """(float[4, 8] x) => (float[2, 8, 3] y) {
        shape = Constant <value_ints = [2, 2, 8]> ()
        split = Reshape (x, shape)
        turned = Transpose <perm = [1, 0, 2]> (split)
        t = Tanh (turned)
        read = Transpose <perm = [0, 2, 1]> (t)
        y = MatMul (read, w)
    }"""
    model = prepare(build(text, w=weight(2, 3)), [], context)
    tapped, taps = [], module.Taps
    monkeypatch.setattr(
        module, "Taps", lambda m, names, c: tapped.extend(names) or taps(m, names, c)
    )
    feeds = draws(4, 8, count=3)
    samples = Samples(lambda index: Sample(feeds[index]), range(3), [""] * 3)
    profile = observe(model, quantizable_tensors(model), samples, context, lambda _: None)

    assert sorted(tapped) == ["read", "t", "x", "y"]
    values = np.array([feed["x"] for feed in feeds])
    for name in ("split", "turned"):
        assert (profile[name].low, profile[name].high) == (values.min(), values.max())
        assert profile[name].histogram.counts.sum() == values.size
    assert len(profile["read"].channels.lows) == 2  # a layer reads it, so its channels count
