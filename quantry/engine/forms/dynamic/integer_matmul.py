"""Writing dynamic forms with ONNX Runtime's integer matmul."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import onnx_ir as ir

from quantry.catalog.forms import FORMS
from quantry.engine.algorithms.hadamard import mixing_matrix
from quantry.engine.algorithms.smoothquant import token_reach
from quantry.engine.forms.builder import Builder
from quantry.engine.forms.smoothed_input import smoothed_input
from quantry.engine.forms.solution import Solution
from quantry.engine.graph.editor import Operands
from quantry.engine.graph.layers import Layer
from quantry.engine.tensors.arrays import Array

_LAST_AXIS = np.array([-1], np.int64)
# Keeps a token of zeros from being divided by zero.
_SMALLEST_SCALE = np.array(1e-30, np.float32)


@dataclass(frozen=True)
class _Input:
    """A layer's input, quantized once for all its matmuls."""

    values: ir.Value
    scale: ir.Value
    zero_point: ir.Value
    outliers: ir.Value | None
    leading: ir.Value | None
    """The axes that were flattened into rows, if they were."""


def multiply_dynamically(builder: Builder, layer: Layer, solution: Solution, merge: bool) -> None:
    """Quantize the layer's input once, and multiply it by each weight or, merged, by all."""
    node = builder.named[layer.name]
    shared = _quantize_input(builder, layer, solution)
    every = range(len(layer.weights))
    results: list[tuple[ir.Value, ir.Value | None]] = []
    for members in [every] if merge else [range(index, index + 1) for index in every]:
        result, matmul = _multiply(builder, layer, solution, members, shared)
        parts: Sequence[ir.Value] = [result]
        if len(members) > 1:
            widths = np.array([layer.weights[index].shape[1] for index in members], np.int64)
            parts = builder.add_several(node, "Split", [result, widths], len(widths), axis=-1)
        results += [(part, matmul if part is parts[0] else None) for part in parts]
    for weight, (result, named) in zip(layer.weights, results, strict=True):
        builder.take_over(weight, result, named)


def _quantize_input(builder: Builder, layer: Layer, solution: Solution) -> _Input:
    node, smoothing = builder.named[layer.name], solution.smoothing
    add = partial(builder.add, node)
    floats, leading, outliers = smoothed_input(builder, layer, smoothing), None, None
    # A scale along an axis, and Gemm's accumulation, both need the tokens as rows.
    if layer.op == "MatMul" and (_is_per_token(solution) or smoothing.outliers is not None):
        floats, leading = add("Flatten", [floats], axis=-1), add("Shape", [floats], end=-1)
    if size := smoothing.mixed:
        blocks = add("Reshape", [floats, np.array([-1, size], np.int64)])
        mixed = add("MatMul", [blocks, builder.stored(node, mixing_matrix(size), "hadamard")])
        floats = add("Reshape", [mixed, add("Shape", [floats])], allowzero=1)
    if _is_per_token(solution):
        values, scale, zero_point = _quantize_tokens(builder, node, floats, smoothing.zero_point)
    else:
        values, scale, zero_point = builder.add_several(node, "DynamicQuantizeLinear", [floats], 3)
    if smoothing.outliers is not None:
        outliers = add("Gather", [floats, smoothing.outliers.astype(np.int64)], axis=1)
    return _Input(values, scale, zero_point, outliers, leading)


def _multiply(
    builder: Builder, layer: Layer, solution: Solution, members: range, shared: _Input
) -> tuple[ir.Value, ir.Value]:
    """These weights side by side: the whole result, and the integer matmul within it."""
    node = builder.named[layer.name]
    add = partial(builder.add, node)
    widths = [weight.shape[1] for weight in layer.weights]
    columns = slice(sum(widths[: members.start]), sum(widths[: members.stop]))
    quantized = [solution.weights[index] for index in members]
    weights = builder.stored(node, np.hstack([one.values for one in quantized]), "int8")
    scales = builder.stored(node, np.hstack([one.scales[0] for one in quantized]), "scales")
    builder.weights |= {layer.weights[index].node: str(weights.name) for index in members}
    bias = _joined([solution.biases[i] for i in members], [widths[i] for i in members])

    inputs: Operands = [shared.values, weights, shared.scale, scales, shared.zero_point]
    # The kernel would add the bias before it applies a token's scale.
    if bias is not None and not _is_per_token(solution):
        inputs, bias = [*inputs, None, bias], None
    result = matmul = add("com.microsoft.MatMulIntegerToFloat", inputs)
    if solution.outlier_weights is not None:
        thin = np.ascontiguousarray(solution.outlier_weights[:, columns])
        result = add("Gemm", [shared.outliers, thin, result])
    if shared.leading is not None:
        width = np.array([columns.stop - columns.start], np.int64)
        shape = add("Concat", [shared.leading, width], axis=0)
        result = add("Reshape", [result, shape], allowzero=1)
    return (result if bias is None else add("Add", [result, bias])), matmul


def _is_per_token(solution: Solution) -> bool:
    return FORMS[solution.form].per_token


def token_scales(builder: Builder, node: ir.Node, tokens: ir.Value, zero_point: int) -> ir.Value:
    """Add nodes that find the least scale at which each token fits around this zero point."""
    add = partial(builder.add, node)
    below, above = token_reach(zero_point)
    lows = add("Mul", [add("ReduceMin", [tokens, _LAST_AXIS]), np.array(-1 / below, np.float32)])
    highs = add("Mul", [add("ReduceMax", [tokens, _LAST_AXIS]), np.array(1 / above, np.float32)])
    return add("Max", [lows, highs, _SMALLEST_SCALE])


def _quantize_tokens(
    builder: Builder, node: ir.Node, rows: ir.Value, zero_point: int
) -> tuple[ir.Value, ir.Value, ir.Value]:
    add = partial(builder.add, node)
    scales = token_scales(builder, node, rows, zero_point)
    listed = add("Squeeze", [scales, _LAST_AXIS])
    zero = builder.constant(np.array(zero_point, np.uint8), f"{node.name}/zero_point")
    zeros = add("Expand", [zero, add("Shape", [listed])])
    return add("QuantizeLinear", [rows, listed, zeros], axis=0), scales, zero


def _joined(biases: list[Array | None], widths: list[int]) -> Array | None:
    if all(bias is None for bias in biases):
        return None
    pairs = zip(biases, widths, strict=True)
    return np.concatenate([np.zeros(n, np.float32) if bias is None else bias for bias, n in pairs])
