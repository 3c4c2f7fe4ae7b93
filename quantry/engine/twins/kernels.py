"""Whether a device computes what a quantized graph says, judged a layer at a time.

It takes two sessions. The float twin runs whole, and gives every layer's inputs and golden result.
The device then runs all the layers on those inputs, so that no rounding tie reaches the next.
"""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import onnx_ir as ir
import onnxruntime as ort
from onnx_ir.passes.common import InlinePass

from quantry.engine.arrays import Array, Feed
from quantry.engine.devices.cpu import CpuSession
from quantry.engine.devices.interface import Runner, RuntimeRefusal, on_disk
from quantry.engine.graph.editor import Editor
from quantry.engine.graph.inspect import attribute, scalar, values
from quantry.engine.twins.allowance import Allowance
from quantry.engine.twins.criteria import departure_in_steps, group_of
from quantry.engine.twins.islands import Islands, Tensors
from quantry.engine.twins.layers import RECURRENT, Layer, LayerFinder
from quantry.engine.twins.twin import float_twin
from quantry.engine.verify.quantized import label
from quantry.engine.verify.saturation import saturating_layers
from quantry.schemas.kernels import Kernels

# Of the size of a result's terms. The first leaves room for a GPU's TF32.
_SHARE, _HALF_SHARE = 2e-3, 2e-2
_OF_THE_PEAK = 0.05  # the least size that any element of a tensor is taken to have
_ROUNDED_STATE = 0.05  # a recurrent kernel may round its initial state to 8 bits
_LARGEST_PRODUCTS = """
<ir_version: 8, opset_import: ["" : 17]>
probe (float[1, 64, 2, 2] x) => (float[1, 16, 2, 2] y)
<float one = {1}, float step = {16384}, uint8 zero = {0}, int8 centre = {0}> {
    codes = QuantizeLinear(x, one, zero)
    floats = DequantizeLinear(codes, one, zero)
    weights = DequantizeLinear(w, one, centre)
    sums = Conv(floats, weights)
    rounded = QuantizeLinear(sums, step, zero)
    y = DequantizeLinear(rounded, step, zero)
}
"""

Open = Callable[[Path], Runner]


def check_kernels(model: ir.Model, open: Open, samples: Sequence[Feed], scratch: Path) -> Kernels:
    model = model.clone()
    InlinePass()(model)
    finder = LayerFinder(model)
    layers, nested = finder.layers(), finder.count_nested()
    left_out = f"Layers inside If, Loop or Scan are not judged, and it has {nested}."
    if not layers:
        return Kernels(reason=left_out if nested else "The model has no quantized layer.")
    if not samples:
        return Kernels(reason="There is no sample to run the layers on.")

    islands = Islands(model, layers, finder.constants)
    try:
        twin = _Twin(model, layers, islands, scratch)
        goldens = [twin.run(sample) for sample in samples]
        twin.close()
    except RuntimeRefusal as refusal:
        return Kernels(reason=f"The model's float twin cannot be run. {refusal.message}")
    feeds = [islands.feed(tensors) for tensors in goldens]
    try:
        with on_disk(islands.model(feeds), scratch) as path:
            runner = open(path)
        actuals = [runner.run(feed, islands.outputs) for feed in feeds]
    except RuntimeRefusal as refusal:
        return Kernels(reason=f"The device does not run the layers apart. {refusal.message}")

    judged = sum(any(np.isfinite(one[name]).any() for one in goldens) for name in islands.results)
    for index, layer in enumerate(layers):
        for tensors, outputs in zip(goldens, actuals, strict=True):
            if how := twin.departure(index, tensors, outputs[index]):
                name = label(layer.node)
                reason = f"{layer.node.op_type} {name!r} departs from its float twin: {how}."
                if name in saturating_layers(model) and _saturates(open, scratch):
                    reason += (
                        " The cause is saturation: this CPU, which lacks VNNI, adds pairs of 8-bit "
                        "products in 16 bits. Quantize for target `cpu`, or with 7-bit weights."
                    )
                return Kernels(verdict="failed", layer=name, reason=reason, judged=judged)
    if not judged:
        return Kernels(reason="No layer has a finite result on these samples.")
    return Kernels(verdict="passed", reason=left_out if nested else None, judged=judged)


