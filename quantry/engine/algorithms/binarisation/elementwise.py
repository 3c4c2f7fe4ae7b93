"""Evaluating the operators in which quantizers are spelled, with a runtime's rounding."""

from collections.abc import Callable
from functools import reduce

import numpy as np
import onnx_ir as ir

from quantry.engine.graph.inspect import attribute, constant, is_op, operand, source
from quantry.engine.tensors.arrays import Array

_PLAIN: dict[str, Callable[..., Array]] = {
    "Abs": np.abs,
    "Add": np.add,
    "Ceil": np.ceil,
    "Div": np.divide,
    "Floor": np.floor,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Equal": np.equal,
    "Max": lambda *arrays: reduce(np.maximum, arrays),
    "Min": lambda *arrays: reduce(np.minimum, arrays),
    "Mul": np.multiply,
    "Neg": np.negative,
    "Not": np.logical_not,
    "Relu": lambda x: np.maximum(x, 0),
    "Round": np.rint,
    "Sign": np.sign,
    "Sub": np.subtract,
    "Tanh": np.tanh,
    "Where": np.where,
}
ELEMENTWISE = (*_PLAIN, "Cast", "Clip", "DequantizeLinear", "HardSigmoid", "QuantizeLinear")
STEPPING = (
    *("Ceil", "Floor", "QuantizeLinear", "Round", "Sign"),
    *("Greater", "GreaterOrEqual", "Less", "LessOrEqual"),
)


def is_evaluable(node: ir.Node) -> bool:
    if node.domain != "" or node.op_type not in ELEMENTWISE:
        return False
    dtypes = [value.dtype for value in (*node.inputs, *node.outputs) if value]
    if None in dtypes or ir.DataType.STRING in dtypes:
        return False
    made = node.outputs[0].dtype
    is_integer = made is not None and made.is_integer()
    return {"QuantizeLinear": is_integer, "Div": not is_integer}.get(node.op_type, True)


def evaluate(node: ir.Node, known: Callable[[ir.Value], Array]) -> Array:
    def given(index: int, otherwise: float) -> Array:
        value = operand(node, index)
        return np.asarray(known(value) if value else otherwise, np.float32)

    dtype = node.outputs[0].dtype
    assert dtype is not None
    match node.op_type:
        case "Cast":
            result = given(0, 0)
        case "Clip":
            result = np.minimum(np.maximum(given(0, 0), given(1, -np.inf)), given(2, np.inf))
        case "HardSigmoid":
            slope, offset = attribute(node, "alpha", 0.2), attribute(node, "beta", 0.5)
            result = np.clip(given(0, 0) * slope + offset, 0, 1)
        case "QuantizeLinear":
            result = np.clip(np.rint(given(0, 0) / given(1, 1)) + given(2, 0), dtype.min, dtype.max)
        case "DequantizeLinear":
            result = (given(0, 0) - given(2, 0)) * given(1, 1)
        case op_type:
            result = _PLAIN[op_type](*(known(value) for value in node.inputs if value))
    return np.asarray(result).astype(dtype.numpy())


def constant_result(value: ir.Value) -> Array | None:
    """What these operators, and Transpose, make of constants. Preparing a model folds no QDQ."""
    node = value.producer()
    if node is None or not (is_evaluable(node) or is_op(node, "Transpose")):
        return constant(value)
    known = {}
    for item in filter(None, node.inputs):
        if (array := constant_result(item)) is None or attribute(node, "block_size"):
            return None
        known[item] = array
    data = known[source(node)]
    if is_op(node, "Transpose"):
        return data.transpose(attribute(node, "perm"))
    if is_op(node, "QuantizeLinear", "DequantizeLinear") and data.ndim:
        after = data.ndim - 1 - attribute(node, "axis", 1) % data.ndim
        known |= {v: known[v].reshape(-1, *[1] * after) for v in node.inputs[1:] if v}
    return evaluate(node, known.__getitem__)
