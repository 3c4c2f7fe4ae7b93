"""The twins of ONNX Runtime's operators for types that a model's own opset may not have."""

import numpy as np
import onnx_ir as ir

from quantry.engine.float_lowering.rewriting import FLOAT, Lowering, Rewrite
from quantry.engine.graph.inspect import constant, rank, source
from quantry.engine.tensors.arrays import Array


def _unpacked(packed: Array, bits: int) -> Array:
    """Along the last axis, from a byte's lowest bits up."""
    each = 8 // bits
    codes = np.empty((*packed.shape[:-1], packed.shape[-1] * each), np.uint8)
    for place in range(each):
        codes[..., place::each] = (packed >> (place * bits)) & (2**bits - 1)
    return codes


def _matmul(r: Rewrite) -> ir.Value:
    """At accuracy level 4 a kernel may also round the input to 8 bits. The twin does not."""
    if r.given(4) or r.setting("weight_prepacked"):
        raise r.refusal("its weights are reordered")
    bits, block, columns = r.setting("bits", 4), r.setting("block_size"), r.setting("N")
    codes = _unpacked(r.stored(1).reshape(columns, -1), bits).reshape(columns, -1, block)
    zeros = np.array(2 ** (bits - 1))
    if r.given(3):
        zeros = r.stored(3).reshape(columns, -1)
        zeros = _unpacked(zeros, bits) if zeros.dtype == np.uint8 else zeros
        zeros = zeros[:, : codes.shape[1], None]
    centred = r.add("Sub", r.add("Cast", codes, to=FLOAT), zeros.astype(np.float32))
    weights = r.reshape(r.add("Mul", centred, r.floats(2, [columns, -1, 1])), [columns, -1])
    if r.setting("K") % block:
        bounds = (np.array([bound], np.int64) for bound in (0, r.setting("K"), 1))
        weights = r.add("Slice", weights, *bounds)
    product = r.add("MatMul", r.floats(0), r.add("Transpose", weights, perm=[1, 0]))
    return r.cast_like(r.plus(product, 5), 2)


def _gather(r: Rewrite) -> ir.Value:
    bits, block = r.setting("bits", 4), r.setting("block_size", 128)
    codes, zeros = r.stored(0), r.stored(3) if r.given(3) else None
    gather_axis = r.setting("gather_axis", 0) % codes.ndim
    axis, origin = r.setting("quantize_axis", 1) % codes.ndim, 0
    if codes.dtype == np.uint8:
        codes, origin = _unpacked(codes, bits), 2 ** (bits - 1)
        zeros = None if zeros is None else _unpacked(zeros, bits)
    else:
        codes = codes.astype(np.int8)
    blocks = np.arange(codes.shape[axis]) // block

    def rows(table: ir.Value | Array) -> ir.Value:
        return r.add("Gather", table, r.given(1), axis=gather_axis)

    def spread(table: ir.Value | Array) -> ir.Value:
        """One parameter for each looked-up code, without making one for the whole table."""
        if axis > gather_axis and r.editor.opset > 10:
            return r.add("Gather", rows(table), blocks, axis=axis - codes.ndim)
        return rows(r.add("Gather", table, blocks, axis=axis))

    offsets = np.array(origin, np.float32) if zeros is None else spread(zeros.astype(np.float32))
    centred = r.add("Sub", r.add("Cast", rows(codes), to=FLOAT), offsets)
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
    """Cast takes no 4-bit type before opset 21."""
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
    if dtype.bitwidth < 8:  # its readers are twins too, which take any type
        dtype = ir.DataType.INT8
        r.node.outputs[0].type = ir.TensorType(dtype)
    return r.add("Cast", r.add("Min", r.add("Max", steps, low), high), to=int(dtype))


LOWERINGS: dict[str, Lowering] = {
    "com.microsoft.MatMulNBits": _matmul,
    "com.microsoft.GatherBlockQuantized": _gather,
    "com.microsoft.QuantizeLinear": _quantize,
    "com.microsoft.DequantizeLinear": _dequantize,
}
