"""The float equivalent of a quantized model: the float32 model that defines its results.

No integer kernel is left in it. QuantizeLinear stays, as it is what rounds and clamps each
quantized tensor, so the float equivalent must run where nothing is fused.
"""

import onnx_ir as ir
from onnx_ir.passes.common import InlinePass

from quantry.engine.float_lowering import blocked, integer
from quantry.engine.float_lowering.rewriting import FLOAT, Rewrite
from quantry.engine.graph.editor import Editor
from quantry.engine.graph.inspect import attribute, is_op, subgraphs, values
from quantry.engine.graph.shapes import infer_shapes

LOWERINGS = integer.LOWERINGS | blocked.LOWERINGS
_HALF = ir.DataType.FLOAT16
# Their result depends on the operand's own type, or they do no arithmetic.
_KEEP_HALF = (
    *("Cast", "CastLike", "BitCast", "QuantizeLinear", "DequantizeLinear"),
    *("Identity", "Shape", "Size", "Gather", "EyeLike", "RandomNormalLike", "RandomUniformLike"),
)


def float_equivalent(model: ir.Model) -> ir.Model:
    """A copy of the model that computes in float32 and rounds wherever the model does.

    Its inputs and outputs have the same types, and every tensor keeps its name.
    """
    lowered = model.clone()
    InlinePass()(lowered)
    lower_operators(lowered)
    if _mentions_half(lowered):
        _widen_half(lowered)
    return lowered


def qualified(node: ir.Node) -> str:
    """A node's type, with its domain in front unless that is the standard one."""
    return f"{node.domain}.{node.op_type}".lstrip(".")


def lower_operators(model: ir.Model, contrib_only: bool = False) -> None:
    """Replace each quantized operator by float ones, in place."""
    editor = Editor(model)
    model.opset_imports.setdefault("", 21)
    for node in editor.nodes():
        if (lower := LOWERINGS.get(qualified(node))) and (node.domain or not contrib_only):
            rewrite = Rewrite(editor, node)
            rewrite.finish(lower(rewrite))


def _mentions_half(model: ir.Model) -> bool:
    return any(value.dtype == _HALF for graph in model.graphs() for value in values(graph)) or any(
        attribute(node, "to") == _HALF or getattr(attribute(node, "value"), "dtype", None) == _HALF
        for node in model.graph.all_nodes()
    )


def _widen_half(model: ir.Model) -> None:
    """Make each float16 operator compute in float32, and round its result back."""
    infer_shapes(model)
    editor = Editor(model)
    for node in editor.nodes():
        tensors = [value for value in (*node.inputs, *node.outputs) if value and value.name]
        if node.domain or is_op(node, *_KEEP_HALF) or any(subgraphs(node)):
            continue
        if not all(isinstance(value.type, ir.TensorType) for value in tensors):
            continue
        if not any(value and value.dtype == _HALF for value in node.inputs):
            continue
        for index, value in enumerate(node.inputs):
            if value and value.dtype == _HALF:
                node.replace_input_with(index, editor.add(node, "Cast", [value], to=FLOAT))
        for output in node.outputs:
            if output.name and output.dtype == _HALF:
                _round_to_half(editor, node, output)


def _round_to_half(editor: Editor, node: ir.Node, output: ir.Value) -> None:
    assert node.graph is not None
    cast = editor.node("Cast", [None], f"{output.name}_float32", {"to": int(_HALF)})
    node.graph.insert_after(node, cast)
    rounded = cast.outputs[0]
    output.replace_all_uses_with(rounded, replace_graph_outputs=True)
    cast.replace_input_with(0, output)
    output.name, rounded.name = rounded.name, output.name
    rounded.type, rounded.shape = output.type, output.shape
    output.type = ir.TensorType(ir.DataType.FLOAT)
