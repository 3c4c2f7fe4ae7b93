"""Writing an LSTM with ONNX Runtime's integer kernel, which takes ranges at run time."""

import numpy as np

from quantry.engine.forms.builder import Builder
from quantry.engine.forms.solution import Solution
from quantry.engine.graph.editor import Operands
from quantry.engine.graph.inspect import operand
from quantry.engine.graph.layers import Layer

_LSTM_INPUTS = 8


def quantize_lstm(builder: Builder, layer: Layer, solution: Solution) -> None:
    """Replace the LSTM by a DynamicQuantizeLSTM."""
    node = builder.named[layer.name]
    inputs = [operand(node, index) for index in range(_LSTM_INPUTS)]
    parameters: Operands = []
    for weight, quantized in zip(layer.weights, solution.weights, strict=True):
        # The kernel takes [directions, inputs, gates], where ONNX has the last two swapped.
        values = weight.from_matrix(quantized.values).transpose(0, 2, 1)
        inputs[weight.index] = stored = builder.stored(node, values, "int8")
        builder.weights[weight.node] = str(stored.name)
        scales = quantized.scales.reshape(len(values), -1)
        parameters = [*parameters, scales, np.zeros(scales.shape, np.int8)]
    attributes = {name: attr.value for name, attr in node.attributes.items() if name != "layout"}
    attributes["hidden_size"] = layer.weights[1].stored.shape[2]
    builder.rewrite(node, "com.microsoft.DynamicQuantizeLSTM", [*inputs, *parameters], **attributes)
