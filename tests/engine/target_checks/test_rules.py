from dataclasses import replace

import numpy as np
import onnx_ir as ir
import pytest

from quantry.catalog.targets import TARGETS
from quantry.engine.target_checks.rules import violations
from tests.engine.target_checks.worst_cases import MICROSOFT, ONE, ZERO, Graph

SIGNED = np.int8(0)
INT4 = ir.DataType.INT4.numpy()


def image():
    return Graph(np.zeros((1, 2, 4, 4), np.float32))


def qdq(g, x, zero=ZERO, scale=ONE, **axis):
    return g.op(
        "DequantizeLinear", g.op("QuantizeLinear", x, scale, zero, **axis), scale, zero, **axis
    )


def layer(
    op="Conv",
    zero=ZERO,
    scale=ONE,
    weight=1,
    weight_zero=(0, 0),
    axis=0,
    bias="int32",
    bias_scale=1.0,
    quantize_input=True,
    quantize_output=True,
    relu=False,
):
    g = image()
    x = qdq(g, "x", zero, scale) if quantize_input else "x"
    weights = np.full((2, 2, 1, 1) if op == "Conv" else (4, 2), weight, np.int8)
    where = {} if axis is None else {"axis": axis}
    operands = [
        x,
        g.op("DequantizeLinear", weights, np.float32([1, 1]), np.int8(weight_zero), **where),
    ]
    if op == "Conv":
        stored = np.int32([1, 2]), np.float32([bias_scale] * 2)
        integer = bias == "int32"
        operands.append(
            g.op("DequantizeLinear", *stored, axis=0) if integer else np.float32([1, 2])
        )
    y = g.op(op, *operands)
    y = g.op("Relu", y) if relu else y
    return g.finish(qdq(g, y, zero) if quantize_output else y)[0]


def tensorrt_layer(**changes):
    return layer(**{"zero": SIGNED, "bias": "float", "quantize_output": False} | changes)


def unary(op, zero=ZERO, scale=ONE, **attributes):
    g = image()
    return g.finish(qdq(g, g.op(op, qdq(g, "x", zero), **attributes), zero, np.float32(scale)))[0]


def plain(op, *constants, dtype=np.float32, **attributes):
    g = Graph(np.zeros((1, 128), dtype))
    return g.finish(g.op(op, "x", *constants, **attributes))[0]


