"""One small model, with a feed, for each quantized form."""

from functools import partial

import ml_dtypes
import numpy as np
import onnx_ir as ir
from onnx import helper, numpy_helper

INTEGER_TYPES = {
    "uint8": np.uint8,
    "int8": np.int8,
    "uint16": np.uint16,
    "int16": np.int16,
}
f32, u8, i8 = np.float32, np.uint8, np.int8


class Graph:
    """Operands are names, None, or arrays that become initializers."""

    def __init__(self, opset=21):
        self.opset, self.nodes, self.constants, self.feed = opset, [], [], {}
        self.random = np.random.default_rng(0)

    def normal(self, *shape):
        return self.random.normal(size=shape).astype(f32)

    def quantized_values(self, *shape, dtype=u8):
        """Signed ones stay within 64, where no CPU saturates."""
        low, high = (-64, 65) if dtype == i8 else (0, 256)
        return self.random.integers(low, high, shape).astype(dtype)

    def scales(self, *shape, size=0.01):
        return (self.random.uniform(0.5, 1, shape) * size).astype(f32)

    def input(self, array):
        self.feed[name := f"x{len(self.feed)}"] = array
        return name

    def op(self, op_type, *inputs, outputs=1, **attributes):
        domain, _, op_type = op_type.rpartition(".")
        name = f"{op_type}{len(self.nodes)}"
        made = [name, *(f"{name}_{index}" for index in range(1, outputs))]
        names = [self._name(value) for value in inputs]
        domain = "com.microsoft" if domain else ""
        self.nodes.append(helper.make_node(op_type, names, made, name, domain=domain, **attributes))
        return name if outputs == 1 else made

    def rounded(self, value, scale, zero):
        quantized_values = self.op("QuantizeLinear", value, f32(scale), zero)
        return self.op("DequantizeLinear", quantized_values, f32(scale), zero)

    def finish(self, *outputs):
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in self.feed.items()
        ]
        ends = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self.nodes, "case", inputs, ends, self.constants)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
        return ir.from_proto(model), self.feed

    def _name(self, value):
        if value is None or isinstance(value, str):
            return value or ""
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"c{len(self.constants)}"))
        return self.constants[-1].name


IN, OUT = (f32(0.02), u8(120)), (f32(0.05), u8(100))


