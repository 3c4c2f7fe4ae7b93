"""The float lowering of operators that take integers: dequantize, compute, round and clamp."""

from collections.abc import Callable
from functools import partial

import numpy as np
import onnx_ir as ir

from quantry.engine.float_lowering.rewriting import Lowering, Rewrite
from quantry.engine.graph.inspect import constant, rank, source

_SINGLE_AXIS_OPSET = 13


def _simple(op_type: str, r: Rewrite) -> ir.Value:
    """Lower an operator that takes a tensor, scale and zero point for each operand."""
    ends = range(0, 6 if op_type in ("Add", "Mul") else 3, 3)
    operands = [r.dequantized(i, i + 1, i + 2) for i in ends]
    return r.quantized(r.add_like(op_type, operands), ends.stop, ends.stop + 1)


def _pool(op_type: str, r: Rewrite) -> ir.Value:
    pool = partial(r.add_like, op_type, without=["channels_last"])
    return r.quantized(_channels_first(r, r.dequantized(0, 1, 2), lambda x: pool([x])), 3, 4)


def _channels_first(r: Rewrite, x: ir.Value, apply: Callable[[ir.Value], ir.Value]) -> ir.Value:
    if not r.setting("channels_last"):
        return apply(x)
    last = len(r.setting("kernel_shape", ())) + 1 if r.setting("kernel_shape") else 0
    last = last or (rank(source(r.node)) or 4) - 1
    y = apply(r.add("Transpose", x, perm=[0, last, *range(1, last)]))
    return r.add("Transpose", y, perm=[0, *range(2, last + 1), 1])


def _softmax(r: Rewrite) -> ir.Value:
    x, axis = r.dequantized(0, 1, 2), r.setting("axis", -1)
    if r.setting("opset") < _SINGLE_AXIS_OPSET:
        rows = r.add("Softmax", r.add("Flatten", x, axis=axis), axis=1)
        return r.quantized(r.add("Reshape", rows, r.add("Shape", x)), 3, 4)
    if r.editor.opset < _SINGLE_AXIS_OPSET and axis != -1:
        raise r.refusal("its `opset` is later than the model's")
    return r.quantized(r.add("Softmax", x, axis=axis), 3, 4)


def _concat(r: Rewrite) -> ir.Value:
    parts = [r.dequantized(i, i + 1, i + 2) for i in range(2, len(r.node.inputs), 3)]
    return r.quantized(r.add_like("Concat", parts), 0, 1)


def _where(r: Rewrite) -> ir.Value:
    chosen = r.add("Where", r.given(0), r.dequantized(1, 2, 3), r.dequantized(4, 5, 6))
    return r.quantized(chosen, 7, 8)


def _per_filter(r: Rewrite, weight: int) -> list[int]:
    value = source(r.node, weight)
    array, kernel = constant(value), r.setting("kernel_shape")
    axes = len(kernel) + 2 if kernel else rank(value) if array is None else array.ndim
    if axes is None:
        raise r.refusal("the rank of its weight is not declared")
    return [-1] + [1] * (axes - 1)


def _bias(r: Rewrite, index: int) -> list[ir.Value]:
    """The bias in float, if there is one. It is int32, at the input's scale times the weight's."""
    if not r.given(index):
        return []
    return [r.add("Mul", r.floats(index), r.add("Mul", r.floats(1), r.floats(4)))]


def _conv(r: Rewrite) -> ir.Value:
    rest = [r.dequantized(3, 4, 5, _per_filter(r, 3)), *_bias(r, 8)]
    conv = partial(r.add_like, "Conv", without=["channels_last"])
    return r.quantized(_channels_first(r, r.dequantized(0, 1, 2), lambda x: conv([x, *rest])), 6, 7)


def _conv_integer(r: Rewrite) -> ir.Value:
    operands = [r.dequantized(0, None, 2), r.dequantized(1, None, 3, _per_filter(r, 1))]
    return _as_int32(r, r.add_like("Conv", operands))


def _per_row(r: Rewrite, index: int) -> list[int] | None:
    """The shape for a matmul's left operand's parameters, where there is one for each row."""
    array = constant(r.given(index))
    return [-1, 1] if array is not None and array.ndim == 1 and array.size > 1 else None


