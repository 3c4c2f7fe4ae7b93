"""Lowering a finished model's opset and IR version, so that older runtimes load it.

Most versions of an operator only admit more types or options, so a node that uses none of them
can stay as it is.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

import numpy as np
import onnx
import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedOpsetsPass

from quantry.catalog.runtimes import OLDEST, RELEASES
from quantry.engine.graph.editor import Editor
from quantry.engine.graph.inspect import constant, source, values
from quantry.engine.graph.signatures import schema_of
from quantry.engine.passes.activations import spell_out
from quantry.engine.passes.opset import changes_meaning

Rewrite = Callable[[Editor, ir.Node], None]

# The first IR version of each type that the oldest release's lacks.
_IR_OF_TYPES = {
    "INT4": 10,
    "UINT4": 10,
    "FLOAT4E2M1": 11,
    "FLOAT8E8M0": 12,
    "INT2": 13,
    "UINT2": 13,
}


def lower_opset(model: ir.Model, spelling_out: bool) -> None:
    """Lower the model as far as its operators allow, in place.

    With `spelling_out`, a newer operator may become several that ONNX Runtime fuses again.
    """
    if model.functions:
        return
    editor = Editor(model)
    rewrites = {"Gelu": spell_out, "RMSNormalization": _spell_out_norm} if spelling_out else {}
    while editor.opset > RELEASES[OLDEST].opset and _step_down(editor, rewrites):
        model.opset_imports[""] -= 1
    for node in editor.nodes():
        node.version = None
    RemoveUnusedOpsetsPass()(model)
    opsets = [onnx.helper.make_opsetid(*one) for one in model.opset_imports.items()]
    types = {value.dtype for graph in model.graphs() for value in values(graph)}
    needed = [_IR_OF_TYPES.get(one.name, 0) for one in types if one]
    least = onnx.helper.find_min_ir_version_for(opsets, ignore_unknown=True)
    model.ir_version = min(model.ir_version, max(RELEASES[OLDEST].ir_version, least, *needed))


def _step_down(editor: Editor, rewrites: Mapping[str, Rewrite]) -> bool:
    """Fit every node to the opset before the model's, or change nothing and return False."""
    version, replaced, idle = editor.opset, [], []
    for node in editor.nodes():
        schema = None if node.domain else schema_of(node.op_type, version)
        if schema is None or schema.since_version < version:
            continue
        if (older := schema_of(node.op_type, version - 1)) is None:
            if node.op_type not in rewrites or not _can_rewrite(node):
                return False
            replaced.append(node)
            continue
        added = [name for name in node.attributes if name not in older.attributes]
        if (
            changes_meaning(node.op_type, version)
            or not all(_is_default(node, name, schema) for name in added)
            or not all(_fitting(node, older))
        ):
            return False
        idle += [(node, name) for name in added]
    for node, name in idle:
        del node.attributes[name]
    for node in replaced:
        rewrites[node.op_type](editor, node)
    return True


def _is_default(node: ir.Node, name: str, schema: onnx.defs.OpSchema) -> bool:
    known = schema.attributes.get(name)
    if known is None or not known.default_value.type:
        return False
    default = onnx.helper.get_attribute_value(known.default_value)
    return bool(
        node.attributes[name].value == (default.decode() if type(default) is bytes else default)
    )


def _fitting(node: ir.Node, schema: onnx.defs.OpSchema) -> Iterator[bool]:
    """Whether the schema takes so many inputs and outputs, and each one whose type is known."""
    yield len(node.inputs) <= schema.max_input and len(node.outputs) <= schema.max_output
    for given, formal in ((node.inputs, schema.inputs), (node.outputs, schema.outputs)):
        for index, value in enumerate(given):
            if value is not None and isinstance(value.type, ir.TensorType):
                yield (
                    f"tensor({value.type.dtype.name.lower()})"
                    in formal[min(index, len(formal) - 1)].types
                )


def _can_rewrite(node: ir.Node) -> bool:
    """The rewrites are for float32, but for a norm whose gain needs no broadcasting."""
    if node.op_type != "RMSNormalization":
        return source(node).dtype in (None, ir.DataType.FLOAT)
    gain, axis = constant(node.inputs[1]), node.attributes.get_int("axis", -1)
    return gain is not None and gain.ndim == 1 and gain.size > 1 and axis == -1


def _spell_out_norm(editor: Editor, node: ir.Node) -> None:
    add, x, gain = partial(editor.add, node), source(node), source(node, 1)
    assert gain.const_value is not None
    kind = gain.const_value.dtype
    if kind != ir.DataType.FLOAT:  # the squares would overflow
        x = add("Cast", [x], to=int(ir.DataType.FLOAT))
    squares = add("Pow", [x, np.array(2, np.float32)])
    mean = add("ReduceMean", [squares, np.array([-1], np.int64)])
    epsilon = np.array(node.attributes.get_float("epsilon", 1e-5), np.float32)
    normalised = add("Div", [x, add("Sqrt", [add("Add", [mean, epsilon])])])
    if kind != ir.DataType.FLOAT:
        normalised = add("Cast", [normalised], to=int(kind))
    editor.rewrite(node, "Mul", [normalised, gain])
