"""The float lowering of ONNX Runtime's operators for types that a model's opset may not have."""

import numpy as np
import onnx_ir as ir

from quantry.engine.float_lowering.rewriting import FLOAT, Lowering, Rewrite
from quantry.engine.graph.inspect import constant, rank, source
from quantry.engine.tensors.arrays import Array


def _unpacked(packed: Array, bits: int) -> Array:
    """Unpack narrow integers along the last axis, from each byte's lowest bits up."""
    each = 8 // bits
    quantized = np.empty((*packed.shape[:-1], packed.shape[-1] * each), np.uint8)
    for place in range(each):
        quantized[..., place::each] = (packed >> (place * bits)) & (2**bits - 1)
    return quantized


def _matmul(r: Rewrite) -> ir.Value:
    """Lower MatMulNBits. At accuracy level 4 a kernel may round its input, which this does not."""
    if r.given(4) or r.setting("weight_prepacked"):
        raise r.refusal("its weights are reordered")
    bits, block, columns = r.setting("bits", 4), r.setting("block_size"), r.setting("N")
    quantized = _unpacked(r.stored(1).reshape(columns, -1), bits).reshape(columns, -1, block)
    zeros = np.array(2 ** (bits - 1))
    if r.given(3):
        zeros = r.stored(3).reshape(columns, -1)
        zeros = _unpacked(zeros, bits) if zeros.dtype == np.uint8 else zeros
        zeros = zeros[:, : quantized.shape[1], None]
    centred = r.add("Sub", r.add("Cast", quantized, to=FLOAT), zeros.astype(np.float32))
    weights = r.reshape(r.add("Mul", centred, r.floats(2, [columns, -1, 1])), [columns, -1])
    if r.setting("K") % block:
        bounds = (np.array([bound], np.int64) for bound in (0, r.setting("K"), 1))
        weights = r.add("Slice", weights, *bounds)
    matmul = r.add("MatMul", r.floats(0), r.add("Transpose", weights, perm=[1, 0]))
    return r.cast_like(r.plus(matmul, 5), 2)


def _gather(r: Rewrite) -> ir.Value:
    bits, block = r.setting("bits", 4), r.setting("block_size", 128)
    quantized, zeros = r.stored(0), r.stored(3) if r.given(3) else None
    gather_axis = r.setting("gather_axis", 0) % quantized.ndim
    axis, origin = r.setting("quantize_axis", 1) % quantized.ndim, 0
    if quantized.dtype == np.uint8:
        quantized, origin = _unpacked(quantized, bits), 2 ** (bits - 1)
        zeros = None if zeros is None else _unpacked(zeros, bits)
    else:
        quantized = quantized.astype(np.int8)
    blocks = np.arange(quantized.shape[axis]) // block

    def rows(table: ir.Value | Array) -> ir.Value:
        return r.add("Gather", table, r.given(1), axis=gather_axis)

    def spread(table: ir.Value | Array) -> ir.Value:
        """One parameter for each looked-up value, without making one for the whole table."""
        if axis > gather_axis and r.editor.opset > 10:
            return r.add("Gather", rows(table), blocks, axis=axis - quantized.ndim)
        return rows(r.add("Gather", table, blocks, axis=axis))

    offsets = np.array(origin, np.float32) if zeros is None else spread(zeros.astype(np.float32))
    centred = r.add("Sub", r.add("Cast", rows(quantized), to=FLOAT), offsets)
    return r.cast_like(r.add("Mul", centred, spread(r.floats(2))), 2)


def _along_axis(r: Rewrite) -> list[int]:
    """The shape in which a contrib Quantize's or Dequantize's parameters broadcast."""
    if r.stored(1).size == 1:
        return []
    data, axis = source(r.node), r.setting("axis", 1)
    array = constant(data)
    axes = rank(data) if array is None else array.ndim
    if axis >= 0 and axes is None:
        raise r.refusal("the rank of its input is not declared")
    return [-1] + [1] * (-axis - 1 if axis < 0 else (axes or 0) - axis - 1)


def _widened(r: Rewrite, index: int) -> ir.Value | Array:
    """An input as float32.

    A constant is converted here: Cast takes no 4-bit type before opset 21.
    """
    array = constant(r.given(index))
    return r.floats(index) if array is None else array.astype(np.float32)


def _dequantize(r: Rewrite) -> ir.Value:
    shape, value = _along_axis(r), _widened(r, 0)
    if r.given(2):
        value = r.add("Sub", value, r.stored(2).astype(np.float32).reshape(shape))
    return r.cast_like(r.add("Mul", value, r.floats(1, shape)), 1)


def _quantize(r: Rewrite) -> ir.Value:
    shape, dtype = _along_axis(r), r.dtype(2) if r.given(2) else ir.DataType.UINT8
    steps = r.add("Round", r.add("Div", r.floats(0), r.floats(1, shape)))
    if r.given(2):
        steps = r.add("Add", steps, r.stored(2).astype(np.float32).reshape(shape))
    low, high = (np.array(end, np.float32) for end in (dtype.min, dtype.max))
    if dtype.bitwidth < 8:  # its readers are lowered too, and then take any type
        dtype = ir.DataType.INT8
        r.node.outputs[0].type = ir.TensorType(dtype)
    return r.add("Cast", r.add("Min", r.add("Max", steps, low), high), to=int(dtype))


LOWERINGS: dict[str, Lowering] = {
    "com.microsoft.MatMulNBits": _matmul,
    "com.microsoft.GatherBlockQuantized": _gather,
    "com.microsoft.QuantizeLinear": _quantize,
    "com.microsoft.DequantizeLinear": _dequantize,
}
