"""Recognising the quantizer before a trained layer, by what it computes and not by its spelling.

The operators between some tensor and the layer are run on a sweep of numbers. If they give a rising
staircase of up to four even steps, bisection finds the very float32 at which each step is taken.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import onnx_ir as ir

from quantry.catalog.operators import MOVEMENTS
from quantry.engine.algorithms.binarisation.elementwise import STEPPING, evaluate, is_evaluable
from quantry.engine.graph.inspect import attribute, constant, is_op, operand, rank, scalar, source
from quantry.engine.packed.layer import Levels
from quantry.engine.tensors.arrays import Array

# Quantized values stay on their levels through these. TopK and Gather also deal in indices.
_MOVERS = tuple(name for name in MOVEMENTS if name not in ("TopK", "Gather"))
# A judgement: several times what the longest spelling in the tests takes.
_MOST_NODES = 24
# No round number is in the sweep, so it steps over the lone point at which Sign gives 0.
_MAGNITUDES = np.geomspace(np.pi * 1e-7, np.pi * 1e3, 2000).astype(np.float32)
_SWEEP = np.concatenate([-_MAGNITUDES[::-1], _MAGNITUDES])
_NOISE = 1e-3
"""As a share of a staircase's height: x + (Sign(x) - x) is Sign(x) only up to its rounding."""
# Levels are small integers, so that their sums stay exact in float32.
_LARGEST_STEP = 16

_Function = Callable[[Array], Array]


@dataclass(frozen=True)
class Quantizer:
    """The layer's input is `unit` times the integer of the level that `input` is at."""

    input: ir.Value
    levels: Levels
    unit: float
    with_ties: "Quantizer | None" = None
    """After a Sign: the quantizer of two bits that also holds its zeros."""

    def in_two_bits(self) -> "Quantizer":
        if self.with_ties:
            return self.with_ties
        thresholds = (*self.levels.thresholds, np.inf, np.inf)[:3]
        levels = Levels(thresholds, self.levels.low, self.levels.step)
        return Quantizer(self.input, levels, self.unit)

    def at_its_output(self, output: ir.Value) -> "Quantizer":
        """The same levels, read off values that are quantized already."""
        values = self.unit * self.levels.integers
        between = tuple(map(float, (values[:-1] + 3 * values[1:]) / 4))
        return Quantizer(output, Levels(between, self.levels.low, self.levels.step), self.unit)


def evenly_spaced(x: ir.Value, thresholds: Array, lowest: float, gap: float) -> Quantizer:
    """The quantizer whose small integers come nearest to values from `lowest` up, `gap` apart."""
    ratio = Fraction(lowest / gap).limit_denominator(_LARGEST_STEP)
    bounds = [*map(float, thresholds.astype(np.float32)), np.inf][
        : 1 if len(thresholds) == 1 else 3
    ]
    levels = Levels(tuple(bounds), ratio.numerator, ratio.denominator)
    return Quantizer(x, levels, gap / ratio.denominator)


def find_quantizer(value: ir.Value, order: Mapping[ir.Node, int]) -> Quantizer | None:
    """Find the quantizer that makes the value, taking in any Relu or scaling before it."""
    found = None
    for root, nodes in _paths_to(value, order):
        moves = any(is_op(node, *_MOVERS) for node in nodes)
        if found and moves:
            break
        is_decided = root.dtype == ir.DataType.BOOL  # such as by a threshold for each channel
        has_steps = any(is_op(node, *STEPPING) for node in nodes)
        if is_decided or (root.dtype == ir.DataType.FLOAT and has_steps):
            with np.errstate(all="ignore"):
                found = _staircase(root, value, nodes, stays=moves or is_decided) or found
    return found


def past_clips(value: ir.Value, thresholds: tuple[float, ...]) -> ir.Value:
    """The tensor that comes before any Relu or Clip that changes no value's level."""
    while (node := value.producer()) and is_op(node, "Relu", "Clip"):
        low = 0.0 if is_op(node, "Relu") else scalar(operand(node, 1))
        high = scalar(operand(node, 2)) if operand(node, 2) else np.inf
        if low is None or high is None or not low <= thresholds[0] <= thresholds[-1] < high:
            break
        value = source(node)
    return value


