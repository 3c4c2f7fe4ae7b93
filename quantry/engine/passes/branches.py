"""Replacing an If whose condition is constant by the branch that it takes."""

import onnx_ir as ir

from quantry.engine.graph.editor import Editor
from quantry.engine.graph.inspect import attribute, is_op, scalar


def take_branch(editor: Editor, node: ir.Node) -> None:
    """The branch goes just after the If, where a walk of the graph will meet it next."""
    condition = scalar(node.inputs[0]) if is_op(node, "If") else None
    if condition is None or node.graph is None:
        return
    branch = attribute(node, "then_branch" if condition else "else_branch")
    results, nodes = list(branch.outputs), list(branch)
    branch.outputs.clear()
    branch.remove(nodes)
    copies = [editor.node("Identity", [value], f"{value.name}_copy", {}) for value in results]
    node.graph.insert_after(node, nodes + copies)
    for output, copy in zip(node.outputs, copies, strict=True):
        editor.succeed(output, copy.outputs[0])
    editor.release(*node.outputs)
