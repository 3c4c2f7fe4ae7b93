"""Integer products whose input is quantized at run time, as a whole or a token at a time."""

from functools import partial

import numpy as np
import onnx_ir as ir

from quantry.engine.arrays import Array
from quantry.engine.emit.builder import Builder
from quantry.engine.emit.conditioned import conditioned_input
from quantry.engine.graph.layers import Layer
from quantry.engine.plan.conditioning import token_reach
from quantry.engine.plan.plan import Solution

_LAST_AXIS = np.array([-1], np.int64)
_SMALLEST_STEP = np.array(1e-30, np.float32)
MERGE = True


def multiply_dynamically(builder: Builder, layer: Layer, solution: Solution) -> None:
    """The layer's products share one quantized input and one integer product."""
    node = builder.named[layer.name]
    add = partial(builder.add, node)
    per_token, outliers = solution.form.startswith("per-token"), solution.conditioning.outliers
    shaped = floats = conditioned_input(builder, layer, solution.conditioning)
    # A scale along an axis, and Gemm's accumulation, both need the tokens as rows.
    flat = layer.op == "MatMul" and (per_token or outliers is not None)
    if flat:
        floats = add("Flatten", [shaped], axis=-1)
        leading = add("Shape", [shaped], end=-1)
    if per_token:
        values, scale, zero = _quantize_tokens(
            builder, node, floats, solution.conditioning.zero_point
        )
    else:
        values, scale, zero = builder.add_several(node, "DynamicQuantizeLinear", [floats], 3)
    thin = None if outliers is None else add("Gather", [floats, outliers.astype(np.int64)], axis=1)

    results, start = [], 0
    count = len(layer.weights)
    for members in [range(count)] if MERGE else [range(i, i + 1) for i in range(count)]:
        weights = builder.stored(
            node, np.hstack([solution.codes[i].values for i in members]), "int8"
        )
        scales = builder.stored(
            node, np.hstack([solution.codes[i].scales[0] for i in members]), "scales"
        )
        widths = [layer.weights[i].shape[1] for i in members]
        bias = _joined([solution.biases[i] for i in members], widths)
        inputs = [values, weights, scale, scales, zero]
        if bias is not None and not per_token:  # the kernel adds it before a token's scale
            inputs += [None, bias]
        result = product = add("com.microsoft.MatMulIntegerToFloat", inputs)
        if thin is not None and solution.outlier_weights is not None:
            result = add(
                "Gemm", [thin, solution.outlier_weights[:, start : start + sum(widths)], result]
            )
        start += sum(widths)
        if flat:
            shape = add("Concat", [leading, np.array([sum(widths)], np.int64)], axis=0)
            result = add("Reshape", [result, shape], allowzero=1)
        if bias is not None and per_token:
            result = add("Add", [result, bias])
        parts = [result]
        if len(widths) > 1:
            parts = builder.add_several(
                node, "Split", [result, np.array(widths, np.int64)], len(widths), axis=-1
            )
        builder.weights |= {layer.weights[i].node: str(weights.name) for i in members}
        results += [(part, product if i == members[0] else None) for i, part in zip(members, parts)]
    for weight, (result, named) in zip(layer.weights, results, strict=True):
        builder.take_over(weight, result, named)


def _quantize_tokens(
    builder: Builder, node: ir.Node, rows: ir.Value, zero_point: int
) -> tuple[ir.Value, ir.Value, ir.Value]:
    add = partial(builder.add, node)
    below, above = token_reach(zero_point)
    lows = add("Mul", [add("ReduceMin", [rows, _LAST_AXIS]), np.array(-1 / below, np.float32)])
    highs = add("Mul", [add("ReduceMax", [rows, _LAST_AXIS]), np.array(1 / above, np.float32)])
    steps = add("Max", [lows, highs, _SMALLEST_STEP])
    listed = add("Squeeze", [steps, _LAST_AXIS])
    zero = builder.constant(np.array(zero_point, np.uint8), f"{node.name}/zero_point")
    zeros = add("Expand", [zero, add("Shape", [listed])])
    return add("QuantizeLinear", [rows, listed, zeros], axis=0), steps, zero


def _joined(biases: list[Array | None], widths: list[int]) -> Array | None:
    if all(bias is None for bias in biases):
        return None
    pairs = zip(biases, widths, strict=True)
    return np.concatenate([np.zeros(n, np.float32) if bias is None else bias for bias, n in pairs])
