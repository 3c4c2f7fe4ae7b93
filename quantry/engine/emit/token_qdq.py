"""A scale for each token in standard QDQ: tokens are divided by it, and results multiplied."""

from functools import partial

import numpy as np

from quantry.engine.emit.builder import Builder
from quantry.engine.emit.conditioned import conditioned_input
from quantry.engine.emit.dynamic import token_steps
from quantry.engine.graph.layers import Layer
from quantry.engine.plan.plan import Solution
from quantry.engine.tensors.arrays import Array


def multiply_by_tokens(builder: Builder, layer: Layer, solution: Solution) -> None:
    node, conditioning = builder.named[layer.name], solution.conditioning
    add = partial(builder.add, node)
    floats = conditioned_input(builder, layer, conditioning)
    steps = token_steps(builder, node, floats, conditioning.zero_point)
    grid: list[Array] = [np.array(1, np.float32), np.array(conditioning.zero_point, np.uint8)]
    rounded = add(
        "DequantizeLinear", [add("QuantizeLinear", [add("Div", [floats, steps]), *grid]), *grid]
    )
    thin = None
    if conditioning.outliers is not None:
        thin = add("Gather", [floats, conditioning.outliers.astype(np.int64)], axis=-1)

    results, start = [], 0
    for weight, codes, bias in zip(layer.weights, solution.codes, solution.biases, strict=True):
        stored = builder.stored(node, codes.values, "int8")
        builder.weights[weight.node] = str(stored.name)
        zeros = np.zeros(weight.shape[1], np.int8)
        matrix = add("DequantizeLinear", [stored, codes.scales[0], zeros], axis=1)
        product = add("MatMul", [rounded, matrix])
        result = add("Mul", [product, steps])
        if solution.outlier_weights is not None:
            own = np.ascontiguousarray(solution.outlier_weights[:, start : start + weight.shape[1]])
            result = add("Add", [result, add("MatMul", [thin, own])])
        start += weight.shape[1]
        results.append((result if bias is None else add("Add", [result, bias]), product))
    for weight, (result, product) in zip(layer.weights, results, strict=True):
        builder.take_over(weight, result, product)
