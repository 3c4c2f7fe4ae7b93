import json
import shutil

import numpy as np
import onnxruntime as ort
import pytest

from tests.cli.conftest import names


def test_the_saved_parts_chain_to_the_whole(run, either_way, small, tmp_path):
    options = ("--ops", "MatMul, Conv", "--runnable", "-o", "new/parts", "--report", "r.json")
    status, printed = run("partition", small.external, *options)
    assert status == 0 and "2 runnable partitions" in printed, printed
    assert names(tmp_path) == ["new", "r.json"]
    report = json.loads((tmp_path / "r.json").read_text())
    assert [each["nodes"] for each in report["partitions"]] == [["first"], ["second"]]
    tensors = {"x": np.load(small.data)["x"]}
    (whole,) = ort.InferenceSession(small.model).run(None, tensors)
    for part in report["parts"]:
        session = ort.InferenceSession(f"new/parts/{part['file']}")
        results = session.run(part["outputs"], {name: tensors[name] for name in part["inputs"]})
        tensors.update(zip(part["outputs"], results, strict=True))
    np.testing.assert_allclose(tensors["y"], whole, atol=1e-5)


def test_an_end_becomes_an_output(run, either_way, small, tmp_path):
    options = ("--ops", "MatMul", "--ops", "Relu", "--ends", "hidden", "--report", "r.json")
    status, printed = run("partition", small.model, *options)
    assert status == 0 and names(tmp_path) == ["r.json"], printed
    (found,) = json.loads((tmp_path / "r.json").read_text())["partitions"]
    assert (found["nodes"], found["outputs"]) == (["first", "relu", "second"], ["hidden", "y"])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--ops ,", "at least one operator"),
        ("--ops matmul", "'MatMul'"),
        ("--ops MatMul --ends nowhere", "nowhere"),
        ("--ops MatMul -o parts", "--runnable"),
        ("--ops MatMul --runnable -o part-0.onnx/parts", "is a file"),
        ("--ops MatMul --runnable -o parts --report parts", "two results"),
        ("--ops MatMul --runnable -o .", "one of the inputs"),
    ],
)
def test_bad_usage_exits_2_and_writes_nothing(run, small, tmp_path, arguments, words):
    shutil.copy(small.model, "part-0.onnx")
    status, printed = run("partition", "part-0.onnx", *arguments.split())
    assert status == 2 and words in printed, printed
    assert names(tmp_path) == ["part-0.onnx"]
    assert (tmp_path / "part-0.onnx").read_bytes() == small.model.read_bytes()
