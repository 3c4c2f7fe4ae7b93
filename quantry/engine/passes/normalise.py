"""Bringing any model into the one form that the other rewrites assume."""

import onnx_ir as ir
from onnx_ir.passes import common

from quantry.engine.graph.editor import Editor, claim
from quantry.engine.graph.inspect import made_by, values


def normalise(editor: Editor) -> None:
    """Inline functions, make names unique, and make each constant a main-graph initializer."""
    model = editor.model
    # Before version 4, initializers had to be listed as inputs.
    model.ir_version = max(model.ir_version, 4)
    _inline_functions(model)
    common.RemoveInitializersFromInputsPass()(model)
    _name_uniquely(model)
    editor.collect_names()
    _copy_constant_outputs(editor)
    common.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    common.LiftSubgraphInitializersToMainGraphPass()(model)
    for graph in list(model.graphs()):
        editor.release(*values(graph))
    common.RemoveUnusedOpsetsPass()(model)


def _inline_functions(model: ir.Model) -> None:
    if "ai.onnx" in model.opset_imports:
        model.opset_imports.setdefault("", model.opset_imports.pop("ai.onnx"))
    if not model.functions:
        return
    for function in model.functions.values():
        # A function may name another version, where its operators are the same in both.
        for domain, version in function.opset_imports.items():
            function.opset_imports[domain] = model.opset_imports.setdefault(domain, version)
    common.InlinePass()(model)
    model.functions.clear()


def _name_uniquely(model: ir.Model) -> None:
    """Rename repeated values and nodes. The first keeps its name, main graph first."""
    named = [value for graph in model.graphs() for value in values(graph) if value.name]
    taken, seen = {value.name or "" for value in named}, set()
    for value in named:
        if value.name in seen:
            value.name = claim(value.name or "", taken)
        seen.add(value.name)

    nodes = [node for graph in model.graphs() for node in graph]
    taken, seen = {node.name or "" for node in nodes}, set()
    for node in nodes:
        node.version = None
        if not node.name or node.name in seen:
            result = next((value.name for value in node.outputs if value.name), "")
            node.name = claim(node.name or f"{node.op_type}_{result}", taken)
        seen.add(node.name)


def _copy_constant_outputs(editor: Editor) -> None:
    """Put an Identity behind each constant that a graph returns, or it could not be lifted."""
    for graph in list(editor.model.graphs()):
        for value in dict.fromkeys(graph.outputs):
            in_body = value.is_initializer() and graph is not editor.model.graph
            if not (in_body or made_by(value, "Constant")):
                continue
            name = value.name
            graph.append(node := editor.node("Identity", [value], f"{name}_copy", {}))
            copy, value.name = node.outputs[0], editor.fresh(f"{name}_value")
            copy.name, copy.type, copy.shape = name, value.type, value.shape
            copy.doc_string = value.doc_string
            graph.outputs[:] = [copy if output is value else output for output in graph.outputs]
