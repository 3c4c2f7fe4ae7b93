"""Writing the smoothing of a matmul's input."""

import numpy as np
import onnx_ir as ir

from quantry.engine.algorithms.smoothquant import Smoothing
from quantry.engine.forms.builder import Builder
from quantry.engine.graph.inspect import constant, is_op, operand, source
from quantry.engine.graph.layers import Layer
from quantry.engine.graph.scale_groups import is_affine_norm


def smoothed_input(builder: Builder, layer: Layer, smoothing: Smoothing) -> ir.Value:
    """The layer's input once smoothed, by the node before it where that can take the change."""
    node = builder.named[layer.name]
    value, factors, shift = source(node), smoothing.factors, smoothing.shift
    if factors is None and shift is None:
        return value
    before = value.producer()
    # Shape reads no values, so it does not mind if they change.
    readers = {one.name for one in value.consumers() if not is_op(one, "Shape")}
    if before and readers <= set(layer.nodes) and not value.is_graph_output():
        multiplier = np.float32(1) if factors is None else factors
        if is_affine_norm(before, layer.channels):
            offset = constant(operand(before, 2))
            builder.set_input(before, 1, np.asarray(constant(before.inputs[1])) * multiplier)
            if offset is not None or shift is not None:
                moved = (0 if offset is None else offset) - (0 if shift is None else shift)
                builder.set_input(before, 2, np.asarray(moved * multiplier, np.float32))
            builder.altered[str(value.name)] = smoothing
            return value
        for index, array in enumerate(map(constant, before.inputs) if is_op(before, "Mul") else ()):
            if array is not None and array.shape == (layer.channels,):  # as an RMS norm ends
                builder.set_input(before, index, array * multiplier)
                builder.altered[str(value.name)] = Smoothing(factors)
                factors, shift = None, None if shift is None else shift * multiplier
    if shift is not None:
        value = builder.add(node, "Sub", [value, shift])
    return value if factors is None else builder.add(node, "Mul", [value, factors])
