"""Finding packed layers in a file, by their operators and constants alone.

Whatever differs from the form in `packed.writing` is not matched, and so runs as the graph says.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import onnx_ir as ir

from quantry.engine.graph.inspect import (
    attribute,
    constant,
    is_constant,
    is_op,
    made_by,
    only_reader,
    operand,
)
from quantry.engine.packed.layer import BinaryLayer, Levels, Sliding, pack_bits
from quantry.engine.packed.writing import HIGH_BIT_CLEAR, SHIFTS, channels_first, per_filter
from quantry.engine.tensors.arrays import Array

Found = TypeVar("Found")


@dataclass(frozen=True)
class Match:
    """A packed layer that was found in a graph."""

    layer: BinaryLayer
    input: ir.Value
    output: ir.Value
    readers: frozenset[ir.Node]
    """Its nodes that read the input."""


class _Mismatch(Exception):
    pass


def find_packed(graph: ir.Graph) -> list[Match]:
    """Find the packed layers of a graph, in its order."""
    matches = []
    for node in graph:
        if is_op(node, "Conv", "MatMul") and len(node.inputs) == 2:
            with suppress(_Mismatch):
                matches.append(_match(node))
    return matches


def neighbours(matches: list[Match]) -> list[list[Match]]:
    """Group the layers in runs, within which only the next layer reads a layer's output."""
    runs: dict[ir.Value, list[Match]] = {}
    for match in matches:
        run, between = runs.get(match.input), match.input
        is_private = set(between.consumers()) == match.readers and not between.is_graph_output()
        joins = run and is_private and _fits(run[-1].layer, match.layer)
        runs[match.output] = [*runs.pop(between), match] if joins else [match]
    return list(runs.values())


def sliding_of(node: ir.Node, axes: int) -> Sliding:
    """How the node slides. Along one axis, that is as over an image with a single row."""
    strides = attribute(node, "strides") or (1,) * axes
    pads = attribute(node, "pads") or (0, 0) * axes
    spare = (0,) * (2 - axes)
    return Sliding(
        (*(1,) * (2 - axes), *strides),
        (*spare, *pads[:axes], *spare, *pads[axes:]),
        attribute(node, "auto_pad", "NOTSET"),
    )


def _fits(first: BinaryLayer, second: BinaryLayer) -> bool:
    return first.axes == second.axes and first.filters == second.channels


def _match(node: ir.Node) -> Match:
    weights, channels, axes = _weights(node.inputs[1])
    _require(is_op(node, "Conv") == bool(axes) and attribute(node, "group", 1) == 1)
    _require(set(attribute(node, "dilations", ())) <= {1})
    kernel, sliding = weights.shape[3 - axes : 3], sliding_of(node, axes)
    _require(tuple(attribute(node, "kernel_shape", kernel)) == kernel)
    _require(len(sliding.strides) == 2 and min(sliding.strides) > 0)
    _require(len(sliding.pads) == 4 and min(sliding.pads) >= 0)
    is_implied = sliding.auto_pad in ("SAME_UPPER", "SAME_LOWER", "VALID") and not any(sliding.pads)
    _require(sliding.auto_pad == "NOTSET" or is_implied)
    _require(not sliding.is_disputed(weights.shape[1:3]))
    levels, readers = _levels(node.inputs[0])

    shape = per_filter(len(weights), axes)
    rounding = _present(only_reader(node.outputs[0], "Round"))
    last = _present(only_reader(rounding.outputs[0], "Mul"))
    scale, bias = _stored(operand(last, 1), np.float32, shape), np.zeros(shape, np.float32)
    with suppress(_Mismatch):  # A bias of zeros is left out.
        add = _present(only_reader(last.outputs[0], "Add"))
        last, bias = add, _stored(operand(add, 1), np.float32, shape)
    layer = BinaryLayer(weights, channels, levels, scale.ravel(), bias.ravel(), sliding, axes)
    _require(layer.is_exact)
    x = _present(readers[0].inputs[0])
    _require(not is_constant(x) or x.is_graph_input())
    return Match(layer, x, last.outputs[0], frozenset(readers))


def _weights(value: ir.Value | None) -> tuple[Array, int, int]:
    """The bytes, the channels and the spatial axes."""
    transpose = _maker(value, "Transpose")
    cut = made_by(operand(transpose, 0), "Slice")
    reshape = _maker(operand(cut or transpose, 0), "Reshape")
    where = _maker(operand(reshape, 0), "Where")
    greater = _maker(operand(where, 0), "Greater")
    shift = _maker(operand(greater, 0), "BitShift")
    stored = _stored(operand(shift, 0), np.uint8)
    axes = stored.ndim - 3
    _require(0 <= axes <= 2 and stored.shape[-1] == 1 and stored.size > 0)
    _require(attribute(shift, "direction") == "LEFT" and not attribute(reshape, "allowzero"))
    _require(list(attribute(transpose, "perm", ())) == channels_first(axes))
    _expect(operand(shift, 1), np.uint8, SHIFTS)
    _expect(operand(greater, 1), np.uint8, HIGH_BIT_CLEAR)
    _expect(operand(where, 1), np.float32, 1)
    _expect(operand(where, 2), np.float32, -1)
    _expect(operand(reshape, 1), np.int64, [0] * (axes + 1) + [-1])
    channels = 8 * stored.shape[-2]
    if cut:
        _expect(operand(cut, 1), np.int64, [0])
        _expect(operand(cut, 3), np.int64, [-1])
        end = int(_stored(operand(cut, 2), np.int64, (1,))[0])
        _require(channels - 8 < end <= channels and operand(cut, 4) is None)
        channels = end
    weights = stored.reshape(len(stored), *[1] * (2 - axes), *stored.shape[1:-1])
    # The graph ignores spare bits, whereas the kernels need them clear.
    return weights & pack_bits(np.ones(channels, bool)), channels, axes


def _levels(value: ir.Value | None) -> tuple[Levels, list[ir.Node]]:
    """The levels, and the comparisons, which all read the layer's input."""
    thresholds: list[float] = []
    integers: list[float] = []
    readers = []
    while where := made_by(value, "Where"):
        readers.append(greater := _maker(operand(where, 0), "Greater"))
        thresholds.insert(0, float(_stored(operand(greater, 1), np.float32, ())))
        integers.insert(0, float(_stored(operand(where, 1), np.float32, ())))
        value = operand(where, 2)
    low = float(_stored(value, np.float32, ()))
    _require(len(readers) in (1, 3) and len({reader.inputs[0] for reader in readers}) == 1)
    _require(not np.isnan(thresholds).any() and thresholds == sorted(thresholds))
    _require(low.is_integer() and integers[0].is_integer())
    levels = Levels(tuple(thresholds), int(low), int(integers[0] - low))
    _require(levels.integers.tolist() == [low, *integers])
    return levels, readers


def _require(condition: object) -> None:
    if not condition:
        raise _Mismatch


def _present(found: Found | None) -> Found:
    if found is None:
        raise _Mismatch
    return found


def _maker(value: ir.Value | None, op_type: str) -> ir.Node:
    return _present(made_by(value, op_type))


def _stored(value: ir.Value | None, dtype: type, shape: tuple[int, ...] | None = None) -> Array:
    """An initializer that is also an input is only a default, which a feed may replace."""
    _require(not _present(value).is_graph_input())
    array = _present(constant(value))
    _require(array.dtype == dtype and shape in (None, array.shape))
    return array


def _expect(value: ir.Value | None, dtype: type, expected: Array | list[int] | int) -> None:
    _require(np.array_equal(_stored(value, dtype), expected))
