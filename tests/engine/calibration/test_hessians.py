import numpy as np
import pytest

from quantry.engine.calibration import hessians as moments
from quantry.engine.calibration.patches import draw_rows
from quantry.engine.calibration.sweep import Sweep
from quantry.engine.data.samples import Sample, Samples
from quantry.engine.graph.layer_finding import find_layers
from tests.engine.graphs import build, normal, run
from tests.engine.runs import draws, language_model, perceptron, sentences


def gathered(model, feeds, context):
    samples = Samples(lambda index: Sample(feeds[index]), range(len(feeds)), [""] * len(feeds))
    found, _ = moments.gather_input_statistics(Sweep(model, samples, context), find_layers(model))
    return {layer.name: one for layer, one in found.items()}


@pytest.mark.parametrize(
    ("shape", "kernel", "settings"),
    [
        ((2, 3, 7, 6), (3, 2), "<pads = [1, 0, 2, 1], strides = [2, 1]>"),
        ((1, 3, 9, 9), (3, 3), "<dilations = [2, 3]>"),
        ((1, 3, 11), (5,), '<auto_pad = "SAME_UPPER">'),
        ((1, 3, 4, 4, 4), (2, 2, 2), ""),
    ],
)
def test_patches_times_the_matrix_are_the_convolution(shape, kernel, settings):
    free = ", ".join("?" * len(shape))
    text = f"(float[{free}] x) => (float[{free}] y) {{ y = Conv {settings} (x, w) }}"
    model, image = build(text, w=normal(4, 3, *kernel)), normal(*shape)
    (layer,) = find_layers(model)
    patches = draw_rows(layer, image, None, 10**6, np.random.default_rng(0))
    expected = np.moveaxis(run(model, {"x": image})[0], 1, -1).reshape(-1, 4)
    found = patches @ layer.weights[0].matrix()
    np.testing.assert_allclose(np.sort(found, 0), np.sort(expected, 0), atol=1e-4)


def test_the_covariance_survives_a_large_mean(context):
    feeds = [{"x": feed["x"] + np.float32(1000)} for feed in draws(64, 16, count=40)]
    found = gathered(perceptron(16, 16), feeds, context)["dense0"]
    np.testing.assert_allclose(found.hessian()[0], np.eye(16), atol=0.12)
    np.testing.assert_allclose(found.mean, 1000, atol=0.1)
    assert found.count + len(found.held_out) == 64 * 40


def test_padding_is_left_out_of_the_moments_but_not_of_the_extremes(context):
    text = "(float[1, 6, 8] x, int64[1, 6] attention_mask) "
    text += "=> (float[1, 6, 8] y) { [p] y = MatMul (x, w) }"
    mask = np.array([[1, 1, 1, 1, 0, 0]])
    feeds = [
        {"x": np.where(mask[..., None], feed["x"], np.float32(500)), "attention_mask": mask}
        for feed in draws(1, 6, 8)
    ]
    found = gathered(build(text, w=normal(8, 8)), feeds, context)["p"]
    assert found.variance.max() < 2
    assert found.highs.min() == 500


def test_short_of_memory_the_layers_take_turns_and_get_the_same(context, monkeypatch):
    from quantry.engine.graph.shapes import infer_shapes

    model = language_model()
    infer_shapes(model)
    at_once = gathered(model, sentences(8), context)
    monkeypatch.setattr(moments._Gatherer, "bytes_needed", lambda _: 1 << 60)
    in_turns = gathered(model, sentences(8), context)
    assert list(in_turns) == list(at_once) == ["q", "up", "down", "head"]
    for name, one in at_once.items():
        np.testing.assert_allclose(in_turns[name].hessian(), one.hessian(), atol=1e-5)