def _paths_to(
    end: ir.Value, order: Mapping[ir.Node, int]
) -> Iterator[tuple[ir.Value, list[ir.Node]]]:
    """Ever earlier tensors on which alone `end` depends, each with the nodes in between."""
    frontier: set[ir.Value] = {end}
    nodes: list[ir.Node] = []
    while frontier and len(nodes) < _MOST_NODES:
        latest = max(frontier, key=lambda value: _place(value, order))
        node = latest.producer()
        if node is None or node not in order:
            return
        if is_op(node, *_MOVERS) and len(frontier) == 1 and latest.dtype == source(node).dtype:
            read = {source(node)}
        elif is_evaluable(node):
            read = {value for value in node.inputs if value and value.const_value is None}
            numbers = [value for value in node.inputs if value and value not in read]
            if any(scalar(v) is None or (rank(v) or 0) > (rank(end) or 1) for v in numbers):
                return
        else:
            return
        nodes = [node, *nodes]
        frontier = frontier - {latest} | read
        if len(frontier) == 1:
            yield next(iter(frontier)), nodes


def _place(value: ir.Value, order: Mapping[ir.Node, int]) -> int:
    node = value.producer()
    return order.get(node, -1) if node else -1


def _function(root: ir.Value, nodes: list[ir.Node]) -> _Function:
    def run(numbers: Array) -> Array:
        values = {root: numbers > 0 if root.dtype == ir.DataType.BOOL else numbers}

        def known(value: ir.Value) -> Array:
            return values[value] if value in values else np.asarray(constant(value)).reshape(())

        for node in nodes:
            result = known(source(node)) if is_op(node, *_MOVERS) else evaluate(node, known)
            values.update(dict.fromkeys(node.outputs, result))
        return result.astype(np.float64)

    return run


def _staircase(
    root: ir.Value, end: ir.Value, nodes: list[ir.Node], stays: bool
) -> Quantizer | None:
    """A quantizer that `stays` is left in the graph, and the layer reads levels off its output."""
    function = _function(root, nodes)
    swept = function(_SWEEP)
    height = np.ptp(swept)
    jumps = np.flatnonzero(np.abs(np.diff(swept)) > _NOISE * height)
    if not 0 < height < np.inf or not 1 <= len(jumps) <= 3:
        return None
    treads = np.split(swept, jumps + 1)
    values = np.sort([np.median(tread) for tread in treads])
    gap = float(values[-1] - values[0]) / len(jumps)
    if (
        max(map(np.ptp, treads)) > _NOISE * height
        or np.abs(np.diff(values) - gap).max() > 1e-5 * gap
    ):
        return None
    early, late = values[:-1] + gap / 4, values[1:] - gap / 4
    if stays:
        root = end
        if not _pads_on(values, nodes):
            return None
        has_ties = any(is_op(node, "Sign") for node in nodes)
    elif (np.diff(swept)[jumps] > 0).all():
        early, late = (_crossings(function, jumps, heights) for heights in (early, late))
        has_ties = bool((early != late).any())
    else:
        return None
    quantizer = evenly_spaced(root, late, values[0], gap)
    if abs(quantizer.levels.low * quantizer.unit - values[0]) > 1e-5 * gap:
        return None
    if not has_ties:
        return quantizer
    if len(jumps) > 1:
        return None
    with_ties = evenly_spaced(root, np.concatenate([early, late]), values[0], gap / 2)
    return Quantizer(root, quantizer.levels, quantizer.unit, with_ties)


def _pads_on(values: Array, nodes: list[ir.Node]) -> bool:
    """Whether every Pad brings in one of the values. Those of a later Pad pass no arithmetic."""
    for place, node in enumerate(nodes):
        if is_op(node, "Pad") and attribute(node, "mode", "constant") == "constant":
            fill = scalar(operand(node, 2)) if operand(node, 2) else 0.0
            if fill is None or not all(is_op(later, *_MOVERS) for later in nodes[place:]):
                return False
            if not np.isclose(values, fill).any():
                return False
    return True


def _crossings(function: _Function, jumps: Array, heights: Array) -> Array:
    """For each height, the largest float32 at which the function has not passed it."""
    below, above = _SWEEP[jumps], _SWEEP[jumps + 1]
    tiny = np.finfo(np.float32).smallest_normal
    while True:
        middle = ((below.astype(np.float64) + above) / 2).astype(np.float32)
        # Some runtimes read a subnormal number as 0, so none may be a threshold.
        middle[np.abs(middle) < tiny] = 0
        middle = np.where((middle == 0) & (above == 0), -tiny, middle)
        if not ((below < middle) & (middle < above)).any():
            return below
        passed = function(middle) > heights
        below, above = np.where(passed, below, middle), np.where(passed, middle, above)
