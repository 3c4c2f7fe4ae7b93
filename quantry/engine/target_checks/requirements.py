"""The oldest release of ONNX Runtime that loads a model and runs it well."""

from collections.abc import Iterator

import onnx
import onnx_ir as ir

from quantry.catalog.runtimes import BLOCK_BITS, OLDEST, additions, number, oldest_with
from quantry.engine.graph.inspect import all_nodes
from quantry.engine.graph.shapes import infer_shapes
from quantry.engine.graph.signatures import schema_of
from quantry.schemas.measurements import Requirements

_BLOCK_OPERATORS = ("MatMulNBits", "GatherBlockQuantized")


def requirements(*parts: ir.Model) -> Requirements:
    """What a runtime needs, in order to run all these models."""
    needs = [(OLDEST, None), *(need for part in parts for need in _needs(part))]
    version, reason = max(needs, key=lambda need: number(need[0]))
    return Requirements(
        onnxruntime=version,
        reason=reason,
        opset=max(part.opset_imports.get("", 0) for part in parts),
        ir_version=max(part.ir_version for part in parts),
    )


def _needs(model: ir.Model) -> Iterator[tuple[str, str]]:
    """Operators come first, since they say more than the opset that they bring along."""
    for node in all_nodes(_typed(model)):
        since = _since(node, model)
        if not node.domain and not onnx.defs.has(node.op_type, since - 1, ""):
            yield oldest_with(opset=since), f"{node.op_type} of opset {since}"
        if node.op_type in _BLOCK_OPERATORS and node.domain:
            bits = node.attributes.get_int("bits", 4)
            yield BLOCK_BITS.get(bits, OLDEST), f"{node.op_type} with {bits} bits"
        name = f"{node.domain}{'.' * bool(node.domain)}{node.op_type}-{since}"
        if version := additions().get(name):
            yield version, node.op_type
        for feature in _features(node):
            if version := additions().get(f"{name} {feature}"):
                yield version, f"{node.op_type} with {feature}"
    opset, classical = (model.opset_imports.get(one, 0) for one in ("", "ai.onnx.ml"))
    yield oldest_with(opset=opset), f"opset {opset}"
    yield oldest_with(ml_opset=classical), f"opset {classical} of ai.onnx.ml"
    yield oldest_with(ir_version=model.ir_version), f"IR version {model.ir_version}"


def _typed(model: ir.Model) -> ir.Model:
    """Kernels came type by type, and the values that quantizing adds declare none."""
    model = model.clone()
    for value in (one for graph in model.graphs() for one in graph.initializers.values()):
        if value.const_value is not None:
            value.type = ir.TensorType(value.const_value.dtype)
    infer_shapes(model)
    return model


def _since(node: ir.Node, model: ir.Model) -> int:
    """The opset in which the node's operator last changed. The runtime's own have only one."""
    schema = schema_of(node.op_type, model.opset_imports.get(node.domain, 1), node.domain)
    return schema.since_version if schema else 1


def _features(node: ir.Node) -> Iterator[str]:
    yield from (f"attribute {name}" for name in node.attributes)
    for side, ends in (("input", node.inputs), ("output", node.outputs)):
        yield from (f"{side} {index}" for index in range(len(ends)))
        # Later inputs are mostly sizes and indices, whose type says nothing about the kernel.
        typed = ends if node.domain or "QuantizeLinear" in node.op_type else ends[:1]
        yield from (f"type {one.dtype.name.lower()}" for one in typed if one and one.dtype)
