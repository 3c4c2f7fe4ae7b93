"""Operators that the evaluator lacks in some opset, or gets wrong."""

import math
from typing import Any

import numpy as np
import onnx_ir as ir
from onnx.reference.op_run import OpRun
from onnx.reference.ops.op_dequantize_linear import DequantizeLinear_25
from onnx.reference.ops.op_quantize_linear import QuantizeLinear_25
from onnx.reference.ops.op_scatter_elements import ScatterElements
from scipy import special

from quantry.engine.tensors.arrays import Array

_SINGLE_AXIS_OPSET = 13
# In steps: more than any 16-bit type holds, and well within int32.
_BEYOND_ANY_INTEGER = 2.0**20


class DequantizeLinear(DequantizeLinear_25):
    """DequantizeLinear for every opset. The evaluator has none before opset 19."""


class QuantizeLinear(QuantizeLinear_25):
    """QuantizeLinear that saturates a huge value. The evaluator's wraps it through int32."""

    def _run(self, *inputs: Any, **settings: Any) -> Any:
        x, scale, *optional = inputs
        zero = optional[0] if optional else None
        stored = settings.get("output_dtype") or ir.DataType.UINT8
        dtype = ir.DataType(stored) if zero is None else ir.DataType.from_numpy(zero.dtype)
        if dtype.is_integer() and x.dtype.kind == "f":
            # float16 overflows to infinity in the division, and has too few bits for 16-bit types.
            x, scale = x.astype(np.float32), scale.astype(np.float32)
            bound = np.abs(scale).max(initial=0) * np.float32(_BEYOND_ANY_INTEGER)
            x = np.clip(x, -bound, bound)
        run: Any = super()._run
        return run(x, scale, zero, **settings)


class DynamicQuantizeLinear(OpRun):
    """DynamicQuantizeLinear that takes an empty tensor, on which the evaluator's fails."""

    def _run(self, x: Array) -> tuple[Array, ...]:
        low, high = x.min(initial=0), x.max(initial=0)
        scale = np.asarray((high - low) / 255 if high > low else 1, np.float32)
        zero = np.clip(np.rint(-low / scale), 0, 255)
        quantized = np.clip(np.rint(x / scale) + zero, 0, 255)
        return np.asarray(quantized, np.uint8), scale, np.asarray(zero, np.uint8)


class Scatter(ScatterElements):
    """ScatterElements under the name that it had until opset 10."""


class _Normalising(OpRun):
    """The base of Softmax and its kin, which treat `axis` differently before opset 13.

    There they take all the axes from `axis` on as one, and `axis` defaults to 1.
    """

    def _along(self, x: Array, axis: int) -> Array:
        raise NotImplementedError

    def _run(self, x: Array, axis: int) -> tuple[Array]:
        wide = x.astype(np.float64)
        if not x.size:
            return (x,)
        if self.run_params["opsets"][""] < _SINGLE_AXIS_OPSET:
            axis = axis if self.onnx_node.attribute else 1
            wide, axis = wide.reshape(math.prod(x.shape[:axis]), -1), 1
        return (self._along(wide, axis).reshape(x.shape).astype(x.dtype),)


class Softmax(_Normalising):
    def _along(self, x: Array, axis: int) -> Array:
        return np.asarray(special.softmax(x, axis))


class LogSoftmax(_Normalising):
    def _along(self, x: Array, axis: int) -> Array:
        return np.asarray(special.log_softmax(x, axis))


class Hardmax(_Normalising):
    def _along(self, x: Array, axis: int) -> Array:
        return np.asarray(np.indices(x.shape, sparse=True)[axis] == x.argmax(axis, keepdims=True))


class Erf(OpRun):
    """A vectorised Erf. The evaluator's calls Python once for each element."""

    def _run(self, x: Array) -> tuple[Array]:
        return (np.asarray(special.erf(x.astype(np.float64)), x.dtype),)


class Multinomial(OpRun):
    def _run(self, x: Array, dtype: int, sample_size: int, seed: float | None) -> tuple[Array]:
        random = np.random.default_rng(None if seed is None else abs(int(seed)))
        noise = random.gumbel(size=(len(x), sample_size, x.shape[1]))
        return ((x[:, None] + noise).argmax(axis=-1).astype(ir.DataType(dtype).numpy()),)


class MaxRoiPool(OpRun):
    def _run(
        self, x: Array, rois: Array, pooled_shape: list[int], spatial_scale: float
    ) -> tuple[Array]:
        y = np.zeros((len(rois), x.shape[1], *pooled_shape), x.dtype)
        for pooled, roi in zip(y, rois, strict=True):
            corners = roi[1:] * spatial_scale
            left, top, right, bottom = np.trunc(corners + np.copysign(0.5, corners))
            for row, column in np.ndindex(*pooled_shape):
                rows = _bin(top, bottom, row, pooled_shape[0])
                cell = x[int(roi[0]), :, rows, _bin(left, right, column, pooled_shape[1])]
                if cell.size:
                    pooled[:, row, column] = cell.max(axis=(1, 2))
        return (y,)


def _bin(first: float, last: float, index: int, count: int) -> slice:
    size = np.float32(max(last - first + 1, 1)) / count
    ends = math.floor(index * size), math.ceil((index + 1) * size)
    return slice(*(max(int(first) + end, 0) for end in ends))


OPERATORS: list[type[OpRun]] = [
    *(DequantizeLinear, QuantizeLinear, Scatter, Softmax, LogSoftmax, Hardmax),
    *(DynamicQuantizeLinear, Erf, Multinomial, MaxRoiPool),
]
