"""Bare conversions, which must be exact: the accuracy criteria let an error of one step through."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx_ir as ir
from onnx import NodeProto, TensorProto, helper

from quantry.engine.conformance.cases import Case, on_reference
from quantry.engine.conformance.draft import as_model
from quantry.engine.tensors.arrays import Array, Feed

_INTEGER_TYPES = ("uint8", "int8", "uint16", "int16")
_SCALE = np.array(0.25, np.float32)
"""A power of two, so that dividing by it and multiplying by its inverse agree."""

_QUANTIZE = helper.make_node("QuantizeLinear", ["x", "scale", "zero"], ["y"])
_DEQUANTIZE = helper.make_node("DequantizeLinear", ["x", "scale", "zero"], ["y"])
_CAST = helper.make_node("Cast", ["x"], ["y"], to=TensorProto.FLOAT16)
_PAIR = (
    helper.make_node("QuantizeLinear", ["x", "scale", "zero"], ["quantized"]),
    helper.make_node("DequantizeLinear", ["quantized", "scale", "zero"], ["rounded"]),
    helper.make_node("Neg", ["rounded"], ["y"]),
)


def probes(scratch: Path) -> Iterator[Case]:
    """The cases of a single conversion, whose expected results are the reference device's own."""
    for integer_type in _INTEGER_TYPES:
        limits = np.iinfo(integer_type)
        low, high = int(limits.min), int(limits.max)
        middle = (low + high + 1) // 2
        # An odd zero point shows whether it is added before the rounding or after.
        for zero in (low, middle, middle + 3, high):
            parameters = {"scale": _SCALE, "zero": np.array(zero, integer_type)}
            near = np.concatenate([np.arange(-3, 4) + end for end in (low, zero, high)])
            quantized = np.unique(near.clip(low, high)).astype(integer_type)
            steps = np.add.outer(near - zero, [0, 0.25, 0.5, 0.75]).ravel()
            floats = (np.append(steps, [-1e6, 1e6]) * _SCALE).astype(np.float32)
            label = f"{integer_type}-zero{zero}"
            yield _probe(label, [_QUANTIZE], floats, parameters, integer_type, scratch)
            yield _probe(label, [_DEQUANTIZE], quantized, parameters, "float32", scratch)
            if zero == middle:  # a runtime may treat a pair inside a graph in a way of its own
                yield _probe(label, _PAIR, floats, parameters, "float32", scratch)
    ties = (1 + np.arange(16) * 2.0**-12).astype(np.float32)
    yield _probe("float16", [_CAST], np.append(ties, -ties), {}, "float16", scratch)


def _probe(
    label: str, nodes: Sequence[NodeProto], x: Array, constants: Feed, result: str, scratch: Path
) -> Case:
    feed, operators = {"x": x}, [node.op_type for node in nodes]
    model = ir.from_proto(as_model(nodes, feed, {"y": np.empty_like(x, result)}, constants))
    name = f"{operators[0] if len(nodes) == 1 else 'pair'}-{label}"
    golden = on_reference(model, feed, scratch)
    return Case(name, None, operators, label.partition("-")[0], None, model, feed, golden)