def qdq_conv(g, dtype=u8, x=None, bias=None):
    limits = np.iinfo(dtype)
    zero, step = dtype((limits.min + limits.max) // 2), 8 / (limits.max - limits.min)
    x = x or g.rounded(g.input(g.normal(1, 8, 6, 6)), step, zero)
    scales = g.scales(8, size=0.003)
    w = g.op(
        "DequantizeLinear",
        g.quantized_values(8, 8, 3, 3, dtype=i8),
        scales,
        np.zeros(8, i8),
        axis=0,
    )
    bias = np.arange(8, dtype=np.int32) * 999 if bias is None else bias
    b = g.op("DequantizeLinear", bias, scales * f32(step), axis=0)
    return g.rounded(g.op("Conv", x, w, b, pads=[1] * 4), step, zero)


def qdq_pad(g):
    x, value = g.rounded(g.input(g.normal(3, 4)), *IN), g.rounded(f32(0.511), *IN)
    padded = g.rounded(g.op("Pad", x, np.int64([1, 0, 0, 2]), value), *IN)
    return g.rounded(g.op("Add", padded, padded), *OUT)


def qdq_matmul(g):
    """ONNX Runtime makes a MatMulNBits of it, which rounds the 16-bit input to 8."""
    step, zero = 2e-4, np.uint16(2**15)
    w = g.op(
        "DequantizeLinear", g.quantized_values(32, 16, dtype=i8), g.scales(16), np.zeros(16, i8)
    )
    return g.rounded(g.op("MatMul", g.rounded(g.input(g.normal(4, 32)), step, zero), w), step, zero)


def blocked(g, dtype):
    values = g.random.integers(0, 8, (64, 16)).astype(dtype)
    zeros = g.random.integers(2, 6, (2, 16)).astype(dtype)
    w = g.op("DequantizeLinear", values, g.scales(2, 16), zeros, axis=0, block_size=32)
    return g.op("MatMul", g.input(g.normal(5, 64)), w)


def half(g):
    x, w = g.input(g.normal(4, 64).astype(np.float16)), g.normal(64, 8).astype(np.float16)
    return g.op("Tanh", g.op("MatMul", x, w / 8))


def qlinear_conv(g):
    w = g.quantized_values(4, 3, 3, 3, dtype=i8), g.scales(4, size=0.002), np.zeros(4, i8)
    x = g.input(g.quantized_values(1, 6, 5, 5))
    return g.op("QLinearConv", x, *IN, *w, *OUT, np.int32([9000, -9000, 0, 5]), group=2)


def qlinear_matmul(g):
    w = g.quantized_values(32, 8, dtype=i8), g.scales(8), np.zeros(8, i8)
    return g.op("QLinearMatMul", g.input(g.quantized_values(2, 4, 32)), *IN, *w, *OUT)


def dynamic(g, op_type):
    shapes = {"MatMulInteger": [(4, 32), (32, 8)], "ConvInteger": [(1, 4, 5, 5), (3, 4, 2, 2)]}
    x, w = shapes[op_type]
    quantized_values, scale, zero = g.op("DynamicQuantizeLinear", g.input(g.normal(*x)), outputs=3)
    sums = g.op(
        "Cast", g.op(op_type, quantized_values, g.quantized_values(*w), zero, u8(128)), to=1
    )
    return g.op("Mul", sums, g.op("Mul", scale, f32(0.01)))


def elementwise(g, op_type, count, **attributes):
    operands = [
        item for _ in range(count) for item in (g.input(g.quantized_values(2, 4, 6, 6)), *IN)
    ]
    ends = (f32(1 / 256), u8(0)) if op_type in ("Sigmoid", "Softmax") else OUT
    return g.op(f"ms.QLinear{op_type}", *operands, *ends, **attributes)


def concat(g):
    first, second = g.input(g.quantized_values(2, 9)), g.input(g.quantized_values(2, 3))
    return g.op("ms.QLinearConcat", *OUT, first, *IN, second, *OUT, axis=1)


def where(g):
    a, b = g.input(g.quantized_values(4, 9)), g.input(g.quantized_values(4, 9))
    return g.op("ms.QLinearWhere", g.input(g.normal(4, 9) > 0), a, *IN, b, *OUT, *OUT)


def gemm(g, ends):
    w = g.quantized_values(8, 32, dtype=i8), g.scales(8), np.zeros(8, i8)
    bias = np.arange(8, dtype=np.int32) * 2000
    return g.op(
        "ms.QGemm", g.input(g.quantized_values(4, 32)), *IN, *w, bias, *ends, transB=1, alpha=0.5
    )


def to_float(g, per_row):
    scale, bias = (g.scales(4, 1), None) if per_row else (f32(0.02), g.normal(8))
    x, w = g.input(g.quantized_values(4, 32)), g.quantized_values(32, 8, dtype=i8)
    scale = g.input(np.asarray(scale))
    return g.op("ms.MatMulIntegerToFloat", x, w, scale, g.scales(8), u8(99), None, bias)


def dynamic_matmul(g):
    w = g.quantized_values(32, 8, dtype=i8), g.scales(8), np.zeros(8, i8)
    return g.op("ms.DynamicQuantizeMatMul", g.input(g.normal(4, 32)), *w, g.normal(8))


def lstm(g):
    w, r = g.quantized_values(2, 16, 32, dtype=i8), g.quantized_values(2, 8, 32, dtype=i8)
    parameters = [g.scales(2, 32), np.zeros((2, 32), i8)] * 2
    inputs = [g.input(g.normal(5, 2, 16)), w, r, g.normal(2, 64), *[None] * 4, *parameters]
    return g.op("ms.DynamicQuantizeLSTM", *inputs, hidden_size=8, direction="bidirectional")


def nbits(g, bits, level, zeros=True):
    """Three blocks, the last one short."""
    packed = g.quantized_values(16, 3, 32 * bits // 8)
    zeros = g.quantized_values(16, -(-3 * bits // 8)) if zeros else None
    inputs = [g.input(g.normal(2, 5, 80)), packed, g.scales(16, 3), zeros, None, g.normal(16)]
    return g.op(
        "ms.MatMulNBits", *inputs, K=80, N=16, bits=bits, block_size=32, accuracy_level=level
    )


def table(g, bits, dtype=u8, zeros=True):
    if dtype == u8:
        data, origins = (
            g.quantized_values(10, 96 * bits // 8),
            g.quantized_values(10, -(-3 * bits // 8)),
        )
    else:
        data, origins = (g.random.integers(0, 8, (10, n)).astype(dtype) for n in (96, 3))
    if bits == 8:  # as where a MatMulNBits shares the table
        data = g.op("Reshape", data.reshape(10, 3, -1), np.int64([10, -1]))
    inputs = [data, g.input(np.int64([[3, 0, -1]])), g.scales(10, 3), origins if zeros else None]
    return g.op("ms.GatherBlockQuantized", *inputs, bits=bits, block_size=32)


def contrib_qdq(g):
    parameters = f32(0.001), np.uint16(30000)
    quantized_values = g.op("ms.QuantizeLinear", g.input(g.normal(4, 32)), *parameters)
    w = g.random.integers(-8, 8, (32, 8)).astype(ml_dtypes.int4)
    w = g.op("ms.DequantizeLinear", w, g.scales(32), axis=0)
    return g.op("MatMul", g.op("ms.DequantizeLinear", quantized_values, *parameters), w)


def attention(g):
    x, w = g.input(g.quantized_values(1, 5, 16)), g.quantized_values(16, 48, dtype=i8)
    inputs = [x, w, g.normal(48), f32(0.01), f32(0.01), None, u8(128), i8(0)]
    return g.op("ms.QAttention", *inputs, num_heads=2)


def embedding(g):
    tables = (
        g.quantized_values(9, 16),
        g.quantized_values(4, 16),
        None,
        g.quantized_values(16),
        g.quantized_values(16),
        None,
    )
    scales, zeros = ([one, one, None, one, one] for one in (f32(0.01), u8(128)))
    ids = g.input(np.int32([[1, 8, 3]]))
    return g.op("ms.QEmbedLayerNormalization", ids, None, *tables, *scales, *zeros, outputs=2)[0]


FORMS = {
    **{f"qdq-{name}": partial(qdq_conv, dtype=dtype) for name, dtype in INTEGER_TYPES.items()},
    "qdq-pad": qdq_pad,
    "qdq-matmul-16": qdq_matmul,
    "blocked-int4": partial(blocked, dtype=ml_dtypes.int4),
    "blocked-uint4": partial(blocked, dtype=ml_dtypes.uint4),
    "blocked-uint8": partial(blocked, dtype=u8),
    "float16": half,
    "QLinearConv": qlinear_conv,
    "QLinearMatMul": qlinear_matmul,
    "MatMulInteger": partial(dynamic, op_type="MatMulInteger"),
    "ConvInteger": partial(dynamic, op_type="ConvInteger"),
    "QLinearAdd": partial(elementwise, op_type="Add", count=2),
    "QLinearMul": partial(elementwise, op_type="Mul", count=2),
    "QLinearSigmoid": partial(elementwise, op_type="Sigmoid", count=1),
    "QLinearLeakyRelu": partial(elementwise, op_type="LeakyRelu", count=1, alpha=0.3),
    "QLinearSoftmax": partial(elementwise, op_type="Softmax", count=1, axis=1, opset=13),
    "QLinearSoftmax-11": partial(elementwise, op_type="Softmax", count=1, axis=2, opset=11),
    "QLinearAveragePool": partial(elementwise, op_type="AveragePool", count=1, kernel_shape=[2, 3]),
    "QLinearGlobalAveragePool": partial(
        elementwise, op_type="GlobalAveragePool", count=1, channels_last=1
    ),
    "QLinearConcat": concat,
    "QLinearWhere": where,
    "QGemm": partial(gemm, ends=OUT),
    "QGemm-float": partial(gemm, ends=()),
    "MatMulIntegerToFloat": partial(to_float, per_row=False),
    "MatMulIntegerToFloat-rows": partial(to_float, per_row=True),
    "DynamicQuantizeMatMul": dynamic_matmul,
    "DynamicQuantizeLSTM": lstm,
    **{f"MatMulNBits-{bits}": partial(nbits, bits=bits, level=1) for bits in (2, 4, 8)},
    **{f"MatMulNBits-{bits}-int8": partial(nbits, bits=bits, level=4) for bits in (2, 4, 8)},
    "MatMulNBits-symmetric": partial(nbits, bits=4, level=1, zeros=False),
    **{f"GatherBlockQuantized-{bits}": partial(table, bits=bits) for bits in (2, 4, 8)},
    "GatherBlockQuantized-symmetric": partial(table, bits=4, zeros=False),
    "GatherBlockQuantized-int4": partial(table, bits=4, dtype=ml_dtypes.int4),
    "GatherBlockQuantized-uint4": partial(table, bits=4, dtype=ml_dtypes.uint4, zeros=False),
    "contrib-qdq": contrib_qdq,
    "QAttention": attention,
    "QEmbedLayerNormalization": embedding,
}


def build(form):
    g = Graph(opset=17 if form == "contrib-qdq" else 21)
    return g.finish(FORMS[form](g))
