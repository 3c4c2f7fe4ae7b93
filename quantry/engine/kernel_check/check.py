"""Whether a device computes what a quantized graph says, judged a layer at a time.

It takes two sessions. The float twin runs whole, and gives every layer's inputs and golden result.
The device then runs all the layers on those inputs, so that no rounding tie reaches the next.
"""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import onnx_ir as ir
from onnx_ir.passes.common import InlinePass

from quantry.engine.devices.interface import DeviceSession, on_disk
from quantry.engine.graph.inspect import operand
from quantry.engine.graph.quantized import constant, dequantized_by, label
from quantry.engine.kernel_check.branches import follow_branches
from quantry.engine.kernel_check.goldens import Goldens
from quantry.engine.kernel_check.isolated_layers import Islands
from quantry.engine.kernel_check.layers import LayerFinder
from quantry.engine.target_checks.saturation import saturating_layers
from quantry.engine.tensors.arrays import Array, Feed
from quantry.errors import RuntimeRefusal
from quantry.schemas.kernels import Kernels

_HALF_OF_INT32 = 2**30
_BIAS = {"Conv": 2, "Gemm": 2, "QLinearConv": 8, "QGemm": 6}
_LEFT_OUT = "Layers in a loop, or in a branch that was not taken, are not judged. It has {}."
_SATURATION = (
    " The cause is saturation: this CPU, which lacks VNNI, adds pairs of 8-bit products in 16 "
    "bits. Quantize for target `cpu`, or with 7-bit weights."
)
_OVERFLOW = (
    "Some channels of {!r} are wrong through no fault of the device: their bias all but fills "
    "int32, so their sums overflow. They need a larger weight scale."
)
_LARGEST_PRODUCTS = """
<ir_version: 8, opset_import: ["" : 17]>
probe (float[1, 64, 2, 2] x) => (float[1, 16, 2, 2] y)
<float one = {1}, float step = {16384}, uint8 zero = {0}, int8 centre = {0},
 int8[16, 64, 1, 1] w = {WEIGHTS}> {
    codes = QuantizeLinear(x, one, zero)
    floats = DequantizeLinear(codes, one, zero)
    weights = DequantizeLinear(w, one, centre)
    sums = Conv(floats, weights)
    rounded = QuantizeLinear(sums, step, zero)
    y = DequantizeLinear(rounded, step, zero)
}
"""

Open = Callable[[Path], DeviceSession]


def check_kernels(model: ir.Model, open: Open, samples: Sequence[Feed], scratch: Path) -> Kernels:
    model = model.clone()
    InlinePass()(model)
    finder = LayerFinder(model)
    total = finder.count()
    if not total:
        return Kernels(reason="The model has no quantized layer.")
    if not samples:
        return Kernels(reason="There is no sample to run the layers on.")
    try:
        if len(finder.layers()) < total:
            samples = follow_branches(model, samples, scratch)
            finder = LayerFinder(model)
        layers = finder.layers()
        remarks = [_LEFT_OUT.format(total - len(layers))] if len(layers) < total else []
        if not layers:
            return Kernels(reason=remarks[0])
        islands = Islands(model, layers, finder.constants)
        twin = Goldens(model, layers, islands, samples, scratch)
    except RuntimeRefusal as refusal:
        return Kernels(reason=f"The model's float twin cannot be run. {refusal.message}")
    goldens = twin.tensors
    feeds = [islands.feed(tensors) for tensors in goldens]
    try:
        with on_disk(islands.model(feeds), scratch) as path:
            runner = open(path)
        actuals = [runner.run(feed, islands.outputs) for feed in feeds]
    except RuntimeRefusal as refusal:
        return Kernels(reason=f"The device does not run the layers apart. {refusal.message}")

    judged = sum(any(np.isfinite(one[name]).any() for one in goldens) for name in islands.results)
    for index, layer in enumerate(layers):
        results = [(one, outputs[index]) for one, outputs in zip(goldens, actuals, strict=True)]
        if not any(twin.departure(index, *result) for result in results):
            continue
        name, excused = label(layer.node), _overflowing_channels(layer.node)
        departures = (twin.departure(index, *result, excused) for result in results)
        if (how := next(filter(None, departures), None)) is None:
            remarks.append(_OVERFLOW.format(name))
            continue
        reason = f"{layer.node.op_type} {name!r} departs from its float twin: {how}."
        if name in saturating_layers(model) and _saturates(open, scratch):
            reason += _SATURATION
        return Kernels(verdict="failed", layer=name, reason=reason, judged=judged)
    if not judged:
        return Kernels(reason="No layer has a finite result on these samples.")
    return Kernels(verdict="passed", reason=" ".join(remarks) or None, judged=judged)


def _overflowing_channels(node: ir.Node) -> Array | None:
    """ONNX lets an integer kernel's sum wrap at 32 bits, so there the model is at fault."""
    value = operand(node, _BIAS[node.op_type]) if node.op_type in _BIAS else None
    bias = found.stored if (found := dequantized_by(value)) else constant(value)
    if bias is None or bias.dtype != np.int32:
        return None
    return np.asarray(np.abs(bias.ravel().astype(np.int64)) > _HALF_OF_INT32)


def _saturates(open: Open, scratch: Path) -> bool:
    """Whether the device loses part of a sum of the largest 8-bit products."""
    probe = ir.from_onnx_text(_LARGEST_PRODUCTS.replace("WEIGHTS", ",".join(["127"] * 16 * 64)))
    try:
        with on_disk(probe, scratch) as path:
            (sums,) = open(path).run({"x": np.full((1, 64, 2, 2), 255, np.float32)})
    except RuntimeRefusal:
        return False
    return bool(np.allclose(sums, 32 * np.iinfo(np.int16).max, rtol=0.02))
