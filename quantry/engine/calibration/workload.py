"""How much each layer computes in one run of the model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import onnx_ir as ir

from quantry.engine.calibration.taps import Taps
from quantry.engine.context import Context
from quantry.engine.graph.layers import Layer
from quantry.engine.tensors.arrays import Array, Feed


@dataclass(frozen=True)
class Workload:
    """What one layer reads, writes and computes in one run of the model."""

    shape: tuple[int, ...] | None
    """The shape of the layer's input, where it has a plain one that was seen."""
    runs: int
    inputs: int
    outputs: int
    multiply_adds: int
    rarer: tuple["Workload", ...] = ()
    """Its work in the runs that a task repeats less often, such as a decoder's first step."""


@dataclass(frozen=True)
class TimedRun:
    """A run that a model should be fast on, and how often a task makes one like it."""

    feed: Feed
    repeats: int = 1


def workloads(
    model: ir.Model, layers: Sequence[Layer], runs: Sequence[TimedRun], context: Context
) -> dict[Layer, Workload]:
    """Count each layer's work in the most repeated run that reaches it.

    A layer that none reaches may run for another sample, so it works on one position.
    """
    found = {layer: _workload(layer, {}, 1) for layer in layers}
    reached: dict[Layer, list[Workload]] = {}
    names = {name for one in layers for name in (one.input, one.weights[0].output) if name}
    taps = Taps(model, names, context) if runs else None
    for run in sorted(runs, key=lambda run: run.repeats):
        seen = taps.run(run.feed) if taps else {}
        for layer in layers:
            if seen.get(layer.weights[0].output) or seen.get(str(layer.input)):
                reached.setdefault(layer, []).append(_workload(layer, seen, run.repeats))
    return found | {one: replace(own[-1], rarer=tuple(own[:-1])) for one, own in reached.items()}


def _workload(layer: Layer, seen: Mapping[str, Sequence[Array]], repeats: int) -> Workload:
    rows, columns = layer.weights[0].shape
    inputs, results = seen.get(str(layer.input), []), seen.get(layer.weights[0].output, [])
    is_table = layer.op == "Gather"
    positions = max(1, sum(array.size for array in results) // (rows if is_table else columns))
    width = rows if is_table else sum(weight.shape[1] for weight in layer.weights)
    return Workload(
        shape=inputs[0].shape if inputs else None,
        runs=repeats * max(1, len(results)),
        inputs=repeats * (sum(array.size for array in inputs) or positions * rows),
        outputs=repeats * positions * width,
        multiply_adds=0 if is_table else repeats * positions * layer.size,
    )
