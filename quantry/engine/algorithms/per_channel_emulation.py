"""Per-channel emulation: a scale for each column of a matmul, on targets that allow only one.

A few large weights would set the step for all. So their columns are stored smaller, and a Mul after
the matmul gives them back their size. The report calls this step `levelling`.
"""

from collections.abc import Mapping

import numpy as np
import onnx_ir as ir

from quantry.engine.algorithms.equalisation.rescaling import scale_columns
from quantry.engine.graph.editor import Editor
from quantry.engine.graph.layers import Weight
from quantry.engine.tensors.arrays import Array

# The share of the weights' noise that may remain, for a Mul to be worth its time and its rounding.
# A judgement: one bit.
_WORTH_A_MUL = 0.25


def column_factors(weight: Weight, steps: int, coarse: bool) -> Array | None:
    """What to divide each column by, if that pays. So many steps hold the factors exactly.

    `coarse` says that the result has only 8 bits, an error which the Mul enlarges too.
    """
    peaks = np.abs(weight.matrix()).max(0).astype(np.float64)
    if not peaks.any():
        return None
    # A faint column is not raised above the rest, as its bias would then stretch their range.
    sizes = np.maximum(peaks / np.median(peaks[peaks > 0]), 1)
    if np.mean(np.square(sizes / sizes.max())) > _WORTH_A_MUL:
        return None
    if coarse:
        sizes = np.sqrt(sizes)
    return np.asarray(np.ceil(sizes / sizes.max() * steps) / (steps + 1), np.float32)


def shrink_columns(model: ir.Model, sizes: Mapping[Weight, Array]) -> dict[Weight, str]:
    """Divide the columns in place, and add the Muls. Returns the new tensor before each Mul."""
    editor = Editor(model)
    nodes = {node.name: node for node in model.graph.all_nodes()}
    levelled = {}
    for weight, factors in sizes.items():
        scale_columns(editor, nodes, weight, 1 / factors)
        last = nodes[weight.bias_node or weight.node]
        assert last.graph is not None
        mul = editor.node("Mul", [None, factors], f"{weight.output}_levelled", {})
        last.graph.insert_after(last, mul)
        before, after = last.outputs[0], mul.outputs[0]
        before.replace_all_uses_with(after, replace_graph_outputs=True)
        mul.replace_input_with(0, before)
        before.name, after.name = after.name, before.name
        after.type, after.shape = before.type, before.shape
        levelled[weight] = str(before.name)
    return levelled
