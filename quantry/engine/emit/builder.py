"""An editor that stores each array once, however many layers or branches use it."""

import zlib

import numpy as np
import onnx_ir as ir

from quantry.engine.algorithms.smoothquant import Conditioning
from quantry.engine.graph.editor import Editor
from quantry.engine.graph.layers import Weight
from quantry.engine.tensors.arrays import Array

_WORTH_SHARING = 256


class Builder(Editor):
    def __init__(self, model: ir.Model) -> None:
        super().__init__(model)
        self.named = {str(node.name): node for node in model.graph.all_nodes()}
        self.weights: dict[str, str] = {}
        """The initializer that holds each weighted node's integers."""
        self.altered: dict[str, Conditioning] = {}
        """Tensors that kept their names when a shift or gains were folded into them."""
        self._stored: dict[tuple[str, int], tuple[Array, ir.Value]] = {}

    def stored(self, reader: ir.Node, array: Array, name: str) -> ir.Value:
        """The array as a constant. A runtime undoes the Reshape or Transpose of a shared one."""
        array = np.ascontiguousarray(array)
        if array.size >= _WORTH_SHARING and (found := self._find(array)) is not None:
            if found.shape == array.shape:
                return found
            return self.add(reader, "Reshape", [found, np.array(array.shape, np.int64)])
        value = self.constant(array, f"{reader.name}/{name}")
        self._stored[_key(array)] = array, value
        return value

    def stored_either_way(self, reader: ir.Node, matrix: Array, name: str) -> ir.Value:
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

    def _find(self, array: Array) -> ir.Value | None:
        known, value = self._stored.get(_key(array), (None, None))
        return value if known is not None and np.array_equal(known.ravel(), array.ravel()) else None


def _key(array: Array) -> tuple[str, int]:
    return array.dtype.name, zlib.crc32(array.reshape(-1).view(np.uint8).data)
