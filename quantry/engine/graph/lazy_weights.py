"""Weights that stay in their files, in their own type, until something computes with them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx_ir as ir

from quantry.engine.compute.halves import widened
from quantry.engine.compute.spill import mapped, spilled
from quantry.engine.tensors.arrays import Array

LAZY_BYTES = 1 << 19
"""Smaller constants are simply held in memory. It is a judgement: they add up to little."""


class Widened(ir.LazyTensor):
    """A float32 tensor that is kept in 16 bits, and converted whenever it is read."""

    def __init__(self, stored: Array, name: str | None = None) -> None:
        def read() -> ir.TensorProtocol:
            return ir.tensor(widened(stored))

        super().__init__(read, ir.DataType.FLOAT, ir.Shape(stored.shape), name=name)
        self.stored = stored


def stored_array(tensor: ir.TensorProtocol) -> Array:
    """A read-only view of the tensor's values, which for a `Widened` one have 16 bits."""
    if isinstance(tensor, Widened):
        return tensor.stored
    if isinstance(tensor, ir.ExternalTensor):
        return _external(tensor)
    return tensor.numpy()


def transposed(tensor: ir.TensorProtocol, order: Sequence[int] | None) -> ir.TensorProtocol:
    """The tensor with its axes in another order, which lies on disk in as few bits."""
    array = spilled(stored_array(tensor).transpose(order))
    return Widened(array) if isinstance(tensor, Widened) else ir.tensor(array)


def _external(tensor: ir.ExternalTensor) -> Array:
    """Not through the tensor's own map: saving a model closes that, and fails on a live view."""
    start, shape = tensor.offset or 0, tensor.shape.numpy()
    data = mapped(Path(tensor.path))[start : start + tensor.nbytes] if tensor.nbytes else None
    if data is None:
        return np.zeros(shape, tensor.dtype.numpy())
    if tensor.dtype.bitwidth < 8:
        return ir.PackedTensor(data, tensor.dtype, shape=shape).numpy()
    array = data.view(tensor.dtype.numpy()).reshape(shape)
    return array.copy() if tensor.nbytes < LAZY_BYTES else array