def blocks(size=64, dtype=INT4, op="MatMul"):
    g = Graph(np.zeros((1, 128), np.float32))
    scales = np.ones((128 // size, 2), np.float32)
    weights = g.op("DequantizeLinear", np.ones((128, 2), dtype), scales, axis=0, block_size=size)
    return g.finish(g.op(op, *(("x", weights) if op == "MatMul" else (weights, np.int64(0)))))[0]


def concat(second_scale):
    g = image()
    return g.finish(
        g.op("Concat", qdq(g, "x"), qdq(g, "x", scale=np.float32(second_scale)), axis=1)
    )[0]


def activation(zero, scale=ONE):
    g = image()
    return g.finish(g.op("Abs", qdq(g, "x", zero, scale)))[0]


def free_batch():
    model = layer()
    model.graph.inputs[0].shape = ir.Shape(["n", 2, 4, 4])
    return model


def n_bits(bits):
    stored = np.zeros((2, 4, 4 * bits), np.uint8), np.ones(8, np.float32)
    return plain("MatMulNBits", *stored, K=128, N=2, bits=bits, block_size=32, domain=MICROSOFT)


def in_a_branch():
    return ir.from_onnx_text("""
        <ir_version: 10, opset_import: ["" : 21]>
        g (bool c, float[2] x) => (uint8[2] y) {
            y = If(c) <
                then_branch = a () => (uint8[2] q) { q, s, z = DynamicQuantizeLinear(x) },
                else_branch = b () => (uint8[2] r) { r = Cast<to = 2>(x) }
            >
        }""")


SOUND = [
    *((target, layer()) for target in ("cpu", "cpu-vnni", "openvino", "qnn", "nnapi")),
    ("qnn", layer(relu=True)),
    ("qnn", layer(zero=np.uint16(0))),
    ("qnn", unary("Sigmoid", np.uint16(0), 1 / 65536)),
    ("cpu", layer(zero=SIGNED)),
    ("cpu", layer(weight_zero=(3, 3))),
    ("cpu", n_bits(2)),
    ("cpu", concat(2)),
    ("cpu", in_a_branch()),
    ("cpu-vnni", layer(weight=127)),
    ("cuda", n_bits(4)),
    ("openvino", concat(1)),
    ("tensorrt", tensorrt_layer()),
    ("tensorrt", tensorrt_layer(op="MatMul", axis=1)),
    ("tensorrt", blocks()),
    ("nnapi", unary("Softmax", scale=1 / 256)),
    ("nnapi", unary("Softmax", scale=1 / 256)),
]

BROKEN = [
    ("cpu", layer(weight=127), "saturate"),
    ("openvino", layer(weight=127), "saturate"),
    ("cpu", layer(weight_zero=(0, 1)), "differ between channels"),
    ("cpu", layer(axis=1), "another axis"),
    ("cpu", layer(bias="float"), "not int32"),
    ("cpu", activation(np.uint8([0, 0]), np.float32([1, 2])), "more than one scale"),
    ("cpu", activation(np.array(0, INT4)), "4-bit activations"),
    ("cuda", layer(), "8-bit activations"),
    ("cuda", n_bits(2), "2-bit weights"),
    ("cuda", in_a_branch(), "run time"),
    ("openvino", n_bits(4), "only ONNX Runtime"),
    ("openvino", concat(2), "Concat"),
    ("openvino", layer(weight_zero=(3, 3)), "symmetric"),
    ("openvino", layer(zero=np.uint16(0)), "16-bit activations"),
    (
        "openvino",
        plain("QLinearMatMul", ONE, ZERO, np.ones((128, 2), np.int8), ONE, SIGNED, ONE, ZERO),
        "integer operator",
    ),
    ("tensorrt", tensorrt_layer(zero=np.int8(5)), "zero point"),
    ("tensorrt", tensorrt_layer(zero=ZERO), "takes int8"),
    ("tensorrt", tensorrt_layer(scale=np.float32(-1)), "not positive"),
    ("tensorrt", tensorrt_layer(bias="int32"), "quantized bias"),
    ("tensorrt", tensorrt_layer(quantize_output=True), "model output"),
    ("tensorrt", tensorrt_layer(quantize_input=False), "input that is not quantized"),
    ("tensorrt", tensorrt_layer(op="MatMul", axis=None), "not written"),
    ("tensorrt", blocks(size=32), "64 or 128"),
    ("tensorrt", blocks(op="Gather"), "Gemm or MatMul"),
    ("tensorrt", blocks(dtype=np.int8), "8-bit weights"),
    ("qnn", layer(op="MatMul", axis=1), "MatMul does not take"),
    ("qnn", layer(quantize_output=False), "left in float"),
    ("qnn", plain("Relu"), "left in float"),
    ("qnn", unary("Sigmoid", np.uint16(0), 1 / 65535), "1/65536"),
    ("qnn", unary("Tanh", np.uint16(0), 1 / 32768), "zero point 32768"),
    ("nnapi", free_batch(), "not fixed"),
    ("nnapi", unary("Tanh", np.uint8(128), 1 / 128), "only in float"),
    ("nnapi", layer(zero=SIGNED), "takes unsigned"),
    ("nnapi", layer(bias_scale=2), "input's times"),
    ("nnapi", unary("Softmax", scale=1 / 255), "1/256"),
    ("nnapi", plain("MatMul", np.ones((128, 2), np.float16), dtype=np.float16), "Float16"),
]


@pytest.mark.parametrize(("target", "model"), SOUND)
def test_a_sound_model_breaks_no_rule(target, model):
    assert violations(model, TARGETS[target]) == []


@pytest.mark.parametrize(
    ("target", "model", "words"), BROKEN, ids=[f"{t}-{w}" for t, _, w in BROKEN]
)
def test_each_rule_can_be_broken_alone(target, model, words):
    (found,) = violations(model, TARGETS[target])
    assert words in found


def test_a_forbidden_operator_is_named_with_its_place():
    target = replace(TARGETS["cpu"], forbidden_operators=TARGETS["qnn"].forbidden_operators)
    assert violations(in_a_branch(), target) == ["If, which the target lacks: 'If -> y'."]
