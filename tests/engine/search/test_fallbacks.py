"""Under `int8`, a layer whose integers would ruin the model takes a safer form."""

import numpy as np

from tests.engine.graphs import build
from tests.engine.runs import images, quantize, residual_network, weight

WINDOW, BINS, BANDS = 128, 64, 32


def front_end():
    """A Fourier transform, triangular filters and a logarithm, before two ordinary layers."""
    angles = 2 * np.pi * np.outer(np.arange(BINS), np.arange(WINDOW)) / WINDOW
    centres = np.linspace(1, BINS - 2, BANDS)[:, None]
    return build(
        """(float[1, 1, 1024] x) => (float[1, 64, 15] y) {
            [real] re = Conv <strides = [64]> (x, cosines)
            [imaginary] im = Conv <strides = [64]> (x, sines)
            a = Mul (re, re) b = Mul (im, im) power = Add (a, b)
            [filters] bands = Conv (power, triangles)
            floored = Add (bands, tiny) level = Log (floored)
            [hidden] h = Conv (level, w) r = Relu (h)
            [last] y = Conv (r, v)
        }""",
        cosines=(np.cos(angles) * np.hanning(WINDOW))[:, None],
        sines=(np.sin(angles) * np.hanning(WINDOW))[:, None],
        triangles=np.maximum(1 - abs(np.arange(BINS) - centres) / 2, 0)[..., None],
        tiny=1e-10,
        w=weight(256, BANDS, 1),
        v=weight(64, 256, 1),
    )


def tones(count, seed):
    """One loud tone over faint noise, so that most bands are 60 dB under the loudest."""
    random, time = np.random.default_rng(seed), np.arange(1024)
    waves = np.sin(random.uniform(0.1, 1, (count, 1)) * time)
    waves += 3e-3 * random.normal(size=waves.shape)
    return [{"x": wave.astype(np.float32).reshape(1, 1, -1)} for wave in waves]


def test_layers_before_a_logarithm_fall_back(tmp_path):
    forced = quantize(tmp_path, front_end(), tones(48, 0), scheme="int8-static")
    result = quantize(tmp_path, front_end(), tones(48, 0), scheme="int8")
    assert forced.sqnr(tones(8, 1)) < 15
    assert result.sqnr(tones(8, 1)) > 28
    assert result.report.verdict == "passed"
    assert result.report.size.ratio > 2
    assert "this layer alone leaves the model" in result.layer("real").reason


def test_a_matrix_with_no_negative_weight_gives_no_negative_value(tmp_path):
    result = quantize(tmp_path, front_end(), tones(48, 0), scheme="w4")
    assert np.isfinite(result.outputs(tones(8, 1))[1][0]).all()


def test_a_sound_model_keeps_its_integers(tmp_path):
    result = quantize(tmp_path, residual_network(), images(), scheme="int8")
    assert {result.layer(name).form for name in ("inner", "outer")} == {"static"}
