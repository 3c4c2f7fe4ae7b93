"""Keeping ONNX Runtime from one of its own fusions.

It merges an Add and the LayerNormalization after it into SkipLayerNormalization, whose CPU kernel
takes five times as long as the two apart. It leaves a Sum alone.
"""

import onnx_ir as ir

from quantry.engine.graph.editor import Editor
from quantry.engine.graph.inspect import made_by, source


def keep_residuals_apart(editor: Editor) -> None:
    """Write each residual Add before a norm as a Sum."""
    for norm in editor.nodes("LayerNormalization", "RMSNormalization"):
        add = made_by(source(norm), "Add")
        if add is None or source(add).dtype != ir.DataType.FLOAT:
            continue
        if all(source(add, index).const_value is None for index in (0, 1)):
            add.op_type = "Sum"
