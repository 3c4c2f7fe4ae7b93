"""Clearing away what the fusions leave behind."""

import onnx_ir as ir

from quantry.engine.graph.editor import Editor
from quantry.engine.graph.inspect import count_operators, is_op, source
from quantry.engine.graph.shapes import infer_shapes
from quantry.engine.passes.runner import WorkingCopy
from quantry.engine.passes.simplify import simplify

_WEIGHTED = ("Conv", "ConvTranspose", "Gather", "Gemm", "MatMul")


def tidy_after_fusions(copy: WorkingCopy) -> None:
    """Simplify around the fused operators, or go back to the older opset if there are none."""
    if count_operators(copy.model) != count_operators(copy.original):
        simplify(copy)
        _restore_input_names(copy, copy.original)
        infer_shapes(copy.model)
    elif copy.model.opset_imports != copy.original.opset_imports:
        copy.start_over()


def _restore_input_names(editor: Editor, original: ir.Model) -> None:
    """Give each layer's input its former name, which it lost if the Reshape before it went."""
    layers = [node for node in original.graph.all_nodes() if _is_weighted(node)]
    known = {value.name for node in original.graph.all_nodes() for value in node.outputs}
    wanted = {node.name: source(node).name for node in layers if source(node).producer()}
    restored: dict[str | None, ir.Value] = {}
    for node in editor.nodes(*_WEIGHTED):
        value, name = source(node), wanted.get(node.name)
        if name is None or value.name == name or value.const_value is not None:
            continue
        if name not in restored:
            is_new = value.producer() is not None and value.name not in known
            restored[name] = value if is_new else editor.add(node, "Identity", [value])
            restored[name].name = name
        editor.set_input(node, 0, restored[name])


def _is_weighted(node: ir.Node) -> bool:
    return is_op(node, *_WEIGHTED) and any(v and v.const_value is not None for v in node.inputs)
