import onnx
import onnxruntime as ort
import pytest

from tests.engine.jobs import images, quantize, residual_network


@pytest.mark.parametrize("form", ["float", "w8-folded", "fp16-folded"])
@pytest.mark.parametrize("name", ["inner", "outer"])
def test_the_runtime_leaves_a_float_layer_between_integer_ones_in_float(tmp_path, name, form):
    rules = [{"name": name, "form": form}]
    result = quantize(tmp_path, residual_network(), images(16), scheme="int8", rules=rules)
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "optimised.onnx")
    ort.InferenceSession(result.path, options)
    operators = [node.op_type for node in onnx.load(options.optimized_model_filepath).graph.node]
    assert operators.count("QLinearConv") == 2
