"""How much each layer computes and stores."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import onnx_ir as ir

from quantry.catalog.schemes import BLOCK_BITS
from quantry.engine.arrays import Feed
from quantry.engine.graph.layers import Layer
from quantry.engine.profile.taps import Taps
from quantry.schemas.recipe import Form

# Nodes, names and small constants that a form adds to the file.
_WRAPPING_BYTES = 400


@dataclass(frozen=True)
class Workload:
    """Of one run of the model."""

    shape: tuple[int, ...] | None
    """Of the layer's input, where it has a plain one that was seen."""
    runs: int
    inputs: int
    outputs: int
    products: int


def workloads(
    model: ir.Model, layers: Sequence[Layer], feed: Feed | None, scratch: Path
) -> dict[Layer, Workload]:
    names = {name for one in layers for name in (one.input, one.weights[0].output) if name}
    seen = Taps(model, names, scratch).run(feed) if feed is not None else {}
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
            products=0 if is_table else positions * layer.size,
        )
    return found


def stored_bytes(layer: Layer, form: Form, block: int) -> float:
    if form in ("float", "fp16", "fp16-folded"):
        copies = 2 if layer.table and form != "fp16-folded" else 1
        return layer.size * copies * (4 if form == "float" else 2)
    total = float(_WRAPPING_BYTES)
    for weight in layer.weights:
        rows, columns = weight.shape
        if form in BLOCK_BITS:
            total += columns * -(-rows // block) * ((block + 1) * BLOCK_BITS[form] / 8 + 2)
        else:
            total += columns * (rows + 4 + 32 * form.endswith("outliers"))
    return total
