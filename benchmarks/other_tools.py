"""Quantize with another tool, as its manual suggests: `other_tools TOOL MODEL DATA OUT`.

Prints the seconds that the tool itself took, with imports and reading the samples left out.
"""

import sys
import tempfile
import time

import onnx

from benchmarks.judge import feeds

SAMPLES = 128


class Reader:
    def __init__(self, rows):
        self._left = iter(rows)

    def get_next(self):
        return next(self._left, None)


def at_opset(source, opset):
    model = onnx.load(source)
    current = next(entry.version for entry in model.opset_import if not entry.domain)
    return model if current >= opset else onnx.version_converter.convert_version(model, opset)


def preprocessed(source, scratch):
    from onnxruntime.quantization.shape_inference import quant_pre_process

    onnx.save(at_opset(source, 13), f"{scratch}/in.onnx")
    quant_pre_process(f"{scratch}/in.onnx", f"{scratch}/pre.onnx", skip_symbolic_shape=True)
    return f"{scratch}/pre.onnx"


def ort_static(tool, source, rows, target, scratch):
    """Per channel, with uint8 activations and the 7-bit weights that are safe on every x86."""
    settings = {"per_channel": True, "reduce_range": True, "activation_type": tool.QuantType.QUInt8}
    tool.quantize_static(preprocessed(source, scratch), target, Reader(rows), **settings)


def ort_dynamic(tool, source, rows, target, scratch):
    tool.quantize_dynamic(
        preprocessed(source, scratch), target, per_channel=True, reduce_range=True
    )


def nncf_static(tool, source, rows, target, scratch):
    model = at_opset(source, 13)
    is_transformer = any(node.op_type == "Softmax" for node in model.graph.node)
    kind = tool.ModelType.TRANSFORMER if is_transformer else None
    onnx.save(
        tool.quantize(model, tool.Dataset(rows), subset_size=len(rows), model_type=kind), target
    )


TOOLS = {
    "ort-static": ("onnxruntime.quantization", ort_static),
    "ort-dynamic": ("onnxruntime.quantization", ort_dynamic),
    "nncf": ("nncf", nncf_static),
}

if __name__ == "__main__":
    from importlib import import_module

    name, source, data, target = sys.argv[1:]
    module, quantize = TOOLS[name]
    tool, rows = import_module(module), feeds(data, SAMPLES)
    with tempfile.TemporaryDirectory() as scratch:
        start = time.perf_counter()
        quantize(tool, source, rows, target, scratch)
        print(time.perf_counter() - start)
