"""Writing weights of 2 to 8 bits, in the operators that each target takes them in."""

from collections.abc import Sequence
from functools import partial

import ml_dtypes
import numpy as np
import onnx_ir as ir

from quantry.catalog.targets import Target
from quantry.engine.compute.spill import contiguous
from quantry.engine.forms.blocks.widening import kernel_bits, store_in_planes
from quantry.engine.forms.builder import FLOAT, Builder, along_rows
from quantry.engine.forms.smoothed_input import smoothed_input
from quantry.engine.forms.solution import QuantizedWeight, Solution
from quantry.engine.graph.inspect import source
from quantry.engine.graph.layers import Layer, Weight
from quantry.engine.tensors.arrays import Array

# MatMulNBits multiplies in integers only at this level.
_INTEGER_ACCURACY = 4


def store_blocks(builder: Builder, layer: Layer, solution: Solution, target: Target) -> None:
    """Write a layer's weights in blocks: as MatMulNBits if it can be, or else as constants."""
    floats = smoothed_input(builder, layer, solution.smoothing) if layer.is_matmul else None
    for weight, quantized, bias in zip(
        layer.weights, solution.weights, solution.biases, strict=True
    ):
        if floats is not None and target.contrib:
            _multiply(builder, weight, quantized, floats, bias)
            continue
        if floats is not None:
            builder.set_input(builder.named[weight.node], 0, floats)
        builder.set_bias(weight, bias)
        store_weight_blocks(builder, weight, quantized, target)


def store_weight_blocks(
    builder: Builder, weight: Weight, quantized: QuantizedWeight, target: Target
) -> None:
    """Write the blocks of a weight that no MatMulNBits reads, such as a table or a Conv's."""
    node = builder.named[weight.node]
    if target.contrib and node.op_type == "Gather" and weight.order == (1, 0):
        _look_up(builder, weight, quantized, target)
        return
    if target.contrib:
        columns = _unpacked(builder, node, quantized, _packed(builder, node, quantized))
        matrix = builder.add(node, "Transpose", [columns], perm=[1, 0])
    else:
        matrix = _dequantized(builder, node, quantized, target.symmetric_only)
    if weight.ordered_shape != weight.shape:
        matrix = builder.add(node, "Reshape", [matrix, np.array(weight.ordered_shape, np.int64)])
    if weight.order != tuple(sorted(weight.order)):
        matrix = builder.add(node, "Transpose", [matrix], perm=np.argsort(weight.order).tolist())
    if quantized.row_scales is not None:
        matrix = builder.add(node, "Mul", [matrix, along_rows(weight, quantized.row_scales)])
    builder.set_input(node, weight.index, matrix)


def pack(values: Array, bits: int) -> Array:
    """Pack values of so many bits along the last axis, the first in a byte's lowest bits."""
    each = 8 // bits
    packed = np.zeros_like(values[..., ::each], np.uint8)
    for place in range(each):
        part = values[..., place::each]
        packed[..., : part.shape[-1]] |= part << np.uint8(place * bits)
    return packed


def _packed(
    builder: Builder, node: ir.Node, quantized: QuantizedWeight, flat: bool = False
) -> list[ir.Value]:
    """Values as [columns, blocks, bytes], then scales and zero points as [columns, blocks]."""
    assert quantized.block and quantized.zero_points is not None
    rows, columns = quantized.values.shape
    bits = kernel_bits(quantized.bits)
    values = contiguous(
        pack(np.pad(quantized.values, [(0, -rows % quantized.block), (0, 0)]).T, bits)
    )
    values = values.reshape((columns, -1) if flat else (columns, len(quantized.scales), -1))
    if bits == quantized.bits:
        loaded = stored = builder.stored(node, values, f"int{bits}")
    else:
        loaded, stored = store_in_planes(builder, node, values, quantized.bits)
    builder.weights[str(node.name)] = str(stored.name)
    with np.errstate(over="ignore"):
        halves = quantized.scales.T.astype(np.float16)
    if np.array_equal(halves, quantized.scales.T):
        scales = builder.add(node, "Cast", [builder.stored(node, halves, "scales")], to=FLOAT)
    else:
        scales = builder.stored(node, quantized.scales.T, "scales")
    return [loaded, scales, builder.stored(node, pack(quantized.zero_points.T, bits), "zeros")]


