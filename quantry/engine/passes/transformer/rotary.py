"""Recognising rotary position embeddings: x * cos + [-second half, first half] * sin."""

from collections.abc import Hashable

import numpy as np
import onnx_ir as ir

from quantry.engine.graph.editor import Editor
from quantry.engine.graph.inspect import (
    attribute,
    constant,
    either_order,
    integers,
    made_by,
    rank,
    scaling,
    source,
)
from quantry.engine.graph.shapes import Shapes, infer_shapes
from quantry.engine.passes.transformer.heads import Heads, trace


def fuse_rotary(editor: Editor) -> None:
    """Replace each spelled-out rotary embedding by the RotaryEmbedding operator."""
    shapes = infer_shapes(editor.model)
    tables: dict[Hashable, ir.Value] = {}
    for add in editor.nodes("Add"):
        if (found := _match(add, shapes)) is None:
            continue
        x, *factors = found
        batch, _, length, width = shapes.dims(x) or ()
        heads = trace(Heads(x), shapes)
        keys = [(factor, id(add.graph), batch, length) for factor in factors]
        for key, factor in zip(keys, factors, strict=True):
            if key not in tables:
                tables[key] = _table(editor, add, factor, heads, int(width) // 2)
        editor.rewrite(add, "RotaryEmbedding", [x, *(tables[key] for key in keys)])


def _match(add: ir.Node, shapes: Shapes) -> tuple[ir.Value, ir.Value, ir.Value] | None:
    for straight, crossed in either_order(add):
        for x, cos in either_order(made_by(straight, "Mul")):
            for turned, sin in either_order(made_by(crossed, "Mul")):
                dims = shapes.dims(x)
                if dims is None or len(dims) != 4 or x.dtype != ir.DataType.FLOAT:
                    continue
                if not isinstance(width := dims[3], int) or not _is_turned(turned, x, width):
                    continue
                if all(_suits(factor, x, shapes) and _repeats(factor) for factor in (cos, sin)):
                    return x, cos, sin
    return None


def _suits(factor: ir.Value, x: ir.Value, shapes: Shapes) -> bool:
    """Whether a factor is the same for every head, and does not enlarge x by broadcasting."""
    own, (batch, _, length, width) = shapes.dims(factor), shapes.dims(x) or ()
    if own is None or len(own) > 4:
        return False
    rows, heads, steps, columns = (1,) * (4 - len(own)) + own
    return (
        heads == 1
        and columns == width
        and (rows == 1 or batch != 1)
        and (steps == 1 or length != 1)
    )


def _is_turned(value: ir.Value, x: ir.Value, width: int) -> bool:
    concat = made_by(value, "Concat")
    if concat is None or len(concat.inputs) != 2 or attribute(concat, "axis") not in (-1, 3):
        return False
    negation, half = made_by(source(concat), "Neg"), width / 2
    return (
        negation is not None
        and _columns(source(negation), x, width) == (half, width)
        and _columns(source(concat, 1), x, width) == (0, half)
    )


def _columns(value: ir.Value, x: ir.Value, width: int) -> tuple[int, int] | None:
    """Find the stretch of x's last axis that the value is a slice of."""
    node = made_by(value, "Slice")
    if node is None or source(node) is not x or integers(node, "axes", 3) not in ([-1], [3]):
        return None
    starts, ends = integers(node, "starts", 1), integers(node, "ends", 2)
    if not starts or not ends or (len(node.inputs) > 4 and integers(node, "steps", 4) != [1]):
        return None
    return slice(starts[0], ends[0]).indices(width)[:2]


def _repeats(value: ir.Value) -> bool:
    """Whether the two halves of the last axis are equal, as the fused operator assumes."""
    if (array := constant(value)) is not None:
        even = array.ndim > 0 and array.shape[-1] % 2 == 0
        return even and np.array_equal(array, np.roll(array, array.shape[-1] // 2, axis=-1))
    node = value.producer()
    if node is None or node.domain != "" or not node.inputs:
        return False
    if found := scaling(node):
        return _repeats(found[0])
    last = (rank(value) or 0) - 1
    match node.op_type:
        case "Concat":
            twice = len(node.inputs) == 2 and node.inputs[0] is node.inputs[1]
            return twice and attribute(node, "axis") in (-1, last)
        case "Cast" | "Cos" | "Sin":
            return _repeats(source(node))
        case "Gather":
            by_row = attribute(node, "axis", 0) == 0 and (rank(source(node)) or 0) > 1
            return by_row and _repeats(source(node))
        case "Slice" | "Squeeze" | "Unsqueeze":
            axes = integers(node, "axes", 3 if node.op_type == "Slice" else 1)
            last = (rank(source(node)) or 0) - 1 if node.op_type == "Squeeze" else last
            return (
                bool(axes)
                and last >= 0
                and not {-1, last} & set(axes or ())
                and _repeats(source(node))
            )
    return False


def _table(editor: Editor, before: ir.Node, factor: ir.Value, x: Heads, half: int) -> ir.Value:
    """Expand a factor to [batch, length, half], because the operator broadcasts nothing."""
    zero, one, last = (np.array([number], np.int64) for number in (0, 1, -1))
    batch, length = (
        editor.add(before, "Shape", [x.value], start=axis, end=axis + 1) for axis in x.order[::2]
    )
    shape = editor.add(before, "Concat", [batch, one, length, one], axis=0)
    halved = editor.add(before, "Slice", [factor, zero, one * half, last])
    return editor.add(before, "Squeeze", [editor.add(before, "Expand", [halved, shape]), one])
