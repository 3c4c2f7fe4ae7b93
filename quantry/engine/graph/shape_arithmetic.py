"""Nodes that compute sizes and positions in float, which must stay exact."""

import onnx_ir as ir

from quantry.engine.graph.inspect import is_op


def shape_arithmetic(model: ir.Model) -> set[ir.Node]:
    """Find the nodes that depend on tensors' shapes and on constants, but on no tensor's values."""
    found: set[ir.Node] = set()
    for node in model.graph.all_nodes():
        varying = [value for value in node.inputs if value and not value.is_initializer()]
        from_sizes = varying and all(value.producer() in found for value in varying)
        # ConstantOfShape and Expand start tensors of data, such as a recurrent state.
        if is_op(node, "Shape", "Size") or (
            from_sizes and not is_op(node, "ConstantOfShape", "Expand")
        ):
            found.add(node)
    return found
