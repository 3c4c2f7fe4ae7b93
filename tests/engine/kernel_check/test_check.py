from collections import Counter

import numpy as np
import onnx_ir as ir
import onnxruntime as ort
import pytest

from quantry.engine.devices.cpu import CpuSession
from quantry.engine.devices.interface import on_disk
from quantry.engine.devices.registry import available_devices, get_device
from quantry.engine.kernel_check.check import check_kernels
from quantry.errors import RuntimeRefusal
from tests.engine.float_lowering.quantized_graphs import FORMS, Graph, build, f32, i8, qdq_conv, u8
from tests.engine.float_lowering.test_lower import BRANCHES

SCAN = """
<ir_version: 10, opset_import: ["" : 21]>
rows (uint8[3, 2] x) => (int32[3] y) {
    y = Scan(x) <num_scan_inputs = 1, body = row (uint8[2] r) => (int32 s) {
        s = MatMulInteger(r, r)
    }>
}
"""


def check(case, scratch, open=CpuSession):
    model, feed = case
    return check_kernels(model, open, [feed], scratch)


def faulty(change, scratch):
    """A device that runs a changed model."""

    def open(path):
        model = ir.load(path)
        change(model)
        return CpuSession.of(model, scratch)

    return open


class Shuffling(CpuSession):
    """Gives one result in eight to its neighbour."""

    def run(self, feed, names=None):
        outputs = super().run(feed, names)
        for output in outputs:
            output.flat[::8] = np.roll(output.flat[::8], 1)
        return outputs


@pytest.mark.parametrize("form", FORMS)
def test_correct_kernels_pass_and_wrong_ones_fail(form, tmp_path):
    found = check(build(form), tmp_path)
    assert (found.verdict, found.reason, found.judged) == ("passed", None, 1)
    assert check(build(form), tmp_path, Shuffling).verdict == "failed"


@pytest.mark.parametrize("device", ["reference", "openvino"])
@pytest.mark.parametrize(
    "form", ["qdq-uint8", "qdq-int16", "blocked-int4", "float16", "MatMulInteger"]
)
def test_other_runtimes_pass(form, device, tmp_path):
    if device not in available_devices():
        pytest.skip(f"needs device {device}")
    assert check(build(form), tmp_path, get_device(device).open).verdict == "passed"


def test_the_first_layer_that_departs_is_named(tmp_path):
    def shift_zero_points(model):
        for conv in [node for node in model.graph if node.op_type == "Conv"][1:]:
            zero = conv.inputs[0].producer().inputs[2]
            zero.const_value = ir.tensor(np.array(130, u8), name=zero.name)

    g = Graph()
    model, feed = g.finish(qdq_conv(g, x=qdq_conv(g, x=qdq_conv(g))))
    before = str(model)
    found = check((model, feed), tmp_path, faulty(shift_zero_points, tmp_path))

    second = [node.name for node in model.graph if node.op_type == "Conv"][1]
    assert (found.verdict, found.layer, found.judged) == ("failed", second, 3)
    assert "saturation" not in found.reason
    assert str(model) == before


@pytest.mark.parametrize("dtype", [u8, i8])
def test_layers_run_on_the_whole_models_kernels(dtype, tmp_path):
    """On x86, an int8 tensor with two readers keeps its neighbours from being fused."""
    fused = []

    def open(path):
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        options.optimized_model_filepath = str(tmp_path / "optimised.onnx")
        session = CpuSession(path, options=options)
        kernels = Counter(node.op_type for node in ir.load(tmp_path / "optimised.onnx").graph)
        fused.append({name: n for name, n in kernels.items() if "Linear" not in name[-6:]})
        return session

    g = Graph()
    shared = qdq_conv(g, dtype, qdq_conv(g, dtype))
    ends = [qdq_conv(g, dtype, shared) for _ in range(2)]
    case = g.finish(*ends, FORMS["MatMulInteger"](g))
    with on_disk(case[0], tmp_path) as path:
        open(path)

    assert check(case, tmp_path, open).verdict == "passed"
    assert fused[0] == fused[1]
    assert {"QLinearConv", "DynamicQuantizeMatMul"} <= fused[0].keys()


def test_ties_do_not_pile_up(tmp_path):
    """Every input is a tie, and the product after it magnifies one step to 64."""

    def round_up(model):
        for node in [node for node in model.graph if node.op_type == "QuantizeLinear"]:
            nudge = ir.node("Constant", [], {"value_float": 0.01})
            add = ir.node("Add", [node.inputs[0], nudge.outputs[0]])
            model.graph.insert_before(node, [nudge, add])
            node.replace_input_with(0, add.outputs[0])

    g = Graph()
    x = g.rounded(g.input(np.full((16, 64), 0.5, f32)), 1, u8(0))
    w = g.op("DequantizeLinear", np.ones((64, 4), i8), f32(1), i8(0))
    model, feed = case = g.finish(g.rounded(g.op("MatMul", x, w), 1, u8(0)))
    open = faulty(round_up, tmp_path)
    with on_disk(model, tmp_path) as path:
        assert (open(path).run(feed)[0] - CpuSession(path).run(feed)[0] == 64).all()
    assert check(case, tmp_path, open).verdict == "passed"


