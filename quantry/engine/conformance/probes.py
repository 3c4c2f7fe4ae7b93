"""Lone conversions, which must be exact: the accuracy criteria let an error of one step through."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir
from onnx import helper

from quantry.engine.arrays import Array, Feed
from quantry.engine.conformance.cases import Case, on_reference
from quantry.engine.conformance.draft import as_model

_CODE_TYPES = ("uint8", "int8", "uint16", "int16")
_SCALE = np.array(0.25, np.float32)
"""A power of two, so that dividing by it and multiplying by its inverse agree."""


def probes(scratch: Path) -> Iterator[Case]:
    """With no float twin, the golden result is the reference's own."""
    for code_type in _CODE_TYPES:
        limits = np.iinfo(code_type)
        low, high = int(limits.min), int(limits.max)
        middle = (low + high + 1) // 2
        # An odd zero point shows whether it is added before the rounding or after.
        for zero in (low, middle, middle + 3, high):
            parameters = {"scale": _SCALE, "zero": np.array(zero, code_type)}
            near = np.concatenate([np.arange(-3, 4) + code for code in (low, zero, high)])
            codes = np.unique(near.clip(low, high)).astype(code_type)
            steps = np.add.outer(near - zero, [0, 0.25, 0.5, 0.75]).ravel()
            floats = (np.append(steps, [-1e6, 1e6]) * _SCALE).astype(np.float32)
            label = f"{code_type}-zero{zero}"
            yield _probe("QuantizeLinear", label, floats, parameters, code_type, scratch)
            yield _probe("DequantizeLinear", label, codes, parameters, "float32", scratch)
    ties = (1 + np.arange(16) * 2.0**-12).astype(np.float32)
    yield _probe("Cast", "float16", np.append(ties, -ties), {}, "float16", scratch, to=10)


def _probe(
    op: str, label: str, x: Array, constants: Feed, result: str, scratch: Path, **attributes: Any
) -> Case:
    node = helper.make_node(op, ["x", *constants], ["y"], "y", **attributes)
    feed = {"x": x}
    model = ir.from_proto(as_model([node], feed, {"y": np.empty_like(x, result)}, constants))
    golden = on_reference(model, feed, scratch)
    return Case(f"{op}-{label}", None, [op], label.partition("-")[0], None, model, feed, golden)
