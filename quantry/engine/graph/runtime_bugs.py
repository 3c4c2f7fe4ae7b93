"""The nodes that some runtime miscomputes in integers.

The emitter's workarounds and conformance's known faults both recognise them with these tests.
"""

import math

import numpy as np
import onnx_ir as ir

from quantry.engine.graph.inspect import attribute, is_op, rank, source


def follows_a_matmul(node: ir.Node) -> bool:
    """Whether this is a matmul of fixed rank 2 after another, with no change of shape between."""
    if not is_op(node, "Gemm", "MatMul"):
        return False
    value = source(node)
    shape = value.shape
    if shape is None or len(shape) != 2 or shape.is_dynamic():
        return False
    while (maker := value.producer()) and not is_op(maker, "Gemm", "MatMul"):
        before = next((one for one in maker.inputs if one and one.shape == shape), None)
        if before is None:
            return False
        value = before
    return maker is not None


def averages_its_padding(node: ir.Node) -> bool:
    """Whether this is an AveragePool that has padding and counts it."""
    if not is_op(node, "AveragePool") or not attribute(node, "count_include_pad"):
        return False
    return any(attribute(node, "pads", ())) or attribute(node, "auto_pad", "").startswith("SAME")


def averages_one_axis(node: ir.Node) -> bool:
    """Whether this is a GlobalAveragePool over a single axis."""
    return is_op(node, "GlobalAveragePool") and rank(source(node)) == 3


def may_average_into_few_values(node: ir.Node) -> bool:
    """Whether this is an AveragePool whose result may not fill a vector of 16 bytes."""
    if not is_op(node, "AveragePool"):
        return False
    return math.prod(size for size in node.outputs[0].shape or () if isinstance(size, int)) < 16


def may_overhang(node: ir.Node) -> bool:
    """Whether this AveragePool counts its padding, and its last window may reach past that."""
    if not is_op(node, "AveragePool"):
        return False
    if not (attribute(node, "ceil_mode") and attribute(node, "count_include_pad")):
        return False
    kernel, shape = attribute(node, "kernel_shape"), source(node).shape
    if shape is None or not all(isinstance(size, int) for size in shape[2:]):
        return True
    pads = np.reshape(attribute(node, "pads", [0] * 2 * len(kernel)), (2, -1))
    room = pads.sum(0) + shape[2:] - kernel
    return bool((room % attribute(node, "strides", 1)).any())