def _multiply(
    builder: Builder,
    weight: Weight,
    quantized: QuantizedWeight,
    floats: ir.Value,
    bias: Array | None,
) -> None:
    node = builder.named[weight.node]
    inputs = [floats, *_packed(builder, node, quantized)]
    rows, columns = weight.shape
    settings = {
        "bits": kernel_bits(quantized.bits),
        "block_size": quantized.block,
        "accuracy_level": _INTEGER_ACCURACY,
    }
    result = builder.add(node, "com.microsoft.MatMulNBits", inputs, K=rows, N=columns, **settings)
    # Older releases and CUDA refuse a bias as an input, and the others fuse this Add.
    biased = result if bias is None else builder.add(node, "Add", [result, bias])
    builder.take_over(weight, biased, result)


def _look_up(builder: Builder, weight: Weight, quantized: QuantizedWeight, target: Target) -> None:
    node, width = builder.named[weight.node], weight.shape[0]
    add, ids, bits = partial(builder.add, node), source(node, 1), kernel_bits(quantized.bits)
    # On CUDA, that operator does not allow for the padding after a row's zero points.
    if target.gathers_blocks and not len(quantized.scales) * bits % 8:
        values, *parameters = _packed(builder, node, quantized, flat=True)
        result = named = add(
            "com.microsoft.GatherBlockQuantized",
            [values, ids, *parameters],
            bits=bits,
            block_size=quantized.block,
            gather_axis=0,
            quantize_axis=1,
        )
        if width % (quantized.block or 1):
            result = _first(builder, node, result, width)
    else:
        named, *parameters = (
            add("Gather", [one, ids]) for one in _packed(builder, node, quantized)
        )
        shape = add("Concat", [add("Shape", [ids]), np.array([width], np.int64)], axis=0)
        rows = _unpacked(builder, node, quantized, [named, *parameters])
        result = add("Reshape", [rows, shape], allowzero=1)
    if quantized.row_scales is not None:
        result = add("Mul", [result, quantized.row_scales])
    builder.take_over(weight, result, named)


def _unpacked(
    builder: Builder, node: ir.Node, quantized: QuantizedWeight, packed: Sequence[ir.Value]
) -> ir.Value:
    """Packed columns as float rows. For constants, ONNX Runtime evaluates this once, at load."""
    add, bits = partial(builder.add, node), kernel_bits(quantized.bits)
    blocks, size = len(quantized.scales), quantized.block or 1

    def shaped(value: ir.Value, *sizes: int) -> ir.Value:
        return add("Reshape", [value, np.array([-1, *sizes], np.int64)])

    def spread(value: ir.Value, *sizes: int) -> ir.Value:
        if bits < 8:
            places = np.arange(0, 8, bits, dtype=np.uint8)
            shifted = add("BitShift", [shaped(value, 1), places], direction="RIGHT")
            value = add("BitwiseAnd", [shifted, np.array(2**bits - 1, np.uint8)])
        return add("Cast", [shaped(value, *sizes)], to=FLOAT)

    values, scales, zeros = packed
    zeros = _first(builder, node, spread(zeros, blocks + -blocks % (8 // bits)), blocks)
    centred = add("Sub", [spread(values, blocks, size), shaped(zeros, blocks, 1)])
    floats = shaped(add("Mul", [centred, shaped(scales, blocks, 1)]), blocks * size)
    return _first(builder, node, floats, len(quantized.values))


def _dequantized(
    builder: Builder, node: ir.Node, quantized: QuantizedWeight, symmetric: bool
) -> ir.Value:
    """The standard form, which other runtimes recognise."""
    assert quantized.zero_points is not None
    scales = builder.stored(node, quantized.scales, "scales")
    if symmetric:
        signed = quantized.values.astype(np.int16) - 2 ** (quantized.bits - 1)
        dtype = ml_dtypes.int4 if quantized.bits == 4 else np.int8
        inputs = [builder.stored(node, signed.astype(dtype), "weights"), scales]
    else:
        dtype = ml_dtypes.uint4 if quantized.bits == 4 else np.uint8
        values = builder.stored(node, quantized.values.astype(dtype), "weights")
        inputs = [
            values,
            scales,
            builder.stored(node, quantized.zero_points.astype(dtype), "zeros"),
        ]
    return builder.add(node, "DequantizeLinear", inputs, axis=0, block_size=quantized.block)


def _first(builder: Builder, node: ir.Node, value: ir.Value, count: int) -> ir.Value:
    bounds = [np.array([bound], np.int64) for bound in (0, count, -1)]
    return builder.add(node, "Slice", [value, *bounds])
