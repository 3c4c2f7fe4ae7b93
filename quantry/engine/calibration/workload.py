"""How much each layer computes in one run of the model."""

from collections.abc import Sequence
from dataclasses import dataclass

import onnx_ir as ir

from quantry.engine.calibration.taps import Taps
from quantry.engine.context import Context
from quantry.engine.graph.layers import Layer
from quantry.engine.tensors.arrays import Feed


@dataclass(frozen=True)
class Workload:
    """What one layer reads, writes and computes in one run of the model."""

    shape: tuple[int, ...] | None
    """The shape of the layer's input, where it has a plain one that was seen."""
    runs: int
    inputs: int
    outputs: int
    multiply_adds: int


def workloads(
    model: ir.Model, layers: Sequence[Layer], feed: Feed | None, context: Context
) -> dict[Layer, Workload]:
    """Count each layer's work on this feed. With no feed, each works on one position."""
    names = {name for one in layers for name in (one.input, one.weights[0].output) if name}
    seen = Taps(model, names, context).run(feed) if feed is not None else {}
    found = {}
    for layer in layers:
        rows, columns = layer.weights[0].shape
        inputs, results = seen.get(str(layer.input), []), seen.get(layer.weights[0].output, [])
        is_table = layer.op == "Gather"
        # A layer that did not run may for another sample, so it still counts for a little.
        positions = max(1, sum(array.size for array in results) // (rows if is_table else columns))
        found[layer] = Workload(
            shape=inputs[0].shape if inputs else None,
            runs=max(1, len(results)),
            inputs=sum(array.size for array in inputs) or positions * rows,
            outputs=positions * (rows if is_table else sum(w.shape[1] for w in layer.weights)),
            multiply_adds=0 if is_table else positions * layer.size,
        )
    return found
