"""Every row of the operator table, between two layers of a real model."""

import re
from pathlib import Path

import numpy as np
import pytest

from quantry.catalog.manual import operators_page
from quantry.catalog.operators import OPERATORS
from quantry.catalog.targets import TARGETS
from tests.engine.conftest import _fake_clock  # noqa: F401
from tests.engine.graphs import build, normal
from tests.engine.runs import draws, quantize, weight

# Each turns `a` into `b`, and both have 8 channels.
BODIES = {
    "Conv": "b = Conv (a, kernel)",
    "ConvTranspose": "b = ConvTranspose (a, kernel)",
    "Gemm": "r = Reshape (a, rows) m = Gemm (r, matrix) b = Reshape (m, image)",
    "MatMul": "b = MatMul (a, matrix)",
    "Einsum": 'b = Einsum <equation = "nchw,wv->nchv"> (a, matrix)',
    "Gather": "b = Gather <axis = 3> (a, picks)",
    "Identity": "b = Sub (a, spread)",
    "Add": "b = Add (a, a)",
    "Mul": "b = Mul (a, x)",
    "Where": "b = Where (flags, a, x)",
    "AveragePool": "b = AveragePool <kernel_shape = [2, 2]> (a)",
    "GlobalAveragePool": "b = GlobalAveragePool (a)",
    "Softmax": "b = Softmax (a)",
    "Concat": "b = Concat <axis = 2> (a, x)",
    "Pad": "b = Pad (a, pads, fill)",
    "OneHot": "i = ArgMax <axis = 3, keepdims = 0> (x) "
    "h = OneHot (i, depth, ends) b = Concat <axis = 2> (a, h)",
    "Reshape": "b = Reshape (a, other)",
    "Transpose": "b = Transpose <perm = [0, 1, 3, 2]> (a)",
    "Flatten": "f = Flatten <axis = 3> (a) s = Softmax (f) b = Reshape (s, image)",
    "Squeeze": "q = Squeeze (a, zero) s = Softmax (q) b = Reshape (s, image)",
    "Unsqueeze": "u = Unsqueeze (a, zero) s = Softmax (u) b = Reshape (s, image)",
    "Slice": "b = Slice (a, zero, two, two)",
    "Split": "b, rest = Split <axis = 2> (a)",
    "Expand": "b = Expand (a, twice)",
    "Tile": "b = Tile (a, twice)",
    "DepthToSpace": "d = DepthToSpace <blocksize = 2> (a) b = Reshape (d, image)",
    "TopK": "b, places = TopK (a, two)",
    "MaxPool": "b = MaxPool <kernel_shape = [2, 2]> (a)",
    "Resize": "b = Resize (a, , scales)",
    "Clip": "b = Clip (a, floor, fill)",
    **{name: f"b = {name} (a)" for name in ("LeakyRelu", "Sigmoid", "Relu")},
    **{
        name: f"q = Squeeze (a, zero) h = {name} <hidden_size = 32> (q, {name}_w, {name}_r) "
        "b = Reshape (h, image)"
        for name in ("RNN", "GRU", "LSTM")
    },
}
CONSTANTS = {
    "kernel": weight(8, 8, 3, 3),
    "matrix": weight(32, 32),
    "spread": normal(8, 4, 32),
    "rows": [-1, 32],
    "image": [1, 8, 4, 32],
    "other": [1, 8, 32, 4],
    "picks": [3, 1, 3],
    "flags": normal(4, 32) > 0,
    "pads": [0, 0, 1, 0, 0, 0, 0, 1],
    "fill": 1.5,
    "floor": 0.0,
    "depth": 32,
    "ends": [0.0, 1.0],
    "zero": [0],
    "two": [2],
    "twice": [2, 1, 1, 1],
    "scales": [1.0, 1.0, 2.0, 2.0],
    **{
        f"{name}_{part}": 0.1 * normal(1, gates * 32, 32, seed=seed)
        for name, gates in (("RNN", 1), ("GRU", 3), ("LSTM", 4))
        for seed, part in enumerate("wr")
    },
}


@pytest.mark.parametrize("name", OPERATORS)
def test_it_is_quantized_and_stays_accurate(tmp_path, name):
    body = f"a = Conv (x, mix) {BODIES[name]} y = Conv (b, mix)"
    used = {key: value for key, value in CONSTANTS.items() if re.search(rf"\b{key}\b", body)}
    model = build(
        f"(float[1, 8, 4, 32] x) => (float[?, 8, ?, ?] y) {{ {body} }}",
        mix=weight(8, 8, 1, 1),
        **used,
    )
    feeds = [{"x": feed["x"] + np.float32(0.3)} for feed in draws(1, 8, 4, 32, count=24)]
    result = quantize(tmp_path, model, feeds[:16], scheme="int8-static")
    assert result.sqnr(feeds[16:]) > 22
    forms = {layer.form for layer in result.report.layers if layer.op == name}
    if any(name in operator.absorbs for operator in OPERATORS.values()):
        assert (forms, result.nodes(name)) == (set(), [])
    else:
        operator = OPERATORS[name]
        calibrated = "static" in operator.forms or not operator.forms or name == "Gather"
        calibrated &= name not in TARGETS["cpu"].float_operators
        assert forms == {"static" if calibrated else "w8-folded"}


def test_the_manuals_page_is_the_table():
    assert (Path(__file__).parents[2] / "docs/operators.md").read_text() == operators_page()
