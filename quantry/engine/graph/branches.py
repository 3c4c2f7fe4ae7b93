"""Replacing an If by one of its branches."""

import onnx_ir as ir

from quantry.engine.graph.editor import Editor
from quantry.engine.graph.inspect import attribute, values


def inline_branch(editor: Editor, node: ir.Node, condition: bool, rename: bool = False) -> None:
    """Put the branch that the condition selects where the If is, so that a walk meets it next.

    Pass `rename` unless the model's names are unique across its graphs, as a prepared model's are.
    """
    assert node.graph is not None
    branch = attribute(node, "then_branch" if condition else "else_branch")
    own, results, nodes = list(values(branch)), list(branch.outputs), list(branch)
    stored = list(branch.initializers.values())
    branch.outputs.clear()
    branch.initializers.clear()
    branch.remove(nodes)
    for value in own if rename else ():
        value.name = value.name and editor.fresh(value.name)
    for value in stored:
        editor.model.graph.initializers.add(value)
    copies = [editor.node("Identity", [value], f"{value.name}_copy", {}) for value in results]
    node.graph.insert_after(node, nodes + copies)
    for output, copy in zip(node.outputs, copies, strict=True):
        editor.succeed(output, copy.outputs[0])
    editor.release(*node.outputs)
