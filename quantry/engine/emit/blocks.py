"""Weights alone, at 8, 4 or 2 bits, with a scale and a zero point for each block."""

from functools import partial

import ml_dtypes
import numpy as np
import onnx_ir as ir

from quantry.catalog.targets import Target
from quantry.engine.emit.builder import Builder
from quantry.engine.emit.conditioned import conditioned_input
from quantry.engine.emit.folded import FLOAT, along_rows, set_bias
from quantry.engine.graph.inspect import source
from quantry.engine.graph.layers import Layer, Weight
from quantry.engine.plan.plan import Codes, Solution
from quantry.engine.tensors.arrays import Array

# MatMulNBits multiplies in integers only at this level.
_INTEGER_ACCURACY = 4


def store_blocks(builder: Builder, layer: Layer, solution: Solution, target: Target) -> None:
    floats = conditioned_input(builder, layer, solution.conditioning) if layer.is_matmul else None
    for weight, codes, bias in zip(layer.weights, solution.codes, solution.biases, strict=True):
        if floats is not None and target.contrib:
            _multiply(builder, weight, codes, floats, bias)
            continue
        if floats is not None:
            builder.set_input(builder.named[weight.node], 0, floats)
        set_bias(builder, weight, bias)
        store_weight_blocks(builder, weight, codes, target)


def store_weight_blocks(builder: Builder, weight: Weight, codes: Codes, target: Target) -> None:
    """For a weight that no MatMulNBits reads."""
    node = builder.named[weight.node]
    if target.contrib and node.op_type == "Gather" and weight.order == (1, 0):
        _look_up(builder, weight, codes)
        return
    if target.contrib:
        matrix = _unpacked(builder, node, codes)
    else:
        matrix = _dequantized(builder, node, codes, target.symmetric_only)
    if weight.ordered_shape != weight.shape:
        matrix = builder.add(node, "Reshape", [matrix, np.array(weight.ordered_shape, np.int64)])
    if weight.order != tuple(sorted(weight.order)):
        matrix = builder.add(node, "Transpose", [matrix], perm=np.argsort(weight.order).tolist())
    if codes.row_scales is not None:
        matrix = builder.add(node, "Mul", [matrix, along_rows(weight, codes.row_scales)])
    builder.set_input(node, weight.index, matrix)


def pack(values: Array, bits: int) -> Array:
    """Along the last axis, the first value in a byte's lowest bits."""
    each = 8 // bits
    padded = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, -values.shape[-1] % each)])
    packed = np.zeros_like(padded[..., ::each], np.uint8, order="C")
    for place in range(each):
        packed |= padded[..., place::each] << np.uint8(place * bits)
    return packed


def _packed(builder: Builder, node: ir.Node, codes: Codes, flat: bool = False) -> list[ir.Value]:
    """Values as [columns, blocks, bytes], then scales and zero points as [columns, blocks]."""
    assert codes.block and codes.zero_points is not None
    rows, columns = codes.values.shape
    values = pack(np.pad(codes.values.T, [(0, 0), (0, -rows % codes.block)]), codes.bits)
    shape = (columns, -1) if flat else (columns, len(codes.scales), -1)
    stored = builder.stored(node, values.reshape(shape), f"int{codes.bits}")
    builder.weights[str(node.name)] = str(stored.name)
    with np.errstate(over="ignore"):
        halves = codes.scales.T.astype(np.float16)
    if np.array_equal(halves, codes.scales.T):
        scales = builder.add(node, "Cast", [builder.stored(node, halves, "scales")], to=FLOAT)
    else:
        scales = builder.stored(node, codes.scales.T, "scales")
    return [stored, scales, builder.stored(node, pack(codes.zero_points.T, codes.bits), "zeros")]


def _multiply(
    builder: Builder, weight: Weight, codes: Codes, floats: ir.Value, bias: Array | None
) -> None:
    node = builder.named[weight.node]
    inputs = [floats, *_packed(builder, node, codes), *([] if bias is None else [None, bias])]
    rows, columns = weight.shape
    settings = {"bits": codes.bits, "block_size": codes.block, "accuracy_level": _INTEGER_ACCURACY}
    result = builder.add(node, "com.microsoft.MatMulNBits", inputs, K=rows, N=columns, **settings)
    builder.take_over(weight, result, result)


def _look_up(builder: Builder, weight: Weight, codes: Codes) -> None:
    node = builder.named[weight.node]
    add = partial(builder.add, node)
    values, *parameters = _packed(builder, node, codes, flat=True)
    result = rows = add(
        "com.microsoft.GatherBlockQuantized",
        [values, source(node, 1), *parameters],
        bits=codes.bits,
        block_size=codes.block,
        gather_axis=0,
        quantize_axis=1,
    )
    if weight.shape[0] % (codes.block or 1):
        result = _first(builder, node, result, weight.shape[0])
    if codes.row_scales is not None:
        result = add("Mul", [result, codes.row_scales])
    builder.take_over(weight, result, rows)


def _unpacked(builder: Builder, node: ir.Node, codes: Codes) -> ir.Value:
    """The float matrix, by operators that ONNX Runtime evaluates once, at load."""
    add = partial(builder.add, node)
    rows, columns = codes.values.shape
    last, by_column = np.array([-1], np.int64), np.array([columns, -1], np.int64)

    def spread(packed: ir.Value) -> ir.Value:
        places = np.arange(0, 8, codes.bits, dtype=np.uint8)
        shifted = add("BitShift", [add("Unsqueeze", [packed, last]), places], direction="RIGHT")
        masked = add("BitwiseAnd", [shifted, np.array(2**codes.bits - 1, np.uint8)])
        return add("Cast", [add("Reshape", [masked, by_column])], to=FLOAT)

    values, scales, zeros = _packed(builder, node, codes)
    zeros = _first(builder, node, spread(zeros), len(codes.scales))
    blocks = add("Reshape", [spread(values), np.array([columns, -1, codes.block], np.int64)])
    centred = add("Sub", [blocks, add("Unsqueeze", [zeros, last])])
    floats = add("Reshape", [add("Mul", [centred, add("Unsqueeze", [scales, last])]), by_column])
    return add("Transpose", [_first(builder, node, floats, rows)], perm=[1, 0])


def _dequantized(builder: Builder, node: ir.Node, codes: Codes, symmetric: bool) -> ir.Value:
    """The standard form, which other runtimes recognise."""
    assert codes.zero_points is not None
    scales = builder.stored(node, codes.scales, "scales")
    if symmetric:
        signed = codes.values.astype(np.int16) - 2 ** (codes.bits - 1)
        dtype = ml_dtypes.int4 if codes.bits == 4 else np.int8
        inputs = [builder.stored(node, signed.astype(dtype), "weights"), scales]
    else:
        dtype = ml_dtypes.uint4 if codes.bits == 4 else np.uint8
        values = builder.stored(node, codes.values.astype(dtype), "weights")
        inputs = [values, scales, builder.stored(node, codes.zero_points.astype(dtype), "zeros")]
    return builder.add(node, "DequantizeLinear", inputs, axis=0, block_size=codes.block)


def _first(builder: Builder, node: ir.Node, value: ir.Value, count: int) -> ir.Value:
    bounds = [np.array([bound], np.int64) for bound in (0, count, -1)]
    return builder.add(node, "Slice", [value, *bounds])
