"""Storing as integers the float weights that a quantization-aware export keeps behind Q and DQ."""

import numpy as np
import onnx_ir as ir

from quantry.engine.graph.editor import Editor
from quantry.engine.graph.inspect import constant, is_op, source
from quantry.engine.graph.quant_params import quantized
from quantry.engine.passes.simplify import run_on_constants, simplify
from quantry.engine.tensors.arrays import Array


def store_quantized_weights(editor: Editor) -> None:
    """Replace each QuantizeLinear of a constant by its result. The DequantizeLinear stays."""
    changed = False
    for node in editor.nodes("QuantizeLinear", "DynamicQuantizeLinear"):
        if any(value is not None and value.const_value is None for value in node.inputs):
            continue
        for value, array in zip(node.outputs, _results(editor, node), strict=False):
            if node.graph is not None:
                editor.replace(value, editor.constant(array, f"{value.name}_value"))
                changed = True
    if changed:  # Operators between a Q and its DQ can be folded too.
        simplify(editor)


def _results(editor: Editor, node: ir.Node) -> list[Array]:
    if is_op(node, "QuantizeLinear"):
        integers = quantized(node, np.asarray(constant(source(node))))
        if integers is not None:
            return [integers]
    return run_on_constants(editor, node) or []
