"""What an operator's schema says about the types and shapes of one node's outputs."""

from collections.abc import Hashable, Sequence
from functools import cache
from typing import Any

import onnx
import onnx_ir as ir
from onnxruntime.capi import _pybind_state

from quantry.engine.graph.dimensions import Dims
from quantry.engine.graph.maps import holds_maps
from quantry.engine.graph.runtime_shapes import runtime_output_shape
from quantry.engine.graph.storage import may_hold_sizes

Inferred = list[tuple[ir.TypeProtocol | None, ir.Shape | None]]

_SMALL = 64
"""The most elements in a constant that inference is shown. It is a judgement, not tuned: enough
for axes, sizes and scales, and few enough that no weight is read."""


@cache
def schema_of(op_type: str, version: int, domain: str = "") -> onnx.defs.OpSchema | None:
    """Look up a standard operator's schema at an opset, or return None if it has none."""
    try:
        return onnx.defs.get_schema(op_type, version, domain)
    except onnx.defs.SchemaError:
        return None


def small_constant(value: ir.Value | None) -> Hashable | None:
    """Make a key that is equal for equal small constants, or return None for any other value."""
    tensor = None if value is None else value.const_value
    if tensor is None or tensor.dtype == ir.DataType.STRING:
        return None
    return _key(tensor) if tensor.size <= _SMALL or may_hold_sizes(tensor) else None


def settings(node: ir.Node) -> Hashable:
    """Make a key that is equal for nodes that do the same thing to their inputs."""
    attributes = tuple((name, _key(attr.value)) for name, attr in sorted(node.attributes.items()))
    return node.domain, node.op_type, attributes, tuple(bool(v.name) for v in node.outputs)


def _key(setting: Any) -> Hashable:
    if hasattr(setting, "tobytes"):
        return setting.dtype, str(setting.shape), setting.tobytes()
    return repr(setting)


def bind_unknown_inputs(node: ir.Node, version: int) -> None:
    """Give an input of unknown type that of another input which its operator needs it to match.

    So a layer's input gets a type from its weight, after an operator that nothing is known about.
    """
    unknown = [value for value in node.inputs if value is not None and value.type is None]
    if not unknown or (schema := schema_of(node.op_type, version, node.domain)) is None:
        return
    formals = dict(zip(node.inputs, (formal.type_str for formal in schema.inputs), strict=False))
    bound = {variable: value.type for value, variable in formals.items() if value and value.type}
    for value in unknown:
        value.type = bound.get(formals.get(value, ""))


def infer_outputs(node: ir.Node, version: int, shapes: Sequence[Dims | None]) -> Inferred:
    """Infer the type and shape of each of a node's outputs from the shapes of its inputs."""
    schema = schema_of(node.op_type, version, node.domain)
    if schema is None or schema.deprecated:
        return _runtime_outputs(node, shapes)
    types, data = {}, {}
    for value, shape in zip(node.inputs, shapes, strict=True):
        if value is not None and value.name:
            described = ir.val(value.name, type=value.type)
            described.shape = None if shape is None else ir.Shape(shape)
            types[value.name] = ir.serde.serialize_value(described).type
            if value.const_value is not None and small_constant(value):
                data[value.name] = onnx.numpy_helper.from_array(value.const_value.numpy())
    try:
        found = onnx.shape_inference.infer_node_outputs(
            schema,
            ir.serde.serialize_node(node),
            types,
            data,
            opset_imports=[onnx.helper.make_opsetid(node.domain, version)],
        )
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
        found = {}
    found = {name: kind for name, kind in found.items() if not holds_maps(kind)}
    protos = [found.get(value.name or "", onnx.TypeProto()) for value in node.outputs]
    inferred: Inferred = [
        (ir.serde.deserialize_type_proto_for_type(p), ir.serde.deserialize_type_proto_for_shape(p))
        for p in protos
    ]
    return inferred if any(kind for kind, _ in inferred) else _runtime_outputs(node, shapes)


@cache
def _runtime_schemas() -> dict[tuple[str, str], Any]:
    schemas = sorted(_pybind_state.get_all_operator_schema(), key=lambda s: s.since_version)
    return {(schema.domain, schema.name): schema for schema in schemas}


def _runtime_outputs(node: ir.Node, shapes: Sequence[Dims | None]) -> Inferred:
    """Infer the types of one of ONNX Runtime's own operators from its type variables."""
    inferred: Inferred = [(None, None)] * len(node.outputs)
    if (schema := _runtime_schemas().get((node.domain, node.op_type))) is None:
        return inferred
    allowed = {rule.type_param_str: rule.allowed_type_strs for rule in schema.type_constraints}
    bound = {
        formal.typeStr: value.type
        for formal, value in zip(schema.inputs, node.inputs, strict=False)
        if value is not None and value.type is not None
    }
    for index, formal in enumerate(schema.outputs[: len(node.outputs)]):
        kind, choices = bound.get(formal.typeStr), allowed.get(formal.typeStr, [formal.typeStr])
        if kind is None and len(choices) == 1 and choices[0].startswith("tensor("):
            kind = ir.TensorType(ir.DataType[choices[0].removeprefix("tensor(")[:-1].upper()])
        shape = runtime_output_shape(node, index, shapes)
        inferred[index] = kind, None if shape is None else ir.Shape(shape)
    return inferred
