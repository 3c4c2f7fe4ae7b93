import onnx
import onnxruntime as ort
import pytest

from tests.engine.jobs import images, quantize, residual_network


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