class _Twin:
    """On ONNX Runtime's float kernels with every fusion off, as the reference is too slow."""

    def __init__(
        self, model: ir.Model, layers: Sequence[Layer], islands: Islands, scratch: Path
    ) -> None:
        twin = float_twin(model)
        editor, named = Editor(twin), {str(value.name): value for value in values(twin.graph)}
        self._layers, self._results = layers, islands.results
        self._shares: list[float] = []
        self._allowances: list[ir.Value | None] = []
        for layer, result in zip(layers, islands.results, strict=True):
            made = named.get(str(layer.node.outputs[0].name))
            share = _HALF_SHARE if made and made.dtype == ir.DataType.FLOAT16 else _SHARE
            before = {str(value.name) for value in layer.node.inputs if value}
            self._shares.append(share)
            self._allowances.append(
                Allowance(editor, share, layer.rounds_input).of(named[result], before)
            )
        taps = [named[name] for name in (*islands.needed, *islands.results)]
        taps += filter(None, self._allowances)
        twin.graph.outputs.clear()
        twin.graph.outputs.extend(one for one in dict.fromkeys(taps) if not one.is_graph_input())

        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        self._session = CpuSession.of(twin, scratch, options)

    def run(self, sample: Feed) -> Tensors:
        outputs = self._session.run(sample)
        return sample | dict(zip(self._session.output_names, outputs, strict=True))

    def close(self) -> None:
        del self._session

    def departure(self, index: int, tensors: Tensors, actual: Array) -> str | None:
        layer, golden = self._layers[index], tensors[self._results[index]]
        if actual.shape != golden.shape:
            return f"its shape is {list(actual.shape)}, not {list(golden.shape)}"
        allowance = self._allowances[index]
        allowed = np.nan_to_num(tensors[str(allowance.name)], nan=np.inf) if allowance else 0
        if layer.node.op_type in RECURRENT and golden.size:
            actual, golden = (_first_step(layer.node, one) for one in (actual, golden))
            allowed = _ROUNDED_STATE * max(1, np.abs(golden).max())
        is_codes = golden.dtype.kind in "iu" and golden.itemsize <= 2
        step = scalar(layer.last.inputs[1]) if layer.last.op_type == "QuantizeLinear" else None
        excess = _excess(actual, golden, allowed, 0 if is_codes else self._shares[index])
        if not excess.any():
            return None
        if is_codes or step:
            # What a product's sum may lose is allowed for already, so one simple step remains.
            group = "simple" if allowance else group_of([layer.node.op_type])
            return departure_in_steps(excess / (step or 1), group)
        return (
            f"{np.count_nonzero(excess)} of {excess.size} values are off by more than rounding "
            f"explains, by up to {np.abs(excess).max():.3g} in values that reach "
            f"{np.nanmax(np.abs(golden)):.3g}"
        )


def _excess(actual: Array, golden: Array, allowed: Array | float, share: float) -> Array:
    """Each difference, less what is allowed. Where the twin is not finite, anything is."""
    with np.errstate(all="ignore"):
        finite = np.isfinite(golden)
        sizes = np.abs(golden, dtype=np.float32)
        least = _OF_THE_PEAK * sizes.max(initial=0, where=finite)
        errors = np.subtract(actual, golden, dtype=np.float32)
        beyond = np.abs(errors) - (allowed + share * np.maximum(sizes, least))
        excess = np.copysign(np.maximum(beyond, 0), errors)
    return np.where(finite, np.where(np.isnan(excess), np.inf, excess), 0)


def _first_step(node: ir.Node, sequence: Array) -> Array:
    """Later steps start from a state that has drifted, so they have other inputs."""
    steps = sequence.transpose(1, 2, 0, 3) if attribute(node, "layout") else sequence
    return np.asarray(steps[-1 if attribute(node, "direction") == "reverse" else 0, 0])


def _saturates(open: Open, scratch: Path) -> bool:
    """Whether the device loses part of a sum of the largest 8-bit products."""
    probe = ir.from_onnx_text(
        _LARGEST_PRODUCTS, [ir.tensor(np.full((16, 64, 1, 1), 127, np.int8), name="w")]
    )
    try:
        with on_disk(probe, scratch) as path:
            (sums,) = open(path).run({"x": np.full((1, 64, 2, 2), 255, np.float32)})
    except RuntimeRefusal:
        return False
    return bool(np.allclose(sums, 32 * np.iinfo(np.int16).max, rtol=0.02))
