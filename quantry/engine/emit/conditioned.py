"""A product's input after its shift and gains, folded into the node before it where possible."""

import numpy as np
import onnx_ir as ir

from quantry.engine.algorithms.smoothquant import Conditioning
from quantry.engine.emit.builder import Builder
from quantry.engine.graph.inspect import constant, is_op, operand, source
from quantry.engine.graph.layers import Layer
from quantry.engine.graph.scale_groups import is_affine_norm


def conditioned_input(builder: Builder, layer: Layer, conditioning: Conditioning) -> ir.Value:
    node = builder.named[layer.name]
    value, gains, shift = source(node), conditioning.gains, conditioning.shift
    if gains is None and shift is None:
        return value
    before = value.producer()
    # Shape reads no values, so it does not mind if they change.
    readers = {one.name for one in value.consumers() if not is_op(one, "Shape")}
    if before and readers <= set(layer.nodes) and not value.is_graph_output():
        factors = np.float32(1) if gains is None else gains
        if is_affine_norm(before, layer.channels):
            offset = constant(operand(before, 2))
            builder.set_input(before, 1, np.asarray(constant(before.inputs[1])) * factors)
            if offset is not None or shift is not None:
                moved = (0 if offset is None else offset) - (0 if shift is None else shift)
                builder.set_input(before, 2, np.asarray(moved * factors, np.float32))
            builder.altered[str(value.name)] = conditioning
            return value
        for index, array in enumerate(map(constant, before.inputs) if is_op(before, "Mul") else ()):
            if array is not None and array.shape == (layer.channels,):  # as an RMS norm ends
                builder.set_input(before, index, array * factors)
                builder.altered[str(value.name)] = Conditioning(gains)
                gains, shift = None, None if shift is None else shift * factors
    if shift is not None:
        value = builder.add(node, "Sub", [value, shift])
    return value if gains is None else builder.add(node, "Mul", [value, gains])
