"""How far a device's output may be from the expected one.

The figures are those of Android NNAPI's random graph tests.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from quantry.catalog.operators import MOVEMENTS
from quantry.engine.tensors.arrays import Array

Group = Literal["movement", "simple", "complex", "convolution", "small-graph", "large-graph"]
Kind = Literal["float32", "float16", "quantized"]


class AccuracyCriteria(NamedTuple):
    """The largest mean error, mean squared error and single error that pass."""

    bias: float
    mse: float
    atol: float


_KINDS: tuple[Kind, ...] = ("float32", "float16", "quantized")
_TABLE: dict[Group, tuple[tuple[float, float, float], ...]] = {
    "movement": ((1e-7, 1e-10, 1e-6), (1e-4, 1e-8, 1e-3), (0.1, 0.1, 1)),
    "simple": ((1e-6, 1e-8, 1e-5), (1e-3, 1e-5, 1e-2), (1.2, 1.2, 2)),
    "complex": ((3e-5, 1e-6, 1e-3), (5e-3, 1e-3, 1), (1.5, 1.5, 10)),
    "convolution": ((4e-4, 1e-5, 2e-2), (5e-2, 1e-2, 1), (1.5, 1.5, 10)),
    "small-graph": ((4e-4, 1e-5, 1e-2), (5e-2, 1e-2, 1), (2, 2, 12)),
    "large-graph": ((1e-2, 1e-4, 1e-1), (1e-1, 5e-2, 1), (2, 2, 12)),
}
_GROUPS: dict[Group, tuple[str, ...]] = {
    "movement": (
        *(name for name in MOVEMENTS if not name.endswith("Pool")),  # pools count as complex
        *("Where", "OneHot", "ArgMax", "ArgMin"),
        *("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"),
    ),
    "simple": (
        *("Add", "Sub", "Mul", "Div", "Min", "Max", "Neg", "Abs", "Concat"),
        *("Relu", "Clip", "LeakyRelu", "PRelu", "Cast", "QuantizeLinear", "DequantizeLinear"),
    ),
    "convolution": ("Conv", "ConvTranspose"),
}
_SMALL_GRAPH = 5
_ENOUGH_FOR_MEANS = 10


def group_of(op_types: Sequence[str]) -> Group:
    """The group of criteria for a graph of these float operators."""
    if len(op_types) > 1:
        return "small-graph" if len(op_types) <= _SMALL_GRAPH else "large-graph"
    return next((group for group, members in _GROUPS.items() if op_types[0] in members), "complex")


def criteria_for(group: Group, kind: Kind) -> AccuracyCriteria:
    """The criteria for a group of operators and a kind of number."""
    return AccuracyCriteria(*_TABLE[group][_KINDS.index(kind)])


def departure(actual: Array, golden: Array, group: Group) -> str | None:
    """How an output fails the criteria, in words, or None if it meets them.

    Integers of up to 16 bits count as quantized.
    """
    if (actual.shape, actual.dtype) != (golden.shape, golden.dtype):
        return f"it is {actual.dtype}{list(actual.shape)}, not {golden.dtype}{list(golden.shape)}"
    if golden.dtype.kind in "bOUS" or (golden.dtype.kind in "iu" and golden.itemsize > 2):
        wrong = np.count_nonzero(actual != golden)
        return f"{wrong} of its {golden.size} exact values differ" if wrong else None
    a, e = actual.astype(np.float64), golden.astype(np.float64)
    if "float" not in golden.dtype.name:
        return departure_in_steps(a - e, group)
    finite = np.isfinite(a) & np.isfinite(e)
    if not np.array_equal(a[~finite], e[~finite], equal_nan=True):
        return "its NaN or infinite values differ"
    a, e = a[finite], e[finite]
    bounds = criteria_for(group, "float16" if golden.itemsize <= 2 else "float32")
    relative = (a - e) / np.maximum(1, np.abs(e))
    return _three_checks(a - e, bounds.atol * (1 + np.abs(e)), relative, bounds, "")


def departure_in_steps(steps: Array, group: Group) -> str | None:
    """How a quantized tensor fails the criteria, given its errors in steps, or None."""
    bounds = criteria_for(group, "quantized")
    return _three_checks(steps, np.array(bounds.atol), steps, bounds, " steps")


def _three_checks(
    errors: Array, allowed: Array, d: Array, bounds: AccuracyCriteria, unit: str
) -> str | None:
    if (beyond := np.abs(errors) > allowed).any():
        worst = np.abs(errors[beyond]).max()
        return f"{beyond.sum()} of {d.size} values are too far off, by up to {worst:.3g}{unit}"
    if d.size < _ENOUGH_FOR_MEANS:
        return None
    if abs(bias := d.mean()) > bounds.bias:
        return f"its bias is {bias:.3g}{unit}, and the limit is {bounds.bias:g}"
    if (mse := np.square(d).mean()) > bounds.mse:
        return f"its mean squared error is {mse:.3g}, and the limit is {bounds.mse:g}"
    return None
