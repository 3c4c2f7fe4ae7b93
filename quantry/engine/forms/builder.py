"""An editor that stores each array once, however many layers or branches use it."""

import zlib

import numpy as np
import onnx_ir as ir

from quantry.engine.algorithms.smoothquant import Smoothing
from quantry.engine.graph.editor import Editor
from quantry.engine.graph.inspect import constant, is_constant
from quantry.engine.graph.layers import Weight
from quantry.engine.packed.writing import PackedWriter
from quantry.engine.tensors.arrays import Array

FLOAT = int(ir.DataType.FLOAT)
# A smaller array takes about as few bytes as the Reshape or Transpose that sharing it may need.
_WORTH_SHARING = 256


class Builder(Editor):
    """Writes quantized layers into a model, and remembers what the report needs to find them."""

    def __init__(self, model: ir.Model) -> None:
        super().__init__(model)
        self.named = {str(node.name): node for node in model.graph.all_nodes()}
        self.weights: dict[str, str] = {}
        """The initializer that holds each weighted node's integers."""
        self.altered: dict[str, Smoothing] = {}
        """Tensors that kept their names when a shift or factors were folded into them."""
        self.packed_writer = PackedWriter(self)
        self._stored: dict[tuple[str, int], tuple[Array, ir.Value]] = {}

    def stored(self, reader: ir.Node, array: Array, name: str) -> ir.Value:
        """The array as a constant. A runtime undoes the Reshape or Transpose of a shared one."""
        array = np.ascontiguousarray(array)
        if array.size >= _WORTH_SHARING and (found := self._find(array)) is not None:
            if found.shape == array.shape:
                return found
            return self.add(reader, "Reshape", [found, np.array(array.shape, np.int64)])
        value = self.constant(array, f"{reader.name}/{name}")
        self._stored[_key(array)] = np.asarray(constant(value)), value
        return value

    def stored_either_way(self, reader: ir.Node, matrix: Array, name: str) -> ir.Value:
        """The matrix as a constant, which may be the transpose of one that is stored already."""
        if matrix.ndim == 2:
            found = self._find(np.ascontiguousarray(matrix.T))
            if found is not None and found.shape == matrix.T.shape:
                return self.add(reader, "Transpose", [found], perm=[1, 0])
        return self.stored(reader, matrix, name)

    def take_over(self, weight: Weight, result: ir.Value, named: ir.Value | None = None) -> None:
        """`result` replaces what the weight's node computed, and `named`'s node gets its name."""
        self.succeed(self.named[weight.bias_node or weight.node].outputs[0], result)
        if named is not None and (node := named.producer()):
            node.name = weight.node

    def set_bias(self, weight: Weight, bias: Array | None) -> None:
        """Give the weight's node, or the Add after it, a new float32 bias."""
        if bias is None:
            return
        if weight.bias_node is None:
            self.set_input(self.named[weight.node], 2, bias)
        else:
            add = self.named[weight.bias_node]
            self.set_input(add, int(not is_constant(add.inputs[0])), bias)

    def _find(self, array: Array) -> ir.Value | None:
        known, value = self._stored.get(_key(array), (None, None))
        return value if known is not None and np.array_equal(known.ravel(), array.ravel()) else None


def along_columns(weight: Weight, factors: Array) -> Array:
    """Shape one factor for each column of the matrix to broadcast against the weight."""
    shape = (1,) * weight.row_axes + weight.ordered_shape[weight.row_axes :]
    return np.ascontiguousarray(factors.reshape(shape).transpose(np.argsort(weight.order)))


def along_rows(weight: Weight, factors: Array) -> Array:
    """Shape one factor for each row of the matrix to broadcast against the weight."""
    shape = weight.ordered_shape[: weight.row_axes] + (1,) * (weight.stored.ndim - weight.row_axes)
    return np.ascontiguousarray(factors.reshape(shape).transpose(np.argsort(weight.order)))


def _key(array: Array) -> tuple[str, int]:
    return array.dtype.name, zlib.crc32(array.reshape(-1).view(np.uint8).data)
