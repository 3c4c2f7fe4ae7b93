"""Integer layers with the worst weights that the pair rule allows, and with some that it forbids.

Run as a module, it prints each layer's outputs as JSON, so that an emulated CPU can be compared
with exact arithmetic.
"""

import json
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import onnx_ir as ir
from onnx import helper, numpy_helper

from quantry.engine.devices.cpu import CpuSession, saturates

MICROSOFT = "com.microsoft"
ONE, ZERO, SIGNED_ZERO = np.float32(1), np.uint8(0), np.int8(0)
STEP = np.float32(8192)  # of 8-bit outputs: half of what one saturated pair loses


def paired(shape, axis, safe):
    """Safe pairs are at the limit, and any other pairing of the same weights is far past it."""
    random = np.random.default_rng(0)
    rest = np.delete(shape, axis)
    pairs = [(127, 1), (1, 127), (-128, 0), (0, -128), (127, -128), (64, 64)]
    if not safe:
        pairs = [(127, 127), (-128, -128), (127, -128)]
    weights = random.choice(pairs, (*rest, (shape[axis] + 1) // 2)).reshape(*rest, -1)
    return np.moveaxis(weights[..., : shape[axis]], -1, axis).astype(np.int8)


def bright(*shape):
    return np.where(np.random.default_rng(1).random(shape) < 0.8, 255, 0).astype(np.uint8)


class Graph:
    def __init__(self, x):
        self.x, self.nodes, self.constants = x, [], []

    def op(self, op_type, *inputs, **attributes):
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        name = f"{op_type}{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, names, [name], name, **attributes))
        return name

    def _constant(self, value):
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def dequantized(self, value, zero=SIGNED_ZERO):
        return self.op("DequantizeLinear", value, ONE, zero)

    def finish(self, last):
        kind = helper.np_dtype_to_tensor_dtype(self.x.dtype)
        graph = helper.make_graph(
            self.nodes,
            "layer",
            [helper.make_tensor_value_info("x", kind, self.x.shape)],
            [helper.make_empty_tensor_value_info(last)],
            self.constants,
        )
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid(MICROSOFT, 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
        return ir.from_proto(model), {"x": self.x}


def conv(safe, channels, kernel, group=1, filters=16, form="qdq", size=5, stride=1):
    shape = (filters, channels // group, kernel, kernel)
    weights = paired(shape, 1, safe)
    if shape[1] % 2:
        limit = 64 if safe and (shape[1], filters) != (1, group) else 127
        weights = np.random.default_rng(0).choice([-limit, limit], shape).astype(np.int8)
    g = Graph(bright(1, channels, size, size))
    options = {"group": group, "pads": [kernel // 2] * 4, "strides": [stride] * 2}
    output = STEP, np.uint8(128)
    if form == "qdq":
        y = g.op("Conv", g.dequantized("x", ZERO), g.dequantized(weights), **options)
        return g.finish(g.op("QuantizeLinear", y, *output))
    offset = np.int8(3 if form == "offset" else 0)
    return g.finish(g.op("QLinearConv", "x", ONE, ZERO, weights, ONE, offset, *output, **options))


def product(safe, form, rows, depth):
    weights, x = paired((depth, 24), 0, safe), bright(rows, depth)
    g = Graph(x.astype(np.float32) if form == "DynamicQuantizeMatMul" else x)
    quantized = "x", ONE, ZERO, weights, ONE, SIGNED_ZERO
    zeros = ZERO, SIGNED_ZERO
    layers = {
        "MatMul": lambda: g.op("MatMul", g.dequantized("x", ZERO), g.dequantized(weights)),
        "Gemm": lambda: g.op("Gemm", g.dequantized("x", ZERO), g.dequantized(weights)),
        "Gemm-transB": lambda: g.op(
            "Gemm", g.dequantized("x", ZERO), g.dequantized(weights.T), transB=1
        ),
        "QLinearMatMul": lambda: g.op(form, *quantized, STEP, np.uint8(128)),
        "QGemm": lambda: g.op(form, *quantized, domain=MICROSOFT),
        "MatMulInteger": lambda: g.op(form, "x", weights, *zeros),
        "MatMulIntegerToFloat": lambda: g.op(
            form, "x", weights, ONE, ONE, *zeros, domain=MICROSOFT
        ),
        "DynamicQuantizeMatMul": lambda: g.op(
            form, "x", weights, ONE, SIGNED_ZERO, domain=MICROSOFT
        ),
        "QAttention": lambda: attention(g, weights),
    }
    return g.finish(layers[form]())


def attention(g, weights):
    tokens = g.op("Unsqueeze", "x", np.int64([0]))
    operands = tokens, weights, np.zeros(24, np.float32), ONE, np.float32(1e-5)
    return g.op("QAttention", *operands, "", ZERO, SIGNED_ZERO, num_heads=2, domain=MICROSOFT)


def lstm(safe, depth, unsafe_part):
    hidden = 16
    g = Graph(bright(2, 3, depth).astype(np.float32) / 255)
    w = paired((1, depth, 4 * hidden), 1, safe or unsafe_part != "W")
    r = paired((1, hidden, 4 * hidden), 1, safe or unsafe_part != "R")
    state = bright(1, 3, hidden).astype(np.float32) / 255
    scale = np.float32([1 / 512]), np.int8([0])
    operands = "x", w, r, "", "", state, "", "", *scale, *scale
    return g.finish(g.op("DynamicQuantizeLSTM", *operands, hidden_size=hidden, domain=MICROSOFT))


PRODUCTS = (
    *("MatMul", "Gemm", "Gemm-transB", "QLinearMatMul", "QGemm", "MatMulInteger"),
    *("MatMulIntegerToFloat", "DynamicQuantizeMatMul", "QAttention"),
)
DEPTHWISE = {
    f"depthwise-{form}-{channels}-{kernel}x{kernel}": partial(
        conv, channels=channels, kernel=kernel, group=channels, filters=channels, form=form
    )
    for form in ("qdq", "offset")
    for channels in (1, 3, 6, 64)
    for kernel in (3, 5, 7)
}
LAYERS = {
    **{
        f"conv-{form}-{channels}-{kernel}x{kernel}-{filters}": partial(
            conv, channels=channels, kernel=kernel, form=form, filters=filters
        )
        for form in ("qdq", "qlinear", "offset")
        for channels in (3, 4, 6, 64)
        for kernel in (1, 3)
        for filters in (16, 7)
    },
    **{
        f"grouped-{channels}-in-{group}": partial(conv, channels=channels, kernel=3, group=group)
        for channels, group in ((1, 1), (8, 8), (8, 4), (12, 4), (12, 2), (64, 4))
    },
    "conv-strided": partial(conv, channels=6, kernel=7, size=9, stride=2),
    **{
        f"{form}-{rows}x{depth}": partial(product, form=form, rows=rows, depth=depth)
        for form in PRODUCTS
        for rows, depth in ((1, 64), (1, 7), (5, 6), (7, 33), (3, 1030))
    },
    **{
        f"lstm-{depth}-{part}": partial(lstm, depth=depth, unsafe_part=part)
        for depth in (7, 32)
        for part in "WR"
    },
}


def unsigned(model):
    """The same arithmetic on uint8 weights, which no CPU saturates."""
    for value in model.graph.initializers.values():
        if value.dtype == ir.DataType.INT8:
            shifted = value.const_value.numpy().astype(np.int16) + 128
            value.const_value = ir.tensor(shifted.astype(np.uint8), name=value.name)
            value.dtype = ir.DataType.UINT8
    return model


def run_all(rewrite=lambda model: model):
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, build in (LAYERS | DEPTHWISE).items():
            for safe in (True, False):
                model, feed = build(safe)
                (y,) = CpuSession.of(rewrite(model), Path(folder)).run(feed)
                results[f"{name}:{safe}"] = y.ravel().tolist()
    return results


if __name__ == "__main__":
    print(json.dumps({"saturates": saturates(), "outputs": run_all()}))
