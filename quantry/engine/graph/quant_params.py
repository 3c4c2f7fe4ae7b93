"""Quantization parameters, and reading them from the QDQ nodes that the emitter wrote.

The checks have a reader of their own, `quantized`, which says why.
"""

from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from quantry.engine.graph.inspect import attribute, constant, made_by, operand, source
from quantry.engine.tensors.arrays import Array

_TYPES = (ir.DataType.INT8, ir.DataType.UINT8, ir.DataType.INT16, ir.DataType.UINT16)


@dataclass(frozen=True)
class QuantParams:
    """A scale and a zero point: the integer q stands for `(q - zero_point) * scale`."""

    scale: float
    zero_point: int
    dtype: str = "uint8"

    @property
    def limits(self) -> tuple[int, int]:
        """The lowest and the highest quantized value."""
        info = np.iinfo(self.dtype)
        return int(info.min), int(info.max)

    @property
    def range(self) -> tuple[float, float]:
        """The lowest and the highest real value that can be represented."""
        low, high = self.limits
        return (low - self.zero_point) * self.scale, (high - self.zero_point) * self.scale

    def covers(self, low: float, high: float) -> bool:
        """Whether nothing in the range is clipped by more than rounding would move it."""
        least, most = self.range
        return least - self.scale / 2 <= low and high <= most + self.scale / 2

    def operands(self) -> tuple[Array, Array]:
        """The scale and the zero point as inputs for a QuantizeLinear or DequantizeLinear."""
        return np.array(self.scale, np.float32), np.array(self.zero_point, self.dtype)

    def quantize(self, values: Array) -> Array:
        """Quantize as QuantizeLinear does: ties go to even, and the ends saturate."""
        with np.errstate(over="ignore"):
            integers = np.rint(np.nan_to_num(values) / np.float32(self.scale)) + self.zero_point
        return np.asarray(np.clip(integers, *self.limits), self.dtype)


def params_of(node: ir.Node | None) -> QuantParams | None:
    """A Q or DQ node's parameters, if it has one constant float32 scale and 8 or 16 bits."""
    if node is None or (dtype := _integer_type(node)) not in _TYPES:
        return None
    scale, zero_point = constant(node.inputs[1]), _zero_point(node)
    if scale is None or zero_point is None or scale.size != 1 or zero_point.size != 1:
        return None
    if dtype is None or scale.dtype != np.float32 or not scale.item() > 0:
        return None
    return QuantParams(scale.item(), int(zero_point.item()), dtype.numpy().name)


def quantized(node: ir.Node, array: Array) -> Array | None:
    """What a QuantizeLinear node makes of the array, per tensor, per axis or in blocks."""
    dtype, parameters = _integer_type(node), _spread(node, array.shape)
    if dtype is None or not dtype.is_integer() or parameters is None:
        return None
    scale, zero_point = parameters
    integers = np.rint(array / scale).astype(np.float64) + zero_point
    return (
        np.asarray(np.clip(integers, dtype.min, dtype.max)).astype(np.int64).astype(dtype.numpy())
    )


def dequantized(node: ir.Node) -> Array | None:
    """The output of a DequantizeLinear node whose inputs are all constant."""
    integers = constant(source(node))
    if integers is None or (parameters := _spread(node, integers.shape)) is None:
        return None
    scale, zero_point = parameters
    return np.asarray((integers.astype(np.float64) - zero_point) * scale, scale.dtype)


def _spread(node: ir.Node, shape: tuple[int, ...]) -> tuple[Array, Array] | None:
    """The scale and the zero point, shaped to broadcast against the data."""
    scale, zero_point = constant(node.inputs[1]), _zero_point(node)
    if scale is None or zero_point is None:
        return None
    axis, block = attribute(node, "axis", 1), attribute(node, "block_size", 0)

    def spread(array: Array) -> Array:
        if array.size == 1:
            return array.reshape(())
        if block:
            return np.asarray(array.take(np.arange(shape[axis]) // block, axis))
        return array.reshape(-1, *[1] * (len(shape) - 1 - axis % len(shape)))

    return spread(scale), spread(zero_point.astype(np.float64))


def _zero_point(node: ir.Node) -> Array | None:
    return constant(given) if (given := operand(node, 2)) else np.zeros(())


def _integer_type(node: ir.Node) -> ir.DataType | None:
    if given := operand(node, 2):
        array = constant(given)
        return given.dtype if array is None else ir.DataType.from_numpy(array.dtype)
    if node.op_type == "DequantizeLinear":
        quantize = made_by(source(node), "QuantizeLinear")
        return _integer_type(quantize) if quantize else source(node).dtype
    return ir.DataType(attribute(node, "output_dtype", 0) or ir.DataType.UINT8)
