"""Making a model of 16-bit floats compute in float32, with Casts at its ends."""

import onnx_ir as ir

from quantry.engine.compute.halves import widened
from quantry.engine.graph.editor import Editor, set_attributes
from quantry.engine.graph.inspect import attribute, values
from quantry.engine.graph.lazy_weights import LAZY_BYTES, Widened, stored_array
from quantry.engine.graph.storage import stored_tensors
from quantry.engine.passes.normalise import normalise

NARROW = (ir.DataType.FLOAT16, ir.DataType.BFLOAT16)
_FLOAT = ir.DataType.FLOAT


def widen(editor: Editor) -> None:
    """Make the model compute in float32, keeping the types of its inputs and outputs."""
    graph = editor.model.graph
    ends = {
        value: value.dtype for value in (*graph.inputs, *graph.outputs) if value.dtype in NARROW
    }
    if not all(isinstance(value.type, ir.TensorType) for value in ends):
        return  # Cast cannot convert a sequence.
    for node in editor.nodes():
        for name in ("to", "dtype", "output_dtype"):
            if node.domain == "" and attribute(node, name) in NARROW:
                set_attributes(node, **{name: int(_FLOAT)})
        if node.op_type == "ConstantOfShape" and (fill := attribute(node, "value")) is not None:
            set_attributes(node, value=_widened(fill))
    for body in editor.model.graphs():
        for value in values(body):
            if value.const_value is not None:
                value.const_value = _widened(value.const_value)
            if value.dtype in NARROW and value not in ends and value.type is not None:
                value.type = _widened_type(value.type)
    for value, dtype in ends.items():
        if value.is_graph_input():
            _cast_input(editor, value)
        else:
            _cast_output(editor, value, dtype)


def has_narrow_weights(model: ir.Model) -> bool:
    """Whether any of the model's constants is a 16-bit float."""
    return any(tensor.dtype in NARROW for tensor in stored_tensors(model))


def in_float32(model: ir.Model) -> ir.Model:
    """The model itself or, if it has 16-bit weights, a copy that computes in float32."""
    if not has_narrow_weights(model):
        return model
    editor = Editor(model.clone())
    normalise(editor)
    widen(editor)
    return editor.model


def _widened(tensor: ir.TensorProtocol) -> ir.TensorProtocol:
    if tensor.dtype not in NARROW:
        return tensor
    stored = stored_array(tensor)
    return Widened(stored) if stored.nbytes >= LAZY_BYTES else ir.tensor(widened(stored))


def _widened_type(kind: ir.TypeProtocol) -> ir.TypeProtocol:
    """Make a new float32 type, since the old object is shared with the original model."""
    if isinstance(kind, ir.SequenceType | ir.OptionalType):
        return type(kind)(_widened_type(kind.elem_type))
    return ir.TensorType(_FLOAT)


def _cast_input(editor: Editor, value: ir.Value) -> None:
    if readers := value.uses():
        first = editor.model.graph[0]
        wide = editor.add(first, "Cast", [value], f"{value.name}_float32", to=int(_FLOAT))
        for reader, index in readers:
            reader.replace_input_with(index, wide)


def _cast_output(editor: Editor, value: ir.Value, dtype: ir.DataType | None) -> None:
    graph, name = editor.model.graph, value.name
    cast = editor.node("Cast", [value], f"{name}_float32", {"to": dtype})
    narrow = cast.outputs[0]
    value.name, narrow.name = narrow.name, name
    narrow.type, narrow.shape, narrow.doc_string = value.type, value.shape, value.doc_string
    value.type = ir.TensorType(_FLOAT)
    graph.append(cast)
    for index, output in enumerate(graph.outputs):
        if output is value:
            graph.outputs[index] = narrow
