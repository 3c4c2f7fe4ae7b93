"""The operators around which a target's provider refuses QDQ, and so splits the model."""

import onnx_ir as ir

from quantry.catalog.targets import Target
from quantry.engine.graph.inspect import rank, source

_NO_GROUP = ("QuantizeLinear", "DequantizeLinear")


def unquantizable(node: ir.Node, target: Target) -> str | None:
    """What the node is, in a few words, if the target takes it only in float."""
    taken = target.quantized_operators
    if taken is None or node.op_type in _NO_GROUP:
        return None
    if node.op_type not in taken:
        return node.op_type
    if node.op_type == "MatMul" and rank(source(node)) not in (2, None):
        return "a MatMul of more than two axes"
    return None
