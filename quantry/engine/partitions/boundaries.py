"""The types and shapes of the tensors at which a model is cut, which few models record."""

from collections.abc import Sequence
from pathlib import Path

import onnx_ir as ir
import onnxruntime as ort

from quantry.engine.devices.cpu import CpuSession
from quantry.engine.graph.shapes import infer_shapes
from quantry.errors import InputError, RuntimeRefusal
from quantry.files.wording import listed


def describe_boundaries(model: ir.Model, values: Sequence[ir.Value], scratch: Path) -> None:
    """Give each of the values a type and, where possible, a shape.

    They are inferred; failing that, taken as the model declares; failing that, asked of the
    runtime.
    """
    declared = {value: value.shape for value in values if value.shape is not None}
    infer_shapes(model)
    for value, shape in declared.items():
        if value.shape is None:
            value.shape = shape
    vague = [value for value in values if value.type is None or value.shape is None]
    if not vague:
        return
    try:
        _ask_runtime(model, vague, scratch)
    except RuntimeRefusal as refusal:
        if untyped := [value.name or "" for value in vague if value.type is None]:
            raise InputError(
                "unknown_type",
                f"The model cannot be cut at {listed(untyped)}: it records no type there, and none "
                f"can be inferred ({refusal.message}). Add the types to its `value_info`.",
            ) from refusal


def _ask_runtime(model: ir.Model, values: Sequence[ir.Value], scratch: Path) -> None:
    """Take types from ONNX Runtime, which knows its own operators and sees into functions."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    added = [value for value in values if not value.is_graph_output()]
    model.graph.outputs.extend(added)
    try:
        session = CpuSession.of(model, scratch, options)
    finally:
        for _ in added:
            model.graph.outputs.pop()
    found = {output.name: output for output in session.runtime.get_outputs()}
    for value in values:
        output = found[value.name]
        value.type = value.type or _parsed(output.type)
        if value.shape is None and output.shape:  # an empty list may also mean an unknown rank
            value.shape = ir.Shape(
                [size if isinstance(size, int) else None for size in output.shape]
            )


def _parsed(text: str) -> ir.TypeProtocol:
    """The type that the runtime spells like `seq(tensor(float))`."""
    kind, _, inner = text.removesuffix(")").partition("(")
    if kind == "tensor":
        return ir.TensorType(ir.DataType[inner.upper()])
    if kind in ("seq", "optional"):
        return (ir.SequenceType if kind == "seq" else ir.OptionalType)(_parsed(inner))
    raise RuntimeRefusal(f"a {text} cannot pass between parts")
