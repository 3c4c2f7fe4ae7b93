import onnx
import onnxruntime as ort
import pytest

from tests.engine.graphs import build
from tests.engine.runs import draws, images, quantize, residual_network, weight


def optimised_operators(path):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(path.with_name("optimised.onnx"))
    ort.InferenceSession(path, options)
    return [node.op_type for node in onnx.load(options.optimized_model_filepath).graph.node]


@pytest.mark.parametrize("form", ["float", "w8-folded", "fp16-folded"])
@pytest.mark.parametrize("name", ["inner", "outer"])
def test_the_runtime_leaves_a_float_layer_between_integer_ones_in_float(tmp_path, name, form):
    rules = [{"name": name, "form": form}]
    result = quantize(tmp_path, residual_network(), images(16), scheme="int8", rules=rules)
    assert optimised_operators(result.path).count("QLinearConv") == 2


def test_a_pool_after_a_float_layer_stays_in_float(tmp_path):
    rules = [{"name": "stem", "form": "w8-folded"}]
    result = quantize(tmp_path, residual_network(), images(16), scheme="int8", rules=rules)
    operators = optimised_operators(result.path)
    assert operators.index("MaxPool") < operators.index("QuantizeLinear")


def pooled(folder, target, shape, pool, devices=()):
    ones, free = [1] * (len(shape) - 2), list("nchw"[: len(shape)])
    model = build(
        f"(float{list(shape)} x) => (float[{','.join(free)}] y) "
        f"{{ a = Conv (x, w) {pool} y = Conv (p, v) }}",
        w=weight(8, 8, *ones),
        v=weight(8, 8, *ones, seed=1),
    )
    return quantize(
        folder, model, draws(*shape), scheme="int8-static", target=target, devices=devices
    )


PLAIN = "AveragePool <kernel_shape = [2, 2]>"
COUNTING = "AveragePool <kernel_shape = [3, 3], count_include_pad = 1"
PADDED = f"{COUNTING}, pads = [1, 1, 1, 1]>"
ROUNDED_UP = f"{COUNTING}, strides = [2, 2], ceil_mode = 1>"


@pytest.mark.parametrize(
    ("target", "shape", "pool", "fenced"),
    [
        ("openvino", (1, 8, 6, 6), f"p = {PADDED} (a)", True),
        ("openvino", (1, 8, 6, 6), f'p = {COUNTING}, auto_pad = "SAME_UPPER"> (a)', True),
        ("openvino", (12, 8, 6), "p = GlobalAveragePool (a)", True),
        ("openvino", (1, 8, 2, 2), f"r = Relu (a) p = {PLAIN} (r)", True),
        ("openvino", (1, 8, 2, 3), f"r = Relu (a) p = {PLAIN} (r)", False),
        ("cpu", (1, 8, 6, 6), f"p = {ROUNDED_UP} (a)", True),
        ("openvino", (1, 8, 6, 6), f"r = Relu (a) p = {PADDED} (r)", False),
        ("cpu", (1, 8, 6, 6), f"p = {PADDED} (a)", False),
        ("cpu", (1, 8, 7, 7), f"p = {ROUNDED_UP} (a)", False),
    ],
)
def test_a_pool_leaves_the_integers_only_where_they_are_wrong(
    tmp_path, target, shape, pool, fenced
):
    result = pooled(tmp_path, target, shape, pool)
    report = result.report
    assert (report.device.name, report.kernels.verdict) == (target, "passed")
    assert report.outputs[0].sqnr_db > 28
    assert bool(result.nodes("Max")) == fenced


@pytest.mark.parametrize("target", ["qnn", "nnapi"])
def test_a_simulation_avoids_the_pool_that_its_runtime_miscomputes(tmp_path, target):
    result = pooled(tmp_path, target, (1, 8, 6, 6), f"p = {ROUNDED_UP} (a)", devices=["cpu"])
    report = result.report
    assert bool(result.nodes("Max")) == (target == "nnapi")  # which takes this pool only in float
    assert (report.verdict, report.target.violations) == ("passed", [])
    assert report.outputs[0].sqnr_db > 28


@pytest.mark.parametrize("form", ["fp16", "fp16-folded", "float"])
@pytest.mark.parametrize(("columns", "copies"), [(64, 2), (32, 1)])
def test_a_weight_that_is_read_both_ways_is_right_on_openvino(tmp_path, form, columns, copies):
    model = build(
        "(float[4, 64] x) => (float[4, 64] y) "
        "{ a = MatMul (x, w) t = Tanh (a) y = Gemm <transB = 1> (t, w) }",
        w=weight(64, columns),
    )
    rules = [{"name": "*", "form": form}]
    result = quantize(tmp_path, model, draws(4, 64), scheme="fp16", target="openvino", rules=rules)
    gained = form != "float" and copies == 1
    assert (result.report.device.name, result.report.verdict == "passed") == ("openvino", gained)
    assert result.report.kernels.verdict != "failed"
    assert all(check.held for check in result.report.checks)
    assert result.report.outputs[0].sqnr_db > 60
    assert len(result.model.graph.initializers) == copies
