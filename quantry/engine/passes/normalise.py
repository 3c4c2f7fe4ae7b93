"""Bringing any model into the one form that the other rewrites assume."""

import onnx_ir as ir
from onnx_ir.passes import common

from quantry.engine.graph.editor import Editor, claim
from quantry.engine.graph.inspect import values


def normalised(model: ir.Model) -> Editor:
    """A copy without functions, with unique names and every constant in the main graph."""
    model = model.clone()
    # Before version 4, initializers had to be listed as inputs.
    model.ir_version = max(model.ir_version, 4)
    _inline_functions(model)
    inputs = [value for value in model.graph.inputs if not value.is_initializer()]
    model.graph.inputs.clear()
    model.graph.inputs.extend(inputs)
    _name_uniquely(model)
    editor = Editor(model)
    _gather_constants(editor)
    for graph in list(model.graphs()):
        editor.release(*values(graph))
    common.RemoveUnusedOpsetsPass()(model)
    return editor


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
    """The first to bear a name keeps it, and the main graph comes first."""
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


def _gather_constants(editor: Editor) -> None:
    for graph in list(editor.model.graph.subgraphs()):
        for value in list(graph.initializers.values()):
            if not value.is_graph_input() and value.const_value is not None:
                _lift(editor, graph, value, value.const_value)
    for node in editor.nodes("Constant"):
        if "sparse_value" not in node.attributes and node.graph is not None:
            tensor = ir.convenience.get_const_tensor(node.outputs[0])
            assert tensor is not None
            _lift(editor, node.graph, node.outputs[0], tensor)


def _lift(editor: Editor, graph: ir.Graph, value: ir.Value, tensor: ir.TensorProtocol) -> None:
    name = value.name or ""
    stored = ir.Value(name=editor.fresh(f"{name}_value") if value.is_graph_output() else name)
    editor.store(stored, tensor)
    if value.is_graph_output():
        graph.append(copy := editor.node("Identity", [stored], f"{name}_copy", {}))
        for reader, index in value.uses():
            reader.replace_input_with(index, stored)
        editor.succeed(value, copy.outputs[0])
    else:
        value.replace_all_uses_with(stored)
        editor.release(value)
