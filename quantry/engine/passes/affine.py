"""Chains of constant scalings and shifts, read as one: y = scale * x + shift."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from quantry.engine.graph.inspect import attribute, constant, is_op, only_reader, rank, source
from quantry.engine.tensors.arrays import Array

STEPS = ("Add", "Sub", "Mul", "Div", "BatchNormalization")
_LARGEST = 1e15
"""Larger constants are taken for masks. Two of this size still multiply within float32's 3e38."""


@dataclass(frozen=True)
class ChannelAxis:
    """The axis that holds a tensor's channels, with the tensor's rank and their number."""

    rank: int
    axis: int
    count: int

    def vector(self, array: Array) -> Array | None:
        """Expand a constant to one number for each channel, if that is how it broadcasts."""
        shape = (1,) * (self.rank - array.ndim) + array.shape
        if len(shape) > self.rank or array.size not in (1, self.count):
            return None
        if shape[self.axis] != array.size:
            return None
        return np.broadcast_to(array.reshape(-1).astype(np.float64), self.count)

    def operand(self, vector: Array) -> Array:
        """Make the smallest float32 constant that broadcasts like the vector."""
        if (vector == vector[0]).all():
            return np.array(vector[0], np.float32)
        return vector.astype(np.float32).reshape(-1, *[1] * (self.rank - self.axis - 1))


@dataclass(frozen=True)
class AffineChain:
    """Consecutive nodes that together compute `scale * start + shift`, channel by channel."""

    start: ir.Value
    nodes: tuple[ir.Node, ...]
    scale: Array
    shift: Array

    @property
    def end(self) -> ir.Value:
        return self.nodes[-1].outputs[0]

    def then(self, later: "AffineChain") -> "AffineChain":
        scale, shift = self.scale * later.scale, self.shift * later.scale + later.shift
        return AffineChain(self.start, self.nodes + later.nodes, scale, shift)


def chain_from(value: ir.Value, channels: ChannelAxis) -> AffineChain | None:
    """Find the longest chain that is the value's only reader."""
    node = only_reader(value)
    first = step(node, channels) if node else None
    if first is None or first.start is not value:
        return None
    rest = chain_from(first.end, channels)
    return first.then(rest) if rest else first


def image_chains(nodes: Iterator[ir.Node]) -> Iterator[tuple[AffineChain, ChannelAxis]]:
    """Yield the longest chains that begin at these nodes and have their channels on axis 1."""
    for node in nodes:
        shape = node.outputs[0].shape
        if shape is not None and len(shape) > 2 and isinstance(count := shape[1], int) and count:
            channels = ChannelAxis(len(shape), 1, count)
            if first := step(node, channels):
                rest = chain_from(first.end, channels)
                yield first.then(rest) if rest else first, channels


def step(node: ir.Node, channels: ChannelAxis) -> AffineChain | None:
    """Read one node as a chain, if it scales or shifts each channel by a constant."""
    if not is_op(node, *STEPS):
        return None
    read = _normalisation if node.op_type == "BatchNormalization" else _arithmetic
    with np.errstate(all="ignore"):
        found = read(node, channels)
    if found is None or found.start.dtype != ir.DataType.FLOAT:
        return None
    shape = found.start.shape
    if shape is not None and rank(found.start) != rank(found.end) and found.end.shape is not None:
        return None
    if shape is not None and len(shape) == channels.rank and shape[channels.axis] != channels.count:
        return None
    return found if (np.abs([found.scale, found.shift]) < _LARGEST).all() else None


def _arithmetic(node: ir.Node, channels: ChannelAxis) -> AffineChain | None:
    fixed = [value is not None and value.const_value is not None for value in node.inputs]
    if sum(fixed) != 1 or (node.op_type == "Div" and fixed[0]):
        return None
    vector = channels.vector(np.asarray(constant(node.inputs[fixed.index(True)])))
    if vector is None:
        return None
    ones, zeros = np.ones(channels.count), np.zeros(channels.count)
    scale, shift = {
        "Add": (ones, vector),
        "Sub": (-ones, vector) if fixed[0] else (ones, -vector),
        "Mul": (vector, zeros),
        "Div": (1 / vector, zeros),
    }[node.op_type]
    return AffineChain(source(node, fixed.index(False)), (node,), scale, shift)


def _normalisation(node: ir.Node, channels: ChannelAxis) -> AffineChain | None:
    arrays = [array for array in map(constant, node.inputs[1:]) if array is not None]
    if attribute(node, "training_mode") or len(node.outputs) > 1 or channels.axis != 1:
        return None
    if [array.shape for array in arrays] != [(channels.count,)] * 4:
        return None
    gain, offset, mean, variance = (array.astype(np.float64) for array in arrays)
    scale = gain / np.sqrt(variance + attribute(node, "epsilon", 1e-5))
    return AffineChain(source(node), (node,), scale, offset - mean * scale)
