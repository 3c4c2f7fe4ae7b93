"""Weights stored in few bits behind ordinary operators, which a runtime evaluates at load."""

import numpy as np
import onnx_ir as ir

from quantry.engine.emit.builder import Builder
from quantry.engine.graph.inspect import constant
from quantry.engine.graph.layers import Weight
from quantry.engine.plan.plan import Codes
from quantry.engine.tensors.arrays import Array

FLOAT = int(ir.DataType.FLOAT)


def fold_int8(builder: Builder, weight: Weight, codes: Codes) -> None:
    """Cast and Mul, since a DequantizeLinear would be run again for every sample."""
    node = builder.named[weight.node]
    values = builder.stored_either_way(node, weight.from_matrix(codes.values), "int8")
    floats = builder.add(node, "Cast", [values], to=FLOAT)
    floats = builder.add(node, "Mul", [floats, along_columns(weight, codes.scales)])
    if codes.row_scales is not None:
        floats = builder.add(node, "Mul", [floats, along_rows(weight, codes.row_scales)])
    builder.set_input(node, weight.index, floats)


def fold_float16(builder: Builder, weight: Weight) -> None:
    node = builder.named[weight.node]
    values = builder.stored_either_way(node, weight.array.astype(np.float16), "float16")
    builder.set_input(node, weight.index, builder.add(node, "Cast", [values], to=FLOAT))


def set_bias(builder: Builder, weight: Weight, bias: Array | None) -> None:
    if bias is None:
        return
    if weight.bias_node is None:
        builder.set_input(builder.named[weight.node], 2, bias)
    else:
        add = builder.named[weight.bias_node]
        builder.set_input(add, int(constant(add.inputs[0]) is None), bias)


def along_columns(weight: Weight, factors: Array) -> Array:
    """One factor for each column of the matrix, shaped to broadcast against the weight."""
    shape = (1,) * weight.row_axes + weight.ordered_shape[weight.row_axes :]
    return np.ascontiguousarray(factors.reshape(shape).transpose(np.argsort(weight.order)))


def along_rows(weight: Weight, factors: Array) -> Array:
    shape = weight.ordered_shape[: weight.row_axes] + (1,) * (weight.array.ndim - weight.row_axes)
    return np.ascontiguousarray(factors.reshape(shape).transpose(np.argsort(weight.order)))
