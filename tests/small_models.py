"""Models and samples small enough that a test of the service waits for little but start-up."""

from types import SimpleNamespace

import numpy as np
import onnx
import onnx.parser

DENSE = """
<ir_version: 9, opset_import: ["": 17]>
dense (float[n, 64] x) => (float[n, 16] y) {
    [first] product = MatMul (x, w1)
    [relu] hidden = Relu (product)
    [second] y = MatMul (hidden, w2)
}
"""
ENDLESS = """
<ir_version: 9, opset_import: ["": 17]>
endless (float[n, 64] x) => (float[n, 16] y) <int64 trips = {1000000000000}, bool go = {1}> {
    product = MatMul (x, w1)
    hidden = Loop (trips, go, product) <body = step (int64 i, bool on, float[n, 64] v)
            => (bool still, float[n, 64] next) {
        still = Identity (on)
        next = Sin (v)
    }>
    y = MatMul (hidden, w2)
}
"""
# The lowest int64 over -1, which x86 traps: ONNX Runtime dies of SIGFPE.
CRASHING = """
<ir_version: 9, opset_import: ["": 17]>
crashing (float[n, 64] x) => (float[n, 16] y) <int64 lowest = {-9223372036854775808}> {
    product = MatMul (x, w1)
    positive = Exp (product)
    negative = Neg (positive)
    sign = Sign (negative)
    divisor = Cast <to = 7> (sign)
    quotient = Div (lowest, divisor)
    hidden = Cast <to = 1> (quotient)
    y = MatMul (hidden, w2)
}
"""
# A tensor of 2 GiB, in a file of 20 kB.
GREEDY = """
<ir_version: 9, opset_import: ["": 17]>
greedy (float[n, 64] x) => (float[n, 16] y)
        <int64[3] shape = {8388608, 1, 1}, int64[1] axis = {0}> {
    product = MatMul (x, w1)
    copies = Expand (product, shape)
    hidden = ReduceSum <keepdims = 0> (copies, axis)
    y = MatMul (hidden, w2)
}
"""


def build(text=DENSE):
    random = np.random.default_rng(0)
    model = onnx.parser.parse_model(text)
    for name, shape in (("w1", (64, 64)), ("w2", (64, 16))):
        weight = random.normal(0, 0.2, shape).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
    return model


def write_all(folder):
    files = SimpleNamespace(
        model=folder / "model.onnx",
        endless=folder / "endless.onnx",
        crashing=folder / "crashing.onnx",
        greedy=folder / "greedy.onnx",
        external=folder / "external.onnx",
        data=folder / "data.npz",
        other_data=folder / "other.npz",
        misfit=folder / "misfit.npz",
    )
    onnx.save(build(), files.model)
    onnx.save(build(ENDLESS), files.endless)
    onnx.save(build(CRASHING), files.crashing)
    onnx.save(build(GREEDY), files.greedy)
    onnx.save(build(), files.external, save_as_external_data=True, location="weights.bin")
    samples = np.random.default_rng(1).normal(size=(192, 64)).astype(np.float32)
    np.savez(files.data, x=samples[:96])
    np.savez(files.other_data, x=samples[96:])
    np.savez(files.misfit, x=samples[:, :5])
    return files


def submit(client, model, data, **fields):
    ids = {"model": client.upload("model", model).id, "dataset": client.upload("dataset", data).id}
    return client.submit({**ids, "recipe": {"scheme": "int8"}, **fields})