def _matmul(r: Rewrite) -> ir.Value:
    matmul = r.add("MatMul", r.dequantized(0, 1, 2, _per_row(r, 1)), r.dequantized(3, 4, 5))
    return r.quantized(matmul, 6, 7)


def _matmul_integer(r: Rewrite) -> ir.Value:
    left = r.dequantized(0, None, 2, _per_row(r, 2))
    return _as_int32(r, r.add("MatMul", left, r.dequantized(1, None, 3)))


def _as_int32(r: Rewrite, sums: ir.Value) -> ir.Value:
    return r.add("Cast", sums, to=int(ir.DataType.INT32))


def _gemm(r: Rewrite) -> ir.Value:
    weights = r.dequantized(3, 4, 5, [-1, 1] if r.setting("transB") else None)
    bias = next(iter(_bias(r, 6)), np.zeros(1, np.float32))
    settings = {name: r.setting(name, 0) for name in ("transA", "transB")}
    alpha = r.setting("alpha", 1.0)  # the bias is summed with the products, so it is scaled too
    y = r.add("Gemm", r.dequantized(0, 1, 2), weights, bias, alpha=alpha, beta=alpha, **settings)
    return r.quantized(y, 7, 8) if r.given(7) else y


def _matmul_to_float(r: Rewrite) -> ir.Value:
    sums = r.add("MatMul", r.dequantized(0, None, 4), r.dequantized(1, None, 5))
    scaled = r.add("Mul", r.add("Mul", sums, r.floats(2)), r.floats(3))
    return r.cast_like(r.plus(scaled, 6), 3)


def _rounded_at_run_time(r: Rewrite) -> ir.Value:
    quantized = r.editor.add_several(r.node, "DynamicQuantizeLinear", [r.given(0)], 3)
    return r.add("DequantizeLinear", *quantized)


def _dynamic_matmul(r: Rewrite) -> ir.Value:
    return r.plus(r.add("MatMul", _rounded_at_run_time(r), r.dequantized(1, 2, 3)), 4)


def _dynamic_lstm(r: Rewrite) -> ir.Value:
    """Lower DynamicQuantizeLSTM. Its kernel also rounds the hidden state, which this cannot."""
    shape = [2 if r.setting("direction") == "bidirectional" else 1, 1, -1]
    weights = [
        r.add("Transpose", r.dequantized(data, scale, scale + 1, shape), perm=[0, 2, 1])
        for data, scale in ((1, 8), (2, 10))
    ]
    return r.add_like("LSTM", [_rounded_at_run_time(r), *weights, *map(r.given, range(3, 8))])


def _attention(r: Rewrite) -> ir.Value:
    operands = [r.dequantized(0, 3, 6), r.dequantized(1, 4, 7), *map(r.given, (2, 5, 8))]
    return r.add_like("com.microsoft.Attention", operands)


def _embedding(r: Rewrite) -> ir.Value:
    tables = [r.dequantized(i, i + 6, i + 11) if r.given(i) else None for i in range(2, 7)]
    operands = [r.given(0), r.given(1), *tables, r.given(7)]
    return r.add_like("com.microsoft.EmbedLayerNormalization", operands)


LOWERINGS: dict[str, Lowering] = {
    "QLinearConv": _conv,
    "QLinearMatMul": _matmul,
    "ConvInteger": _conv_integer,
    "MatMulInteger": _matmul_integer,
    **{
        f"com.microsoft.QLinear{name}": partial(_simple, name)
        for name in ("Add", "Mul", "Sigmoid", "LeakyRelu")
    },
    "com.microsoft.QLinearAveragePool": partial(_pool, "AveragePool"),
    "com.microsoft.QLinearGlobalAveragePool": partial(_pool, "GlobalAveragePool"),
    "com.microsoft.QLinearSoftmax": _softmax,
    "com.microsoft.QLinearConcat": _concat,
    "com.microsoft.QLinearWhere": _where,
    "com.microsoft.QLinearConv": _conv,
    "com.microsoft.QGemm": _gemm,
    "com.microsoft.MatMulIntegerToFloat": _matmul_to_float,
    "com.microsoft.DynamicQuantizeMatMul": _dynamic_matmul,
    "com.microsoft.DynamicQuantizeLSTM": _dynamic_lstm,
    "com.microsoft.QAttention": _attention,
    "com.microsoft.QEmbedLayerNormalization": _embedding,
}
