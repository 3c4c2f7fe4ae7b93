"""An LSTM on integer products, with ranges taken at run time."""

import numpy as np

from quantry.engine.emit.builder import Builder
from quantry.engine.graph.editor import Operands
from quantry.engine.graph.inspect import operand
from quantry.engine.graph.layers import Layer
from quantry.engine.plan.plan import Solution

_LSTM_INPUTS = 8


def quantize_lstm(builder: Builder, layer: Layer, solution: Solution) -> None:
    node = builder.named[layer.name]
    inputs = [operand(node, index) for index in range(_LSTM_INPUTS)]
    parameters: Operands = []
    for weight, codes in zip(layer.weights, solution.codes, strict=True):
        # The kernel takes [directions, inputs, gates], where ONNX has the last two swapped.
        values = weight.from_matrix(codes.values).transpose(0, 2, 1)
        inputs[weight.index] = stored = builder.stored(node, values, "int8")
        builder.weights[weight.node] = str(stored.name)
        scales = codes.scales.reshape(len(values), -1)
        parameters = [*parameters, scales, np.zeros(scales.shape, np.int8)]
    attributes = {name: attr.value for name, attr in node.attributes.items() if name != "layout"}
    attributes["hidden_size"] = layer.weights[1].array.shape[2]
    builder.rewrite(node, "com.microsoft.DynamicQuantizeLSTM", [*inputs, *parameters], **attributes)
