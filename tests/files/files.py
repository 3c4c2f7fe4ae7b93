"""Small files as users make them."""

import io
import zipfile
from contextlib import contextmanager

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from quantry.errors import InputError

WEIGHT = np.arange(1024, dtype=np.float32).reshape(32, 32)
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 4096\n"


@contextmanager
def refused(code, *words):
    with pytest.raises(InputError) as caught:
        yield
    assert caught.value.code == code, caught.value.message
    for word in words:
        assert word in caught.value.message


def zipped(members, compression=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def npz(arrays, save=np.savez):
    buffer = io.BytesIO()
    save(buffer, **arrays)
    return buffer.getvalue()


def upload(folder, content):
    """A file with no telling name."""
    path = folder / "upload"
    path.write_bytes(content)
    return path


def weight(location=None, name="w", **entries):
    tensor = numpy_helper.from_array(WEIGHT, name)
    if location is not None:
        tensor.ClearField("raw_data")
        tensor.data_location = onnx.TensorProto.EXTERNAL
        for key, value in {"location": location, **entries}.items():
            tensor.external_data.add(key=key, value=str(value))
    return tensor


def rows(name):
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["n", 32])


def matmul(location=None, held_in="initializer", **entries):
    """`y = x @ WEIGHT`, with the weight in any of the places that can hold a tensor."""
    tensor, nodes, initializers, functions = weight(location, **entries), [], [], []
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("local", 1)]
    constant = helper.make_node("Constant", [], ["w"], value=tensor)
    if held_in == "initializer":
        initializers.append(tensor)
    elif held_in == "attribute":
        nodes.append(constant)
    elif held_in == "function":
        functions.append(helper.make_function("local", "W", [], ["w"], [constant], opsets[:1]))
        nodes.append(helper.make_node("W", [], ["w"], domain="local"))
    else:
        tensor.name = "inner"
        result = helper.make_tensor_value_info("result", onnx.TensorProto.FLOAT, [32, 32])
        copy = helper.make_node("Identity", ["inner"], ["result"])
        branch = helper.make_graph([copy], "branch", [], [result], [tensor])
        initializers.append(numpy_helper.from_array(np.array(True), "flag"))
        nodes.append(
            helper.make_node("If", ["flag"], ["w"], then_branch=branch, else_branch=branch)
        )
    nodes.append(helper.make_node("MatMul", ["x", "w"], ["y"]))
    graph = helper.make_graph(nodes, "matmul", [rows("x")], [rows("y")], initializers)
    return helper.make_model(graph, ir_version=8, opset_imports=opsets, functions=functions)


def model_bytes(*arguments, **options):
    return matmul(*arguments, **options).SerializeToString()


HOLDERS = ["initializer", "attribute", "function", "subgraph"]
