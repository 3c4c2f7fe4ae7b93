"""Writing a scale for each token in standard QDQ, for targets other than ONNX Runtime."""

from functools import partial

import numpy as np

from quantry.engine.forms.builder import Builder
from quantry.engine.forms.dynamic.integer_matmul import token_scales
from quantry.engine.forms.smoothed_input import smoothed_input
from quantry.engine.forms.solution import Solution
from quantry.engine.graph.layers import Layer
from quantry.engine.tensors.arrays import Array


def multiply_by_tokens(builder: Builder, layer: Layer, solution: Solution) -> None:
    """Divide each token by its scale, multiply in int8, and multiply the result by the scale."""
    node, smoothing = builder.named[layer.name], solution.smoothing
    add = partial(builder.add, node)
    floats = smoothed_input(builder, layer, smoothing)
    scales = token_scales(builder, node, floats, smoothing.zero_point)
    params: list[Array] = [np.array(1, np.float32), np.array(smoothing.zero_point, np.uint8)]
    rounded = add(
        "DequantizeLinear",
        [add("QuantizeLinear", [add("Div", [floats, scales]), *params]), *params],
    )
    thin = None
    if smoothing.outliers is not None:
        thin = add("Gather", [floats, smoothing.outliers.astype(np.int64)], axis=-1)

    results, start = [], 0
    for weight, quantized, bias in zip(
        layer.weights, solution.weights, solution.biases, strict=True
    ):
        stored = builder.stored(node, quantized.values, "int8")
        builder.weights[weight.node] = str(stored.name)
        zeros = np.zeros(weight.shape[1], np.int8)
        matrix = add("DequantizeLinear", [stored, quantized.scales[0], zeros], axis=1)
        matmul = add("MatMul", [rounded, matrix])
        result = add("Mul", [matmul, scales])
        if solution.outlier_weights is not None:
            own = np.ascontiguousarray(solution.outlier_weights[:, start : start + weight.shape[1]])
            result = add("Add", [result, add("MatMul", [thin, own])])
        start += weight.shape[1]
        results.append((result if bias is None else add("Add", [result, bias]), matmul))
    for weight, (result, matmul) in zip(layer.weights, results, strict=True):
        builder.take_over(weight, result, matmul)
