import numpy as np
import onnx
import pytest
from onnx import helper

import quantry
from quantry.engine.jobs import entry_points as tasks
from quantry.schemas.recipe import Recipe
from tests.files.files import npz, rows, upload


def classifier(classes):
    """As scikit-learn's exporter ends an MLP."""
    weight = np.random.default_rng(0).normal(0, 0.5, (32, 3)).astype(np.float32)
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(32, 32)))[0].astype(np.float32)
    named = isinstance(classes[0], str)
    labels = {"classlabels_strings" if named else "classlabels_int64s": classes}
    nodes = [
        helper.make_node("MatMul", ["x", "turn"], ["hidden"]),
        helper.make_node("MatMul", ["hidden", "w"], ["scores"]),
        helper.make_node("Softmax", ["scores"], ["shares"]),
        helper.make_node("ZipMap", ["shares"], ["probability"], domain="ai.onnx.ml", **labels),
    ]
    share = helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, None)
    key = onnx.TensorProto.STRING if named else onnx.TensorProto.INT64
    maps = helper.make_sequence_type_proto(helper.make_map_type_proto(key, share))
    output = helper.make_value_info("probability", maps)
    weights = [
        onnx.numpy_helper.from_array(weight, "w"),
        onnx.numpy_helper.from_array(turn, "turn"),
    ]
    graph = helper.make_graph(nodes, "classifier", [rows("x")], [output], weights)
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 1)]
    return helper.make_model(graph, ir_version=8, opset_imports=opsets)


@pytest.mark.parametrize("classes", [[0, 1, 2], ["cat", "dog", "eel"]], ids=["numbers", "names"])
def test_a_zipmap_output_is_kept_and_judged(tmp_path, classes):
    model, source, output = classifier(classes), tmp_path / "in.onnx", tmp_path / "out.onnx"
    onnx.save(model, source)
    x = np.random.default_rng(1).normal(size=(64, 32)).astype(np.float32)
    data = upload(tmp_path, npz({"x": x}))

    report = tasks.quantize(source, output, data=data, recipe=Recipe(scheme="int8"))

    assert report.verdict == "passed"
    assert 20 < report.outputs[0].sqnr_db < 80
    assert report.outputs[0].agreement > 0.8
    assert "rewrites_skipped" not in [warning.code for warning in report.warnings]
    onnx.checker.check_model(output)
    assert onnx.load(output).graph.output == model.graph.output
    ((shares,),) = quantry.Session(output).run({"x": x[:1]})
    assert list(shares) == classes
