"""Recognising activations that an exporter spelled out, in whatever order it multiplied.

Each is c * x * gate(p(x)) for a polynomial p, so the match is on p and c, not on the spelling.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.polynomial import polynomial

from quantry.engine.graph.editor import Editor
from quantry.engine.graph.inspect import (
    attribute,
    either_order,
    is_close,
    keeps_rank,
    made_by,
    only_reader,
    operand,
    scalar,
    scaling,
    source,
)
from quantry.engine.tensors.arrays import Array

_TANH_GAIN = math.sqrt(2 / math.pi)
_CUBIC = 0.044715  # From the definition of Gelu's tanh approximation.
_GELUS = {
    "Erf": ("none", (0, math.sqrt(0.5))),
    "Tanh": ("tanh", (0, _TANH_GAIN, 0, _CUBIC * _TANH_GAIN)),
}


def recognise_gelu(editor: Editor) -> None:
    """Replace each spelled-out Gelu by the operator, even at an opset that lacks it.

    The folds then do the same at every opset. `spell_out_gelu` must follow them.
    """
    for node in editor.nodes(*_GELUS):
        approximate, expected = _GELUS[node.op_type]
        add = only_reader(node.outputs[0], "Add")
        if add is None or not any(is_close(value, 1) for value in add.inputs):
            continue
        for x, last, gain in _gated_readings(add.outputs[0]):
            if _is_polynomial(source(node), x, expected):
                _finish(editor, last, "Gelu", x, 2 * gain, approximate=approximate)
                break


def spell_out_gelu(editor: Editor) -> None:
    """Below opset 20, which has no Gelu, write each in the spelling that runtimes recognise."""
    for node in editor.nodes("Gelu") if editor.opset < 20 else ():
        spell_out(editor, node)


def spell_out(editor: Editor, gelu: ir.Node) -> None:
    """Write one Gelu in other operators."""
    half, one = np.array(0.5, np.float32), np.array(1, np.float32)
    x, add = source(gelu), partial(editor.add, gelu)
    if attribute(gelu, "approximate") == "tanh":
        cube = add("Pow", [x, np.array(3, np.float32)])
        inner = add("Add", [x, add("Mul", [cube, np.array(_CUBIC, np.float32)])])
        gate = add("Tanh", [add("Mul", [inner, np.array(_TANH_GAIN, np.float32)])])
    else:
        gate = add("Erf", [add("Div", [x, np.array(math.sqrt(2), np.float32)])])
    editor.rewrite(gelu, "Mul", [add("Mul", [x, add("Add", [gate, one])]), half])


def recognise_hard_swish(editor: Editor) -> None:
    """Replace each spelled-out HardSwish and HardSigmoid by the operator."""
    for node in editor.nodes("Clip", "HardSigmoid"):
        if node.op_type == "HardSigmoid":
            slope, top = attribute(node, "alpha", 0.2), 1.0
            offset = attribute(node, "beta", 0.5)
        elif scalar(operand(node, 1)) == 0 and 0 < (top := scalar(operand(node, 2)) or 0) < 1e9:
            slope, offset = 1 / top, 0.0
        else:
            continue
        expected = ((0.5 - offset) / slope, 1 / 6 / slope) if slope else ()
        for x, last, gain in _gated_readings(node.outputs[0]) if editor.opset >= 14 else ():
            if _is_polynomial(source(node), x, expected):
                _finish(editor, last, "HardSwish", x, top * gain)
                break
        else:
            if node.op_type == "Clip":
                _hard_sigmoid(editor, node, top)


def _hard_sigmoid(editor: Editor, clip: ir.Node, top: float) -> None:
    """Recognise Clip(a x + b, 0, top) / top, where b is half of top, as a HardSigmoid."""
    end, gain = _scaled_onwards(clip.outputs[0])
    last = end.producer()
    for shifted, offset in either_order(made_by(source(clip), "Add")):
        if (
            last
            and is_close(offset, top / 2)
            and keeps_rank(offset, shifted)
            and _near(gain * top, 1)
        ):
            *_, (x, slope) = _scaled_from(shifted)
            _finish(editor, last, "HardSigmoid", x, 1, alpha=slope / top, beta=0.5)


def _finish(
    editor: Editor, last: ir.Node, op_type: str, x: ir.Value, gain: float, **attributes: Any
) -> None:
    if x.dtype != ir.DataType.FLOAT:
        return
    if _near(gain, 1):
        editor.rewrite(last, op_type, [x], **attributes)
    else:
        result = editor.add(last, op_type, [x], **attributes)
        editor.rewrite(last, "Mul", [result, np.array(gain, np.float32)])


def _near(found: float, expected: float) -> bool:
    return math.isclose(found, expected, rel_tol=1e-5)


def _gated_readings(gate: ir.Value) -> Iterator[tuple[ir.Value, ir.Node, float]]:
    """Yield each way to read what follows as `gain * x * gate`, with the node that ends it."""
    scaled_gate, gain = _scaled_onwards(gate)
    mul = only_reader(scaled_gate, "Mul")
    for mine, other in either_order(mul):
        if mul and mine is scaled_gate:
            end, later_gain = _scaled_onwards(mul.outputs[0])
            for x, earlier_gain in _scaled_from(other):
                yield x, end.producer() or mul, gain * later_gain * earlier_gain


def _scaled_onwards(value: ir.Value) -> tuple[ir.Value, float]:
    gain = 1.0
    while (node := only_reader(value)) and (found := scaling(node)):
        value, gain = node.outputs[0], gain * found[1]
    return value, gain


def _scaled_from(value: ir.Value) -> Iterator[tuple[ir.Value, float]]:
    gain = 1.0
    yield value, gain
    while found := scaling(value.producer()):
        value, gain = found[0], gain * found[1]
        yield value, gain


def _is_polynomial(value: ir.Value, x: ir.Value, expected: tuple[float, ...]) -> bool:
    found = _polynomial(value, x, depth=7)
    return (
        found is not None
        and len(found) == len(expected)
        and np.allclose(found, expected, rtol=1e-4, atol=1e-7)
    )


def _polynomial(value: ir.Value, x: ir.Value, depth: int) -> Array | None:
    """Find the coefficients of the value as a polynomial in x, the constant term first."""
    if value is x:
        return np.array([0.0, 1.0])
    if value.const_value is not None:
        number = scalar(value) if keeps_rank(value, x) else None
        return None if number is None else np.array([number])
    node = made_by(value, "Add", "Div", "Mul", "Pow")
    if node is None or depth == 0:
        return None
    a, b = (_polynomial(source(node, index), x, depth - 1) for index in (0, 1))
    if a is None or b is None:
        return None
    match node.op_type:
        case "Add":
            return polynomial.polyadd(a, b)
        case "Mul":
            return polynomial.polymul(a, b)
        case "Div" if len(b) == 1 and b[0]:
            return np.asarray(a / b[0])
        case "Pow" if len(b) == 1 and b[0] in (2, 3):
            return polynomial.polypow(a, int(b[0]))
    return None
