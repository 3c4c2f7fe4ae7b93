"""Each layer's error on a few samples: its own, and all that has built up by then."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

import numpy as np
import onnx_ir as ir

from quantry.engine.calibration.patches import mask_of, without_padding
from quantry.engine.calibration.sweep import Sweep
from quantry.engine.calibration.taps import Seen, Taps
from quantry.engine.compute.parallel import ordered_map
from quantry.engine.context import Context
from quantry.engine.data.samples import Samples
from quantry.engine.emit.probe_models import side_by_side
from quantry.engine.graph.editor import Editor
from quantry.engine.graph.layers import Layer
from quantry.engine.partitions.blocks import is_large
from quantry.engine.plan.plan import Plan
from quantry.engine.tensors.arrays import Array, bounded
from quantry.engine.tensors.sqnr import sqnr_db

# Judgements: enough to rank the layers and to draw a histogram, at a small share of a job's time.
_SAMPLES = 4
_KEPT_VALUES = 4096


@dataclass
class Powers:
    """The sums of the squares of a tensor's float values, and of their errors."""

    signal: float = 0.0
    noise: float = 0.0

    @property
    def sqnr_db(self) -> float | None:
        """Their ratio in decibels, or None if there was no signal."""
        return round(sqnr_db(self.signal, self.noise), 2) if self.signal > 0 else None


@dataclass
class LayerErrors:
    """One weighted node's errors, and what its input was like."""

    own: Powers = field(default_factory=Powers)
    accumulated: Powers = field(default_factory=Powers)
    inputs: list[Array] = field(default_factory=list)
    """Some of the values that it read."""
    low: float = np.inf
    high: float = -np.inf
    clipped: int = 0
    count: int = 0

    def add(self, other: "LayerErrors") -> None:
        """Take in what another sample showed."""
        for ours, theirs in ((self.own, other.own), (self.accumulated, other.accumulated)):
            ours.signal += theirs.signal
            ours.noise += theirs.noise
        self.inputs += other.inputs
        self.low, self.high = min(self.low, other.low), max(self.high, other.high)
        self.clipped += other.clipped
        self.count += other.count


def measure_layer_errors(
    model: ir.Model, plan: Plan, quantized: ir.Model, samples: Samples, context: Context
) -> dict[str, LayerErrors]:
    """Compare each weighted node's result with the float one, alone and in the quantized model."""
    both_ways, pairs = side_by_side(model, plan)
    layers: dict[str, Layer] = {w.node: layer for layer in plan.layers for w in layer.weights}
    inputs = {layer.input for layer in plan.layers if layer.input}
    samples = samples.first(_SAMPLES)
    beside = _shown(
        both_ways, {name for pair in pairs.values() for name in pair} | inputs, samples, context
    )
    del both_ways
    through = _shown(quantized, {name for name, _ in pairs.values()}, samples, context)

    def examine(index: int) -> dict[str, LayerErrors]:
        seen, final, mask = beside(index), through(index), mask_of(samples[index].feed)
        found = {}
        for node, (name, alone) in pairs.items():
            golden = seen.get(name, [])
            found[node] = one = LayerErrors(
                _compare(golden, seen.get(alone, []), mask),
                _compare(golden, final.get(name, []), mask),
            )
            quantized = plan.quantized_nodes.get(node)
            ends = (
                quantized.inputs[0].range
                if quantized and 0 in quantized.inputs
                else (-np.inf, np.inf)
            )
            for array in seen.get(str(layers[node].input), []) if node in layers else []:
                real = array if layers[node].window else without_padding(array, mask)
                _note_input(one, real, ends, quantized.inputs[0].scale / 2 if quantized else 0)
        return found

    totals = {node: LayerErrors() for node in pairs}
    for found in ordered_map(examine, range(len(samples))):
        for node, one in found.items():
            totals[node].add(one)
    return totals


def _shown(
    model: ir.Model, names: Collection[str], samples: Samples, context: Context
) -> Callable[[int], Seen]:
    model = _with_float32_copies(model, names)
    if is_large(model):
        return Sweep(model, samples, context).tensors(names).__getitem__
    taps = Taps(model, names, context)
    return lambda index: taps.run(samples[index].feed)


def _with_float32_copies(model: ir.Model, names: Collection[str]) -> ir.Model:
    """Only float32 can be tapped, so each float16 tensor hands its name to a widened copy."""
    editor = Editor(model.clone())
    for node in list(editor.nodes()):
        for half in node.outputs:
            if half.name in names and half.dtype == ir.DataType.FLOAT16 and node.graph is not None:
                cast = editor.node("Cast", [half], "widened", {"to": int(ir.DataType.FLOAT)})
                node.graph.insert_after(node, cast)
                (copy,) = cast.outputs
                half.name, copy.name, copy.dtype = copy.name, half.name, ir.DataType.FLOAT
    return editor.model


def _compare(goldens: list[Array], others: list[Array], mask: Array | None) -> Powers:
    powers = Powers()
    for golden, other in zip(goldens, others, strict=False):
        if golden.shape != other.shape or not golden.size:
            continue
        golden, other = without_padding(golden, mask), without_padding(other, mask)
        with np.errstate(invalid="ignore", over="ignore"):
            signal, noise = (float(np.vdot(x, x)) for x in (golden, golden - other))
        if np.isfinite(signal + noise):
            powers.signal += signal
            powers.noise += noise
    return powers


def _note_input(errors: LayerErrors, array: Array, ends: tuple[float, float], slack: float) -> None:
    if not array.size:
        return
    if not np.isfinite(array.min() + array.max()):
        array = bounded(array)
    errors.low = min(errors.low, float(array.min()))
    errors.high = max(errors.high, float(array.max()))
    errors.clipped += int(np.count_nonzero((array < ends[0] - slack) | (array > ends[1] + slack)))
    errors.count += array.size
    picks = np.random.default_rng(0).integers(array.size, size=min(array.size, _KEPT_VALUES))
    errors.inputs.append(array.reshape(-1)[picks])
