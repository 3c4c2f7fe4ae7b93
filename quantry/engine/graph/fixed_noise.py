"""Giving a model's random operators the same noise at every run, so that two models compare.

A seed would not do: a generator moves on with each run, and a tensor that is one frame longer would
get other noise everywhere. Here each value depends only on its row and its place in the row.
"""

import numpy as np
import onnx_ir as ir

from quantry.engine.graph.editor import Editor
from quantry.engine.graph.inspect import attribute, source

_DRAWS = ("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike")
# Both are primes, so that rows seldom meet the same stretch of the table.
_TABLE_SIZE, _ROW_STRIDE = 262_147, 7919


def with_fixed_noise(model: ir.Model) -> ir.Model:
    """A copy whose normal and uniform noise is read from a table."""
    editor = Editor(model.clone())
    for number, node in enumerate(editor.nodes(*_DRAWS)):
        _fix(editor, node, np.random.default_rng(number))
    return editor.model


def _fix(editor: Editor, node: ir.Node, random: np.random.Generator) -> None:
    def add(op_type: str, *inputs: ir.Value | int) -> ir.Value:
        operands = [one if isinstance(one, ir.Value) else np.array(one, np.int64) for one in inputs]
        return editor.add(node, op_type, operands)

    like = source(node) if node.op_type.endswith("Like") else None
    dtype = ir.DataType(attribute(node, "dtype") or (like and like.dtype) or ir.DataType.FLOAT)
    if "Normal" in node.op_type:
        mean, scale = attribute(node, "mean", 0.0), attribute(node, "scale", 1.0)
        table = random.normal(mean, abs(scale), _TABLE_SIZE).astype(dtype.numpy())
    else:
        low, high = attribute(node, "low", 0.0), attribute(node, "high", 1.0)
        table = (low + (high - low) * random.random(_TABLE_SIZE)).astype(dtype.numpy())
    if like is None:
        editor.rewrite(node, "Identity", [np.resize(table, attribute(node, "shape"))])
        return
    shape = add("Shape", like)
    places, width = add("Range", 0, add("Size", like), 1), add("Gather", shape, -1)
    rows = add("Mul", add("Div", places, width), _ROW_STRIDE)
    picks = add("Mod", add("Add", rows, add("Mod", places, width)), _TABLE_SIZE)
    editor.rewrite(node, "Reshape", [editor.add(node, "Gather", [table, picks]), shape])
