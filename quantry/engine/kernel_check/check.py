"""Whether a device computes what a quantized graph says, judged a layer at a time.

It takes two sessions. The model's float equivalent runs whole, and gives every layer's inputs and
expected result. The device then runs all the layers on those inputs, so that a rounding tie in one
layer never reaches the next.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import compress
from pathlib import Path

import numpy as np
import onnx_ir as ir
from onnx_ir.passes.common import InlinePass

from quantry.engine.compute.spill import spilled
from quantry.engine.devices.interface import DeviceSession, on_disk
from quantry.engine.devices.saturation_probe import loses_large_products
from quantry.engine.graph.inspect import operand
from quantry.engine.graph.quantized import constant, dequantized_by, label
from quantry.engine.kernel_check.branches import follow_branches
from quantry.engine.kernel_check.goldens import ExpectedResults
from quantry.engine.kernel_check.isolated_layers import IsolatedLayers
from quantry.engine.kernel_check.layers import LayerFinder
from quantry.engine.kernel_check.undefined_values import is_defined
from quantry.engine.partitions.block_session import Block, describe_inputs
from quantry.engine.partitions.blocks import blocks_of, is_large
from quantry.engine.partitions.parts import standalone
from quantry.engine.target_checks.saturation import saturating_layers
from quantry.engine.tensors.arrays import Array, Feed
from quantry.errors import RuntimeRefusal
from quantry.schemas.kernels import Kernels

# A bias beyond this leaves the sum of the products less than half of its room.
_HALF_OF_INT32 = 2**30
_BIAS = {"Conv": 2, "Gemm": 2, "QLinearConv": 8, "QGemm": 6}
_NO_LAYER = "The model has no quantized layer."
_SATURATION = (
    " The cause is saturation: this CPU, which lacks VNNI, adds pairs of 8-bit products in 16 "
    "bits. Quantize for target `cpu`, or with 7-bit weights."
)
_OVERFLOW = (
    "Some channels of {!r} are wrong through no fault of the device: their bias all but fills "
    "int32, so their sums overflow. They need a larger weight scale."
)

Open = Callable[[Path], DeviceSession]


def check_kernels(model: ir.Model, open: Open, samples: Sequence[Feed], scratch: Path) -> Kernels:
    """Compare each quantized layer on a device with its float equivalent.

    `open` opens a model's file on the device. The model itself is not changed.
    """
    model = model.clone()
    InlinePass()(model)
    if not (is_large(model) and samples):
        return _check_whole(model, open, samples, scratch)
    try:
        found = [
            _check_whole(part, open, feeds, scratch)
            for part, feeds in _blocks(model, samples, scratch)
        ]
    except RuntimeRefusal as refusal:
        return Kernels(reason=f"The model cannot be run block by block. {refusal.message}")
    return worst_of([one for one in found if one.reason != _NO_LAYER] or found)


def worst_of(found: Sequence[Kernels]) -> Kernels:
    """The worst of the checks of several parts, with the layers of all."""
    order = ("failed", "unverified", "passed")
    worst = min(found, key=lambda one: (order.index(one.verdict), one.reason is None))
    return worst.model_copy(update={"judged": sum(one.judged for one in found)})


def _blocks(
    model: ir.Model, samples: Sequence[Feed], scratch: Path
) -> Iterator[tuple[ir.Model, list[Feed]]]:
    """Each block as a model, with what the blocks before it make of the samples."""
    model.graph.sort()
    fused = (layer.nodes.difference(layer.entries) for layer in LayerFinder(model).layers())
    values = [dict(sample) for sample in samples]
    for group in blocks_of(model.graph, fused):
        part, block = standalone(model, group), Block(model, group, scratch)
        feeds = [{name: own[name] for name in block.inputs if name in own} for own in values]
        describe_inputs(part, feeds[0])
        for value in part.graph.inputs:  # some lowerings need the number of axes
            if isinstance(given := feeds[0].get(str(value.name)), np.ndarray):
                value.shape = ir.Shape([None] * given.ndim)
        for own in values:
            own |= {name: spilled(one) for name, one in block.run(own, block.weights()).items()}
        del block
        yield part, feeds


def _check_whole(model: ir.Model, open: Open, samples: Sequence[Feed], scratch: Path) -> Kernels:
    finder = LayerFinder(model)
    total = finder.count()
    if not total:
        return Kernels(reason=_NO_LAYER)
    if not samples:
        return Kernels(reason="There is no sample to run the layers on.")
    try:
        if len(finder.layers()) < total:
            samples = follow_branches(model, samples, scratch)
            finder = LayerFinder(model)
        layers = finder.layers()
        remarks = [_skipped(total - len(layers))] if len(layers) < total else []
        if not layers:
            return Kernels(reason=remarks[0])
        isolated = IsolatedLayers(model, layers, finder.constants)
        expected = ExpectedResults(model, layers, isolated, samples, scratch)
    except RuntimeRefusal as refusal:
        return Kernels(reason=f"The model's float equivalent cannot be run. {refusal.message}")
    goldens = expected.tensors
    feeds = [isolated.feed(tensors) for tensors in goldens]
    try:
        with on_disk(isolated.model(feeds), scratch) as path:
            runner = open(path)
        actuals = [runner.run(feed, isolated.outputs) for feed in feeds]
    except RuntimeRefusal as refusal:
        return Kernels(reason=f"The device does not run the isolated layers. {refusal.message}")

    defined = [[is_defined(layer, one) for one in goldens] for layer in layers]
    judged = sum(
        any(np.isfinite(one[name]).any() for one in compress(goldens, usable))
        for name, usable in zip(isolated.results, defined, strict=True)
    )
    finite = (np.isfinite(one[name]).all() for one in goldens for name in isolated.results)
    unharmed = all(map(all, defined)) and all(finite)
    if blame := expected.domains.blame(layers, goldens, infinity=not unharmed):
        remarks.append(blame)
    for index, layer in enumerate(layers):
        pairs = compress(zip(goldens, actuals, strict=True), defined[index])
        results = [(one, outputs[index]) for one, outputs in pairs]
        if not any(expected.departure(index, *result) for result in results):
            continue
        name, excused = label(layer.node), _overflowing_channels(layer.node)
        departures = (expected.departure(index, *result, excused) for result in results)
        if (how := next(filter(None, departures), None)) is None:
            remarks.append(_OVERFLOW.format(name))
            continue
        reason = f"{layer.node.op_type} {name!r} departs from its float equivalent: {how}."
        if name in saturating_layers(model) and loses_large_products(open, scratch):
            reason += _SATURATION
        return Kernels(verdict="failed", layer=name, reason=reason, judged=judged)
    if not judged:
        return Kernels(
            reason=" ".join(["No layer has a finite result on these samples.", *remarks])
        )
    return Kernels(verdict="passed", reason=" ".join(remarks) or None, judged=judged)


def _skipped(count: int) -> str:
    return (
        f"The kernel check skipped {count} layer{'s' * (count != 1)} inside Loop or Scan nodes or "
        "untaken If branches."
    )


def _overflowing_channels(node: ir.Node) -> Array | None:
    """The channels whose bias all but fills int32.

    ONNX lets an integer kernel's sum wrap at 32 bits, so there the model is at fault.
    """
    value = operand(node, _BIAS[node.op_type]) if node.op_type in _BIAS else None
    bias = found.stored if (found := dequantized_by(value)) else constant(value)
    if bias is None or bias.dtype != np.int32:
        return None
    return np.asarray(np.abs(bias.ravel().astype(np.int64)) > _HALF_OF_INT32)
