"""Writing a packed layer in standard operators. `packed.matching` reads it back.

    integers = Where(x > t2, v3, Where(x > t1, v2, Where(x > t0, v1, v0)))    or just the innermost
    signs = Transpose(Slice(Reshape(Where((bytes << [7 ... 0]) > 127, 1, -1))))
    y = Round(Conv(integers, signs)) * scale + bias                           or MatMul

Round changes no value. It stops a runtime from folding the scale into the signs, after which its
sums would be inexact, and a value at the next layer's threshold could fall on either side.
"""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import onnx_ir as ir

from quantry.engine.graph.editor import Editor
from quantry.engine.packed.layer import BinaryLayer, Levels
from quantry.engine.tensors.arrays import Array

SHIFTS = np.arange(7, -1, -1, dtype=np.uint8)
HIGH_BIT_CLEAR = 127

_Add = Callable[..., ir.Value]


def channels_first(axes: int) -> list[int]:
    """The permutation from the stored order of the weights' axes to the operator's."""
    return [0, axes + 1, *range(1, axes + 1)] if axes else [1, 0]


def per_filter(filters: int, axes: int) -> tuple[int, ...]:
    """The shape in which one number for each filter broadcasts against a layer's result."""
    return filters, *[1] * axes


class PackedWriter:
    """Writes packed layers with terse names and shared constants, as the weights are so small."""

    def __init__(self, editor: Editor) -> None:
        self._editor, self._count = editor, 0
        self._shared: dict[Hashable, ir.Value] = {}

    def write(self, layer: BinaryLayer, node: ir.Node, x: ir.Value, result: ir.Value) -> None:
        """The layer, on `x`, takes the place of `result` and the name of `node`."""
        editor, stem, axes = self._editor, f"b{self._count}", layer.axes
        self._count += 1

        def add(letter: str, op_type: str, *inputs: ir.Value, **attributes: Any) -> ir.Value:
            return editor.add(node, op_type, inputs, stem + letter, **attributes)

        def vector(letter: str, array: Array) -> ir.Value:
            return self._store(array.reshape(per_filter(layer.filters, axes)), stem + letter)

        shape = layer.filters, *layer.kernel[2 - axes :], -1, 1
        stored = self._store(layer.weights.reshape(shape), f"{stem}w")
        operands = self._integers(add, layer.levels, x), self._signs(add, layer, stored)
        kept = {name: node.attributes[name].value for name in _unusual_attributes(node)}
        sums = add("y", "Conv" if axes else "MatMul", *operands, **kept)
        y = add("m", "Mul", add("r", "Round", sums), vector("s", layer.scale))
        if layer.bias.any():
            y = add("a", "Add", y, vector("b", layer.bias))
        editor.succeed(result, y)
        multiplying = sums.producer()
        assert multiplying is not None
        multiplying.name = node.name

    def _integers(self, add: _Add, levels: Levels, x: ir.Value) -> ir.Value:
        chosen, *others = map(self._constant, levels.integers)
        for n, (threshold, value) in enumerate(zip(levels.thresholds, others, strict=True)):
            above = add("ghi"[n], "Greater", x, self._constant(np.float32(threshold)))
            chosen = add("jkl"[n], "Where", above, value, chosen)
        return chosen

    def _signs(self, add: _Add, layer: BinaryLayer, stored: ir.Value) -> ir.Value:
        shifted = add("c", "BitShift", stored, self._constant(SHIFTS), direction="LEFT")
        bits = add("d", "Greater", shifted, self._constant(np.uint8(HIGH_BIT_CLEAR)))
        signs = add("e", "Where", bits, *map(self._constant, np.array([1, -1], np.float32)))
        merged = self._constant(np.array([0] * (layer.axes + 1) + [-1], np.int64))
        signs = add("f", "Reshape", signs, merged)
        if layer.channels % 8:
            bounds = np.array([[0], [layer.channels], [-1]], np.int64)
            signs = add("p", "Slice", signs, *map(self._constant, bounds))
        return add("t", "Transpose", signs, perm=channels_first(layer.axes))

    def _constant(self, number: Array | np.generic) -> ir.Value:
        array = np.asarray(number)
        key = array.dtype.name, array.shape, array.tobytes()
        if key not in self._shared:
            self._shared[key] = self._store(array, f"k{len(self._shared)}")
        return self._shared[key]

    def _store(self, array: Array, name: str) -> ir.Value:
        value = self._editor.constant(array, name)
        value.type = value.shape = None  # or the file would repeat them in its `value_info`
        return value


def _unusual_attributes(node: ir.Node) -> list[str]:
    """Of a Conv's, those that say more than the default."""
    defaults = {"strides": 1, "pads": 0, "auto_pad": "NOTSET"}
    return [
        name
        for name, usual in defaults.items()
        if name in node.attributes and set(np.ravel(node.attributes[name].value)) != {usual}
    ]
