"""Making chosen nodes compute in float16."""

from collections.abc import Collection, Sequence

import numpy as np
import onnx
import onnx_ir as ir

from quantry.engine.graph.editor import Editor, set_attributes
from quantry.engine.graph.inspect import attribute, constant, is_op, made_by, source, subgraphs
from quantry.engine.graph.shapes import infer_shapes
from quantry.engine.graph.signatures import schema_of
from quantry.engine.tensors.arrays import FILLER, Array

_FLOAT, _HALF = ir.DataType.FLOAT, ir.DataType.FLOAT16
_LIMITS = np.finfo(np.float16)
_KEPT = ("Constant", "Range", "QuantizeLinear", "DequantizeLinear")
"""Newer opsets allow these in float16, but positions and scales need the digits."""
_SCALE_OPERANDS = {"Resize": (1, 2)}


def to_float16(model: ir.Model, nodes: Collection[str]) -> None:
    """Convert the nodes in place. Tensors keep their names, and a graph's outputs their types."""
    infer_shapes(model)
    editor, names = Editor(model), set(nodes)
    wanted: dict[tuple[ir.Node, int], ir.DataType] = {}
    narrowed: list[ir.Value] = []
    for node in editor.nodes():
        inputs, outputs = _convertible(node, model) if node.name in names else ([], [])
        for index, value in enumerate(node.inputs):
            if value is not None and value.dtype == _FLOAT:
                wanted[node, index] = _HALF if index in inputs else _FLOAT
        narrowed += outputs
        if outputs:
            _narrow_attributes(node)

    casts = _Casts(editor)
    for value in narrowed:
        if value.is_graph_output():
            casts.restore_output(value)
        value.type = ir.TensorType(_HALF)
    for (node, index), dtype in wanted.items():
        # A Cast reads either type, so it needs no other in front of it.
        reads_any = is_op(node, "Cast", "Shape", "Size")
        if source(node, index).dtype != dtype and not reads_any:
            editor.set_input(node, index, casts.converted(source(node, index), dtype))
    for node in editor.nodes("Cast"):
        if attribute(node, "to") == source(node).dtype == _HALF:
            editor.replace(node.outputs[0], source(node))


def _convertible(node: ir.Node, model: ir.Model) -> tuple[list[int], list[ir.Value]]:
    """The inputs and outputs that become float16, or none if the node has to stay as it is."""
    schema = schema_of(node.op_type, model.opset_imports.get(node.domain, 1), node.domain)
    if schema is None or is_op(node, *_KEPT) or any(True for _ in subgraphs(node)):
        return [], []
    if not all(
        isinstance(v.type, ir.TensorType) for v in (*node.inputs, *node.outputs) if v and v.name
    ):
        return [], []
    halves = {
        rule.type_param_str
        for rule in schema.type_constraints
        if "tensor(float16)" in rule.allowed_type_strs
    }

    def may_narrow(formals: Sequence[onnx.defs.OpSchema.FormalParameter], index: int) -> bool:
        return formals[min(index, len(formals) - 1)].type_str in halves

    inputs = [
        index
        for index, value in enumerate(node.inputs)
        if value is not None and value.dtype == _FLOAT and may_narrow(schema.inputs, index)
        if index not in _SCALE_OPERANDS.get(node.op_type, ())
    ]
    variables = {schema.inputs[min(i, len(schema.inputs) - 1)].type_str for i in inputs}
    outputs = [
        value
        for index, value in enumerate(node.outputs)
        if value.dtype == _FLOAT
        if schema.outputs[min(index, len(schema.outputs) - 1)].type_str in variables
        or is_op(node, "Cast", "ConstantOfShape")
    ]
    arrays = [array for index in inputs if (array := constant(node.inputs[index])) is not None]
    if is_op(node, "ConstantOfShape") and (fill := attribute(node, "value")) is not None:
        arrays.append(fill.numpy())
    fits = all(_fits(array, node) for array in arrays)
    return (inputs, outputs) if fits else ([], [])


def _fits(array: Array, node: ir.Node) -> bool:
    """Whether float16 holds the constant, or its clamped form does the same job."""
    if array.size == 0 or is_op(node, "Clip"):
        return True
    sizes = np.abs(array[np.isfinite(array) & (array > -FILLER)])
    largest = float(sizes.max(initial=0))
    # An epsilon that rounded to zero would let a division give infinity.
    return largest <= float(_LIMITS.max) and not 0 < largest < float(_LIMITS.smallest_normal)


def _halved(array: Array) -> Array:
    """Half of the lowest float16 still masks, and leaves room to add a score to it."""
    clamped = np.where(array <= -FILLER, _LIMITS.min / 2, np.clip(array, _LIMITS.min, _LIMITS.max))
    return np.where(np.isinf(array), array, clamped).astype(np.float16)


def _narrow_attributes(node: ir.Node) -> None:
    if is_op(node, "Cast"):
        set_attributes(node, to=int(_HALF))
    elif is_op(node, "ConstantOfShape"):
        fill = attribute(node, "value", ir.tensor(np.zeros(1, np.float32)))
        set_attributes(node, value=ir.tensor(_halved(fill.numpy())))
    elif attribute(node, "dtype") == _FLOAT:
        set_attributes(node, dtype=int(_HALF))


class _Casts:
    """Each tensor is converted once, beside its producer, for all the readers that need it."""

    def __init__(self, editor: Editor) -> None:
        self._editor = editor
        self._made: dict[ir.Value, ir.Value] = {}

    def converted(self, value: ir.Value, dtype: ir.DataType) -> ir.Value:
        if value not in self._made:
            name = f"{value.name}_float{dtype.bitwidth}"
            cast = made_by(value, "Cast")
            if (array := constant(value)) is not None:
                self._made[value] = self._editor.constant(_halved(array), name)
            elif cast and dtype == source(cast).dtype:
                return source(cast)
            else:
                self._made[value] = self._cast(value, dtype, name)
        return self._made[value]

    def restore_output(self, value: ir.Value) -> None:
        graph = value.graph
        assert graph is not None
        wide = self._made[value] = self._cast(value, _FLOAT, f"{value.name}_float16")
        value.name, wide.name, wide.doc_string = wide.name, value.name, value.doc_string
        for index, output in enumerate(graph.outputs):
            if output is value:
                graph.outputs[index] = wide

    def _cast(self, value: ir.Value, dtype: ir.DataType, name: str) -> ir.Value:
        graph, producer = value.graph, value.producer()
        assert graph is not None
        node = self._editor.node("Cast", [value], name, {"to": int(dtype)})
        if producer is None:
            graph.insert_before(graph[0], node)
        else:
            graph.insert_after(producer, node)
        node.outputs[0].type, node.outputs[0].shape = ir.TensorType(dtype), value.shape
        return node.outputs[0]
