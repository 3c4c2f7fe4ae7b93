"""Probe models, which show the error or the time of one layer alone.

Each is made from a model that has the plan's rescalings already.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import onnx_ir as ir

from quantry.engine.emit.emit import emit
from quantry.engine.graph.editor import Editor
from quantry.engine.graph.layer_finding import is_float
from quantry.engine.graph.layers import Layer, Weight
from quantry.engine.plan.plan import Plan
from quantry.engine.plan.rescalings import Rescalings


def switchable(model: ir.Model, plan: Plan, groups: Sequence[int]) -> tuple[ir.Model, str]:
    """Build a float model with one more input, the number of the group to quantize.

    `groups` has a number for each layer. Returns the model and the name of that input.
    """
    editor = Editor(model.clone())
    named = {str(node.name): node for node in editor.model.graph.all_nodes()}
    switch = ir.val(editor.fresh("quantized_layer"), ir.DataType.INT64, [])
    editor.model.graph.inputs.append(switch)
    for index, layer in zip(groups, plan.layers, strict=True):
        for weights in _placed_together(layer):
            nodes = list(_nodes(named, weights, plan))
            graph, results = nodes[0].graph, _results(nodes)
            assert graph is not None
            chosen = editor.add(nodes[0], "Equal", [switch, np.array(index, np.int64)])
            copies, floats = _copied(editor, nodes, results)
            outputs = [
                ir.Value(name=editor.fresh(f"{v.name}_chosen"), type=v.type) for v in results
            ]
            branching = ir.Node("", "If", [chosen], outputs=outputs, name=editor.fresh("If"))
            graph.insert_before(nodes[0], branching)
            _hand_over(results, outputs, editor)
            for node in nodes:
                graph.remove(node)
            branches = {"then_branch": (nodes, results), "else_branch": (copies, floats)}
            for name, (body, ends) in branches.items():
                branch = ir.Graph([], ends, nodes=body, name=editor.fresh(name))
                branching.attributes[name] = ir.AttrGraph(name, branch)
    editor.model.graph.sort()
    return emit(editor.model, _layers_only(plan)).model, str(switch.name)


def side_by_side(model: ir.Model, plan: Plan) -> tuple[ir.Model, dict[str, tuple[str, str]]]:
    """Build a float model in which each layer is also computed quantized, for nothing to read.

    It also returns, for each weighted node, the names of its float and its quantized result.
    """
    editor = Editor(model.clone())
    named = {str(node.name): node for node in editor.model.graph.all_nodes()}
    pairs = {}
    for layer in plan.layers:
        for weight in {one.node: one for one in layer.members}.values():
            nodes = list(_nodes(named, [weight], plan))
            results = _results(nodes)
            copies, floats = _copied(editor, nodes, results)
            for node, copy in zip(nodes, copies, strict=True):
                assert node.graph is not None
                node.graph.insert_before(node, copy)
            _hand_over(results, floats, editor)
            pairs[weight.node] = str(floats[0].name), str(results[0].name)
            # Read by something, or an edit would drop it as dead.
            assert nodes[-1].graph is not None
            nodes[-1].graph.insert_after(nodes[-1], editor.node("Shape", results[:1], "kept", {}))
    return emit(editor.model, _layers_only(plan)).model, pairs


def alone(model: ir.Model, plan: Plan, layer: Layer, shapes: dict[str, ir.Shape]) -> ir.Model:
    """Build a model of one layer as the plan has it, whose inputs have these shapes."""
    named = {str(node.name): node for node in model.graph.all_nodes()}
    nodes = list(_nodes(named, layer.weights, plan))
    copied: dict[ir.Value, ir.Value] = {}
    inputs: list[ir.Value] = []
    constants: list[ir.Value] = []
    for value in dict.fromkeys(v for node in nodes for v in node.inputs if v):
        if value.producer() not in nodes:
            shape = shapes.get(str(value.name), value.shape)
            copied[value] = ir.val(
                value.name, None, shape, type=value.type, const_value=value.const_value
            )
            (constants if value.is_initializer() else inputs).append(copied[value])
    copies = [_copy(node, copied, str(node.name)) for node in nodes]
    outputs = [copied[value] for value in _results(nodes)]
    graph = ir.Graph(inputs, outputs, nodes=copies, initializers=constants, name="layer")
    graph.opset_imports.update(model.opset_imports)
    untied = replace(layer, table=None)
    merged = frozenset([untied] if layer in plan.merged else [])
    only = replace(plan, layers={untied: plan.layers[layer]}, merged=merged)
    return emit(ir.Model(graph, ir_version=model.ir_version), _layers_only(only)).model


def _layers_only(plan: Plan) -> Plan:
    names = {name for layer in plan.layers for name in layer.nodes}
    quantized_nodes = {
        name: quantized for name, quantized in plan.quantized_nodes.items() if name in names
    }
    return replace(
        plan,
        quantized_nodes=quantized_nodes,
        float16_nodes=plan.float16_nodes & names,
        rescalings=Rescalings(),
    )


def _placed_together(layer: Layer) -> list[Sequence[Weight]]:
    return [layer.weights, [layer.table]] if layer.table else [layer.weights]


def _nodes(named: dict[str, ir.Node], weights: Sequence[Weight], plan: Plan) -> Iterator[ir.Node]:
    for weight in {one.node: one for one in weights}.values():
        quantized = plan.quantized_nodes.get(weight.node)
        for name in (weight.node, weight.bias_node, quantized.activation if quantized else None):
            if name:
                yield named[name]


def _results(nodes: Sequence[ir.Node]) -> list[ir.Value]:
    outputs = [value for node in nodes for value in node.outputs if value.name and is_float(value)]
    return [v for v in outputs if not v.consumers() or any(n not in nodes for n in v.consumers())]


def _copied(
    editor: Editor, nodes: Sequence[ir.Node], results: Sequence[ir.Value]
) -> tuple[list[ir.Node], list[ir.Value]]:
    copied: dict[ir.Value, ir.Value] = {}
    copies = [_copy(node, copied, editor.fresh(f"{node.name}_in_float")) for node in nodes]
    for value in copied.values():
        value.name = editor.fresh(f"{value.name}_in_float") if value.name else ""
    return copies, [copied[value] for value in results]


def _copy(node: ir.Node, copied: dict[ir.Value, ir.Value], name: str) -> ir.Node:
    inputs = [copied.get(value, value) if value else None for value in node.inputs]
    outputs = [ir.Value(name=value.name, type=value.type) for value in node.outputs]
    copied |= zip(node.outputs, outputs, strict=True)
    return ir.Node("", node.op_type, inputs, node.attributes.values(), outputs=outputs, name=name)


def _hand_over(results: Sequence[ir.Value], successors: Sequence[ir.Value], editor: Editor) -> None:
    """The successors take the results' readers and names."""
    for old, new in zip(results, successors, strict=True):
        old.replace_all_uses_with(new, replace_graph_outputs=True)
        new.name, new.shape, old.name = old.name, old.shape, editor.fresh(f"{old.name}_quantized")
