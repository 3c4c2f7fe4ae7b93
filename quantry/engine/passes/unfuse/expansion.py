"""Writing the standard nodes that take the place of one fused node."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from quantry.engine.graph.editor import Editor
from quantry.engine.graph.inspect import operand
from quantry.engine.graph.shapes import Shapes
from quantry.engine.tensors.arrays import Array

Results = Sequence[ir.Value | None] | None
"""What replaces each output of a fused node, or None if the node has to stay."""


class Expansion:
    """Inserts nodes before a fused node, and infers their shapes as it goes."""

    def __init__(self, editor: Editor, shapes: Shapes, node: ir.Node) -> None:
        self.editor, self.shapes, self.node = editor, shapes, node
        self.added: list[ir.Node] = []
        self.heir: ir.Node | None = None
        """The new node that takes the fused node's name, so that rules still match it."""

    def inputs(self, count: int) -> list[ir.Value | None]:
        """List the fused node's first inputs, with None for each that is left out."""
        return [operand(self.node, index) for index in range(count)]

    def rank(self, value: ir.Value | None) -> int | None:
        """Get the number of a value's axes, or None if it is not known."""
        dims = self.shapes.dims(value)
        return None if dims is None else len(dims)

    def add(self, op_type: str, *inputs: ir.Value | Array | None, **attributes: Any) -> ir.Value:
        """Insert a node with one output, and return that."""
        return self.add_several(op_type, 1, *inputs, **attributes)[0]

    def add_several(
        self, op_type: str, count: int, *inputs: ir.Value | Array | None, **attributes: Any
    ) -> Sequence[ir.Value]:
        """Insert a node with `count` outputs, and return those."""
        given = list(inputs)
        while given[-1] is None:
            given.pop()
        outputs = self.editor.add_several(self.node, op_type, given, count, **attributes)
        node = outputs[0].producer()
        assert node is not None
        self.shapes.infer(node)
        self.added.append(node)
        return outputs

    def main(self, op_type: str, *inputs: ir.Value | Array | None, **attributes: Any) -> ir.Value:
        """Insert the node that does the main work, and return its output."""
        result = self.add(op_type, *inputs, **attributes)
        self.heir = result.producer()
        return result

    def plus(self, value: ir.Value | None, term: ir.Value | None) -> ir.Value | None:
        """Add a term to a value, if there is a term."""
        return value if term is None else self.add("Add", value, term)

    def size(self, value: ir.Value | None, axis: int) -> ir.Value:
        """Compute the size of one axis of a value, as a scalar."""
        return self.add("Gather", self.add("Shape", value), int64(axis))

    def count_to(self, limit: ir.Value) -> ir.Value:
        """Compute the integers from 0 up to the limit, without it."""
        return self.add("Range", int64(0), limit, int64(1))


def int64(numbers: int | Sequence[int]) -> Array:
    """Make the constant that operators take for axes, sizes and indices."""
    return np.array(numbers, np.int64)


def float32(numbers: float | Sequence[float]) -> Array:
    """Make a float32 constant."""
    return np.array(numbers, np.float32)