def test_sums_that_cancel_raise_no_alarm(tmp_path):
    g = Graph()
    halves, w = g.quantized_values(4, 256), g.quantized_values(256, 8, dtype=i8)
    x = g.op("DequantizeLinear", g.input(np.hstack([halves, halves])), f32(33.3), u8(0))
    w = g.op("DequantizeLinear", np.vstack([w, -w]), f32(0.77), i8(0))
    assert check(g.finish(g.op("MatMul", x, w)), tmp_path).verdict == "passed"


def test_an_outlier_that_rounds_the_rest_of_its_block_away_raises_no_alarm(tmp_path):
    g = Graph()
    x = np.full((4, 4096), 0.49, f32)
    x[:, ::32] = 127
    w = np.full((8, 128, 16), 0xFF, u8)
    w[..., 0] = 0xF8
    settings = {"K": 4096, "N": 8, "bits": 4, "block_size": 32, "accuracy_level": 4}
    y = g.op("ms.MatMulNBits", g.input(x), w, np.ones((8, 128), f32), **settings)
    assert check(g.finish(y), tmp_path).verdict == "passed"


def test_a_bias_that_overflows_is_blamed_on_the_model(tmp_path):
    g = Graph()
    case = g.finish(qdq_conv(g, bias=np.int32([-(2**31) + 9, *[0] * 7])))
    found = check(case, tmp_path)
    assert found.verdict == "passed"
    assert "overflow" in found.reason
    assert check(case, tmp_path, Shuffling).verdict == "failed"


def test_samples_may_differ_in_shape_and_be_empty_or_nan(tmp_path):
    model, _ = build("blocked-int4")
    model.graph.inputs[0].shape = ir.Shape(["rows", 64])
    samples = [
        {"x0": np.full((rows, 64), fill, f32)} for rows, fill in ((0, 0), (2, np.nan), (3, 1))
    ]
    assert check_kernels(model, CpuSession, samples, tmp_path).verdict == "passed"
    assert check_kernels(model, CpuSession, samples[:2], tmp_path).verdict == "unverified"


@pytest.mark.parametrize(("first", "kernel"), [(True, "QLinearAdd"), (False, "QLinearMul")])
def test_the_branch_that_the_first_sample_takes_is_judged(first, kernel, tmp_path):
    model = ir.from_onnx_text(BRANCHES.replace("[4]", "[24]"))
    samples = [{"first": np.array(way), "x": np.arange(24, dtype=u8)} for way in (first, not first)]
    found = check_kernels(model, CpuSession, samples, tmp_path)
    assert (found.verdict, found.judged) == ("passed", 1)
    assert "skipped 1 layer inside Loop or Scan nodes or untaken If branches." in found.reason
    assert kernel in check_kernels(model, Shuffling, samples, tmp_path).reason


def test_what_cannot_be_judged_is_unverified_with_the_reason(tmp_path):
    def refuse(path):
        raise RuntimeRefusal("No such kernel.")

    floats, unknown = Graph(), Graph()
    plain = floats.finish(
        floats.op("MatMul", floats.input(floats.normal(2, 2)), floats.normal(2, 2))
    )
    strange = unknown.finish(qdq_conv(unknown), unknown.op("ms.Unheard", "x0"))
    reasons = {
        "no quantized layer": check(plain, tmp_path),
        "Unheard": check(strange, tmp_path),
        "No such kernel": check(build("QGemm"), tmp_path, refuse),
        "no sample": check_kernels(build("QGemm")[0], CpuSession, [], tmp_path),
        "inside Loop or Scan": check(
            (ir.from_onnx_text(SCAN), {"x": np.ones((3, 2), u8)}), tmp_path
        ),
    }
    for words, found in reasons.items():
        assert (found.verdict, found.judged) == ("unverified", 0)
        assert words in found.reason


@pytest.mark.parametrize("reader", ["DynamicQuantizeLinear", "DynamicQuantizeMatMul", "static"])
@pytest.mark.parametrize(("leak", "what"), [(-1, "NaN"), (0, "infinity")])
def test_a_log_of_a_quantized_result_is_blamed_on_that_layer(reader, leak, what, tmp_path):
    g = Graph()
    bank = np.ones((16, 16), i8)
    bank[:, 3] = leak
    power = g.input(np.abs(g.normal(4, 16)))
    mel = g.op("MatMul", power, g.op("DequantizeLinear", bank, f32(0.5), i8(0)))
    log, w = g.op("Log", mel), g.quantized_values(16, 8, dtype=i8)
    if reader == "static":
        y = g.op("MatMul", g.rounded(log, 0.1, u8(9)), g.op("DequantizeLinear", w, f32(1), i8(0)))
    elif reader == "DynamicQuantizeMatMul":
        y = g.op("ms.DynamicQuantizeMatMul", log, w, f32(1), i8(0))
    else:
        stored, _, zero = g.op(reader, log, outputs=3)
        y = g.op("MatMulInteger", stored, w, zero)
    case = g.finish(y)

    found = check(case, tmp_path)
    assert (found.verdict, found.judged) == ("passed", 2 if reader == "static" else 1)
    if (reader, what) == ("static", "infinity"):  # it is clamped, as ONNX defines
        assert found.reason is None
    else:
        assert f"Log {log!r} gives {what}" in found.reason
        assert f"quantized layer {mel!r}" in found.reason
    assert check(case, tmp_path, Shuffling).layer == mel
