"""timm's pretrained ResNet-18 as an ONNX model, built from its weights without PyTorch."""

import json
from pathlib import Path

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper


def write_resnet18(path):
    weights = _read_safetensors(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    nodes = []

    def add(operator, name, *inputs, **attributes):
        nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def conv_and_norm(x, conv, norm, stride=1):
        pads = [weights[f"{conv}.weight"].shape[-1] // 2] * 4
        x = add("Conv", conv, x, f"{conv}.weight", strides=[stride] * 2, pads=pads)
        parts = ("weight", "bias", "running_mean", "running_var")
        return add("BatchNormalization", norm, x, *(f"{norm}.{part}" for part in parts))

    def residual_block(x, name):
        halves = f"{name}.downsample.0.weight" in weights
        y = conv_and_norm(x, f"{name}.conv1", f"{name}.bn1", 2 if halves else 1)
        y = conv_and_norm(add("Relu", f"{name}.relu1", y), f"{name}.conv2", f"{name}.bn2")
        if halves:
            x = conv_and_norm(x, f"{name}.downsample.0", f"{name}.downsample.1", 2)
        return add("Relu", f"{name}.relu2", add("Add", f"{name}.add", y, x))

    x = add("Relu", "relu", conv_and_norm("pixels", "conv1", "bn1", 2))
    x = add("MaxPool", "pool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage in range(1, 5):
        x = residual_block(residual_block(x, f"layer{stage}.0"), f"layer{stage}.1")
    x = add("Flatten", "flatten", add("GlobalAveragePool", "average", x))
    add("Gemm", "logits", x, "fc.weight", "fc.bias", transB=1)

    graph = helper.make_graph(
        nodes,
        "resnet18",
        [helper.make_tensor_value_info("pixels", TensorProto.FLOAT, ["batch", 3, 224, 224])],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["batch", 1000])],
        [numpy_helper.from_array(values, name) for name, values in weights.items()],
    )
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)


def _read_safetensors(path):
    """The float32 tensors of a file that holds a header's length, a JSON header, and the data."""
    with Path(path).open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        data = file.read()
    return {
        name: np.frombuffer(data[slice(*entry["data_offsets"])], "<f4").reshape(entry["shape"])
        for name, entry in header.items()
        if entry.get("dtype") == "F32"
    }
