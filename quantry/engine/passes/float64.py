"""Computing the layers of a float64 model in float32, and keeping float64 where it may matter.

A model is in float64 either by accident or because it adds or subtracts something large, such as a
Unix time. So only the layers and the arithmetic between them are converted. What comes before the
first layer or after the last, and whatever involves a large constant, keeps its precision.
"""

import numpy as np
import onnx_ir as ir

from quantry.catalog.operators import OPERATORS
from quantry.engine.graph.editor import Editor
from quantry.engine.graph.inspect import (
    attribute,
    constant,
    is_op,
    made_by,
    operand,
    source,
    subgraphs,
)
from quantry.engine.passes.simplify import simplify

_DOUBLE, _FLOAT = ir.TensorType(ir.DataType.DOUBLE), ir.TensorType(ir.DataType.FLOAT)
_LARGEST_TERM = 1e3
"""The largest constant that is added in float32. It is a judgement: values near 1 then keep four
digits, which is more than 8 bits hold."""
_FACTORS = (1e-15, 1e15)
"""The range of a constant that multiplies in float32, so that its square neither overflows nor
underflows."""
_FEWEST_WEIGHTS = 256
"""A smaller matrix is taken for a setting, such as a rotation of coordinates. It is a judgement:
quantizing it would save under 2 kB."""
_NARROWED = "quantry.narrowed"
"""The key in `Node.meta` of the Casts that bring a converted node's result back to float64."""


def narrow_inner_layers(editor: Editor) -> None:
    """Convert the float64 layers that come after another layer."""
    layers = _layers(editor)
    later = _reached(editor, layers, forwards=True)
    _narrow(editor, layers & later)


def narrow_first_layers(editor: Editor) -> None:
    """Convert the remaining float64 layers.

    This is a pass of its own, since it goes wrong where a layer reads inputs with a large offset.
    """
    _narrow(editor, _layers(editor))


def _layers(editor: Editor) -> set[ir.Node]:
    """Find the nodes with float64 weights that float32 can hold."""
    return {
        node
        for node in editor.nodes(*OPERATORS)
        for index in OPERATORS[node.op_type].weights
        if (weight := operand(node, index)) and weight.type == _DOUBLE
        if weight.const_value is not None and weight.const_value.size >= _FEWEST_WEIGHTS
        if _fits(weight, multiplies=node.op_type != "Gather")
    }


def _fits(value: ir.Value, multiplies: bool) -> bool:
    """Whether a constant can be a factor, or else a term, in float32."""
    peak = np.abs(np.asarray(constant(value))).max(initial=0)
    return bool(peak == 0 or _FACTORS[0] < peak < (_FACTORS[1] if multiplies else _LARGEST_TERM))


def _reached(editor: Editor, starts: set[ir.Node], forwards: bool) -> set[ir.Node]:
    """Find the nodes that depend on one of `starts`, or else those that one of them depends on."""
    found: set[ir.Node] = set()
    for node in list(editor.nodes())[:: 1 if forwards else -1] if starts else ():
        near = node.predecessors() if forwards else node.successors()
        if any(other in starts or other in found for other in near):
            found.add(node)
    return found


def _narrow(editor: Editor, layers: set[ir.Node]) -> None:
    if not layers:
        return
    converted = {node for node in editor.nodes("Cast") if node.meta.get(_NARROWED)}
    before_layers = _reached(editor, layers | converted, forwards=False)
    # The float32 tensor that stands for each float64 one.
    singles = {node.outputs[0]: source(node) for node in converted}
    for node in editor.nodes():
        if node in layers:
            _detach_large_bias(editor, node)
            _convert(editor, node, singles)
        elif (node in before_layers or _adds_bias(node)) and _can_follow(node, singles):
            _convert(editor, node, singles)
    editor.release(*singles)
    simplify(editor)


def _adds_bias(node: ir.Node) -> bool:
    casts = [made_by(value, "Cast") for value in node.inputs]
    return is_op(node, "Add") and any(cast and made_by(source(cast), "MatMul") for cast in casts)


def _can_follow(node: ir.Node, singles: dict[ir.Value, ir.Value]) -> bool:
    """Whether all of a node's float64 operands are in float32 already, or are modest constants."""
    if node.domain != "" or any(subgraphs(node)) or node.meta.get(_NARROWED):
        return False
    typed = any(attribute(node, name) == ir.DataType.DOUBLE for name in ("to", "dtype"))
    if typed or not all(isinstance(v.type, ir.TensorType) for v in node.outputs if v.name):
        return False
    doubles = [value for value in node.inputs if value and value.dtype == ir.DataType.DOUBLE]
    multiplies = is_op(node, "Mul", "Div")
    return any(value in singles for value in doubles) and all(
        value in singles or (value.const_value is not None and _fits(value, multiplies))
        for value in doubles
    )


def _detach_large_bias(editor: Editor, node: ir.Node) -> None:
    """Move a Gemm's bias to an Add of its own, unless it is a modest constant."""
    bias = operand(node, 2) if is_op(node, "Gemm") else None
    if bias is None or (bias.const_value is not None and _fits(bias, multiplies=False)):
        return
    assert node.graph is not None
    result, beta = node.outputs[0], np.array(attribute(node, "beta", 1.0), np.float64)
    add = _put_behind(editor, result, "Identity", "unbiased")
    editor.rewrite(
        add, "Add", [result, bias if beta == 1 else editor.add(add, "Mul", [bias, beta])]
    )
    editor.set_input(node, 2, None)
    node.resize_inputs(2)


def _convert(editor: Editor, node: ir.Node, singles: dict[ir.Value, ir.Value]) -> None:
    """Make one node compute in float32, between Casts that later conversions may leave unread."""
    for index, value in enumerate(node.inputs):
        if value is not None and value.type == _DOUBLE:
            single = singles.get(value) or _single(editor, value)
            singles[value] = single
            editor.set_input(node, index, single)
    for value in node.outputs:
        if value.type == _DOUBLE and (value.uses() or value.is_graph_output()):
            cast = _put_behind(editor, value, "Cast", "float32", to=int(ir.DataType.DOUBLE))
            cast.meta[_NARROWED], value.type = True, _FLOAT
            singles[cast.outputs[0]] = value


def _single(editor: Editor, value: ir.Value) -> ir.Value:
    """Make a float32 copy of a value where the value is defined, so that any reader can use it."""
    name, maker, graph = f"{value.name}_float32", value.producer(), value.graph
    if (array := constant(value)) is not None:
        return editor.constant(array.astype(np.float32), name)
    if maker and is_op(maker, "Cast") and source(maker).type == _FLOAT:
        return source(maker)
    assert graph is not None
    cast = editor.node("Cast", [value], name, {"to": int(ir.DataType.FLOAT)})
    if maker:
        graph.insert_after(maker, cast)
    else:
        graph.insert_before(graph[0], cast)
    cast.outputs[0].type = _FLOAT
    return cast.outputs[0]


def _put_behind(
    editor: Editor, value: ir.Value, op_type: str, suffix: str, **attributes: int
) -> ir.Node:
    """Insert a node after a value. Its output takes over the value's name and readers."""
    maker, graph = value.producer(), value.graph
    assert maker is not None and graph is not None
    node = editor.node(op_type, [], f"{value.name}_{suffix}", attributes)
    graph.insert_after(maker, node)
    heir = node.outputs[0]
    heir.name, value.name = value.name, heir.name
    heir.type, heir.shape, heir.doc_string = value.type, value.shape, value.doc_string
    value.replace_all_uses_with(heir, replace_graph_outputs=True)
    editor.set_input(node, 0, value)
    return node
