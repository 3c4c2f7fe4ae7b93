"""A residual squeeze-and-excite gate in one pass over the image: x + x * g = x * (g + 1)."""

import numpy as np
import onnx_ir as ir

from quantry.engine.graph.editor import Editor
from quantry.engine.graph.inspect import either_order, made_by, only_reader


def merge_residual_gates(editor: Editor) -> None:
    """Rewrite x + x * g as x * (g + 1) wherever g has one value for each channel."""
    for add in editor.nodes("Add"):
        for x, gated in either_order(add):
            mul = made_by(gated, "Mul") if only_reader(gated) else None
            gate = next((g for data, g in either_order(mul) if data is x), None)
            if gate is not None and _is_per_channel(gate):
                raised = editor.add(add, "Add", [gate, np.ones((), np.float32)])
                editor.rewrite(add, "Mul", [x, raised])
                break


def _is_per_channel(gate: ir.Value) -> bool:
    if gate.shape is None or gate.dtype != ir.DataType.FLOAT or gate.const_value is not None:
        return False
    return len(gate.shape) > 2 and all(size == 1 for size in gate.shape[2:])
