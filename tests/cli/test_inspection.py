import json
import subprocess
import sys

import numpy as np
import onnx
from onnx import TensorProto, helper

from tests.small_models import build

ODD = 'a "b"\\c\n# {d} é'


def awkward_model():
    """Tokens that index a table, a mask, a scalar, a flag, text, and names that Python has not."""
    model = build()
    graph = model.graph
    del graph.input[:]
    for name, kind, shape in [
        ("file", TensorProto.INT64, ["batch size", "2*n\n"]),
        ("/attention_mask:0", TensorProto.INT32, ["batch size", "2*n\n"]),
        (ODD, TensorProto.FLOAT, []),
        ("allow_pickle", TensorProto.BOOL, [1]),
        ("class", TensorProto.STRING, [None]),
        ("0/pixels", TensorProto.FLOAT16, [None, 3]),
    ]:
        graph.input.append(helper.make_tensor_value_info(name, kind, shape))
    table = np.random.default_rng(0).normal(size=(50, 64)).astype(np.float32)
    graph.initializer.append(onnx.numpy_helper.from_array(table, "table"))
    graph.node.insert(0, helper.make_node("Mul", ["rows", ODD], ["x"]))
    graph.node.insert(0, helper.make_node("Gather", ["table", "file"], ["rows"]))
    graph.output[0].CopyFrom(
        helper.make_tensor_value_info("y", TensorProto.FLOAT, [None, None, 16])
    )
    return model


def test_the_snippet_saves_a_dataset_that_quantize_takes(run, tmp_path):
    onnx.save(awkward_model(), "m.onnx")
    status, printed = run("inspect", "m.onnx")
    assert status == 0 and "int64    [batch size, 2*n\\n]" in printed, printed
    snippet = run("inspect", "m.onnx", "--snippet")[1]
    assert printed.endswith(snippet)
    subprocess.run([sys.executable, "-c", snippet], check=True)
    options = ("--data", "samples.npz", "--scheme", "int8", "-o", "q.onnx", "--report", "r.json")
    status, printed = run("quantize", "m.onnx", *options)
    assert status == 0 and "PASSED" in printed, printed
    warnings = {each["code"] for each in json.loads((tmp_path / "r.json").read_text())["warnings"]}
    assert not warnings & {"input_cast", "extra_keys"}


def test_a_file_that_is_no_model_exits_2(run, small):
    assert run("inspect", small.data)[0] == run("inspect", "lost.onnx")[0] == 2
