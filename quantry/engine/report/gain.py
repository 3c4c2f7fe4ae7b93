"""Whether quantizing gained anything. An accurate model that gained nothing does not pass."""

import math
from collections import Counter
from dataclasses import dataclass

import onnx_ir as ir

from quantry.engine.evaluation.application import Application
from quantry.engine.evaluation.verify import Verified
from quantry.engine.graph.inspect import all_nodes
from quantry.engine.graph.storage import stored_tensors
from quantry.engine.report.summary import NOTICEABLE

# Smaller constants are biases, gains and scales, which no form makes smaller. A judgement.
_FEWEST_VALUES = 256


@dataclass(frozen=True)
class Shortfall:
    """What a summary has to lead with, because the user got less than quantizing promises."""

    code: str
    sentence: str
    fails: bool


def shortfall(
    application: Application, verified: Verified, quantized: bool, rejected_bytes: int | None
) -> Shortfall | None:
    """Find the worst way in which the result falls short, if there is one.

    `quantized` says whether any layer was. `rejected_bytes` is the size of a quantized model that
    was not handed out, because it was no smaller than the upload.
    """
    before = sum((_float_weights(part.upload.model) for part in application.parts), Counter[int]())
    after = sum((_float_weights(part.model) for part in verified.saved), Counter[int]())
    kept, latency = _float_share(before, after), verified.first.latency
    ratio = application.float_bytes / verified.bytes
    # Fake-quantized weights become integers with no layer's help.
    if not quantized and (kept * NOTICEABLE > 1 or ratio < NOTICEABLE):
        why = "" if before else ": it has no weights worth quantizing"
        return Shortfall("nothing_quantized", f"Nothing was quantized{why}.", fails=True)
    if rejected_bytes is not None:
        return Shortfall(
            "no_gain",
            f"Quantizing gained nothing: the file would go from {application.float_bytes:,} to "
            f"{rejected_bytes:,} bytes, so the result is the float model.",
            fails=True,
        )
    is_faster = bool(latency and (latency.interval or (latency.speedup,))[0] >= NOTICEABLE)
    # An accelerator that is not timed needs its integers, and shows no speed.
    untimed = verified.simulated or application.target.needs_its_forms
    if ratio < NOTICEABLE and not is_faster and not untimed:
        change = "grew" if ratio < 1 else "is hardly smaller"
        sentence = f"Quantizing gained nothing: the file {change}, and no speed-up was measured."
        return Shortfall("no_gain", sentence, fails=True)
    if ratio < 1:
        return Shortfall("file_grew", "The file grew.", fails=False)
    if kept > 0.5:
        return Shortfall("mostly_float", f"{kept:.0%} of the weights stayed in float.", fails=False)
    return None


def _float_share(before: Counter[int], after: Counter[int]) -> float:
    """The share of the upload's float weights that are still floats of as many bits."""
    if not before:
        return 1.0
    usual = min(before.most_common(1)[0][0], ir.DataType.FLOAT.bitwidth)
    return min(sum(count for bits, count in after.items() if bits >= usual) / before.total(), 1.0)


def _float_weights(model: ir.Model) -> Counter[int]:
    """The number of values in the model's large float constants, by their bits."""
    attributes = [attr for node in all_nodes(model) for attr in node.attributes.values()]
    given = [attr for attr in attributes if not attr.is_ref()]
    tensors = [attr.as_tensor() for attr in given if attr.type == ir.AttributeType.TENSOR]
    sizes = [
        (tensor.dtype.bitwidth, math.prod(tensor.shape.numpy()))
        for tensor in (*stored_tensors(model), *tensors)
        if tensor.dtype.is_floating_point()
    ]
    sizes += [(32, len(attr.value)) for attr in given if attr.type == ir.AttributeType.FLOATS]
    counts = Counter[int]()
    for bits, size in sizes:
        counts[bits] += size * (size >= _FEWEST_VALUES)
    return +counts
