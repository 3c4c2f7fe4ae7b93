"""Our own operators against ONNX Runtime's."""

import numpy as np
import onnx
import pytest

from quantry.engine.devices.cpu import CpuSession
from quantry.engine.devices.reference.device import ReferenceSession
from tests.engine.float_lowering.quantized_graphs import Graph, build, f32, u8


def agree(case, scratch):
    model, feed = case
    pairs = zip(
        ReferenceSession(model).run(feed), CpuSession.of(model, scratch).run(feed), strict=True
    )
    for ours, theirs in pairs:
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4, strict=True)


WINDOWS = [
    {},
    {"strides": [2, 3], "pads": [1, 0, 2, 1]},
    {"dilations": [2, 1], "pads": [1, 1, 0, 1]},
    {"auto_pad": "SAME_UPPER", "strides": [2, 2]},
    {"auto_pad": "SAME_LOWER"},
    {"auto_pad": "VALID", "strides": [3, 1]},
]


@pytest.mark.parametrize("settings", WINDOWS, ids=str)
def test_convolutions_and_pools(settings, tmp_path):
    g = Graph()
    x, pool = g.input(g.normal(2, 4, 8, 7)), {"kernel_shape": [3, 2], **settings}
    outputs = [
        g.op("Conv", x, g.normal(6, 2, 3, 2), g.normal(6), group=2, **settings),
        g.op("ConvTranspose", x, g.normal(4, 3, 3, 2), g.normal(6), group=2, **settings),
    ]
    for ceil in (0,) if "auto_pad" in settings else (0, 1):
        outputs += g.op("MaxPool", x, outputs=2, ceil_mode=ceil, storage_order=ceil, **pool)
        outputs += [
            g.op("AveragePool", x, ceil_mode=ceil, count_include_pad=n, **pool) for n in (0, 1)
        ]
    agree(g.finish(*outputs), tmp_path)


def test_other_ranks_and_output_shapes(tmp_path):
    g = Graph()
    line, cube = g.input(g.normal(1, 2, 9)), g.input(g.normal(1, 2, 4, 4, 4))
    outputs = [
        g.op("Conv", cube, g.normal(3, 2, 2, 2, 2)),
        g.op("ConvTranspose", line, g.normal(2, 3, 3), strides=[2], output_padding=[1]),
        g.op("ConvTranspose", line, g.normal(2, 3, 3), strides=[2], output_shape=[18]),
        g.op("MaxPool", g.input(g.quantized_values(1, 2, 9)), kernel_shape=[3], pads=[1, 1]),
    ]
    agree(g.finish(*outputs), tmp_path)


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("op_type", "gates", "activations", "settings"),
    [
        ("RNN", 1, ["Relu"], {}),
        ("GRU", 3, ["Sigmoid", "Tanh"], {"clip": 0.7}),
        ("GRU", 3, ["Sigmoid", "Softsign"], {"linear_before_reset": 1}),
        ("LSTM", 4, ["Sigmoid", "Tanh", "Tanh"], {"clip": 0.7}),
        ("LSTM", 4, ["HardSigmoid", "Tanh", "Relu"], {"input_forget": 1}),
    ],
)
def test_recurrent_layers(op_type, gates, activations, settings, direction, tmp_path):
    g, ways, states = Graph(), 1 + (direction == "bidirectional"), 1 + (op_type == "LSTM")
    inputs = [
        g.input(g.normal(5, 2, 3)),
        g.normal(ways, gates * 4, 3),
        g.normal(ways, gates * 4, 4),
    ]
    inputs += [g.normal(ways, gates * 8), np.int32([5, 3]), g.normal(ways, 2, 4)]
    inputs += [g.normal(ways, 2, 4), g.normal(ways, 12)] * (states - 1)
    settings = {
        "hidden_size": 4,
        "direction": direction,
        "activations": activations * ways,
    } | settings
    agree(g.finish(*g.op(op_type, *inputs, outputs=1 + states, **settings)), tmp_path)


@pytest.mark.parametrize("opset", [10, 13, 21])
def test_operators_of_early_opsets(opset, tmp_path):
    g = Graph(opset)
    x = g.input(g.normal(2, 3, 6, 6))
    outputs = [g.rounded(x, 0.02, u8(100)), g.op("Erf", x)]
    for op_type in ("Softmax", "LogSoftmax", "Hardmax"):
        outputs += [g.op(op_type, x), g.op(op_type, x, axis=2)]
    outputs.append(g.op("MaxRoiPool", x, f32([[1, 0, 1, 4.5, 5]]), pooled_shape=[2, 3]))
    if opset == 10:
        outputs.append(g.op("Scatter", x, np.zeros((1, 3, 6, 6), np.int64), g.normal(1, 3, 6, 6)))
    agree(g.finish(*outputs), tmp_path)


@pytest.mark.parametrize("form", ["QLinearConv", "ConvInteger", "MatMulNBits-4", "QGemm-float"])
def test_integer_and_contrib_operators(form, tmp_path):
    agree(build(form), tmp_path)


@pytest.mark.parametrize("values", [[], [0, 0], [1, 3], [-3, -1], [-1, 0.3, 2]], ids=str)
def test_ranges_found_at_run_time(values, tmp_path):
    g = Graph()
    agree(g.finish(*g.op("DynamicQuantizeLinear", g.input(f32(values)), outputs=3)), tmp_path)


def test_multinomial_follows_its_odds():
    g = Graph()
    logits = g.input(np.log(f32([[0.1, 0.9]])))
    model, feed = g.finish(g.op("Multinomial", logits, sample_size=2000, seed=1.0))
    assert ReferenceSession(model).run(feed)[0].mean() == pytest.approx(0.9, abs=0.03)


def test_no_standard_operator_is_missing():
    evaluator = ReferenceSession(build("float16")[0])._evaluator
    missing = set()
    for opset in range(7, onnx.defs.onnx_opset_version() + 1):
        evaluator.opsets[""] = opset
        for schema in onnx.defs.get_all_schemas():
            if not schema.domain and onnx.defs.has(schema.name, opset):
                try:
                    evaluator._load_impl(onnx.helper.make_node(schema.name, [], []))
                except onnx.reference.op_run.RuntimeContextError:
                    pass  # built once its inputs' types are known
                except RuntimeError:
                    missing.add((schema.name, opset))
    assert missing == set()
