"""The family `float8`: weights and activations as 8-bit floats, in the QDQ that TensorRT takes."""

import ml_dtypes
import numpy as np
import onnx_ir as ir

from quantry.engine.algorithms.activation_params import SMALLEST_SCALE
from quantry.engine.algorithms.smoothquant import Design, Smoothing
from quantry.engine.calibration.workload import Workload
from quantry.engine.forms.builder import Builder
from quantry.engine.forms.interface import FormHandler, Surroundings
from quantry.engine.forms.problem import LayerProblem
from quantry.engine.forms.solution import QuantizedWeight, Solution
from quantry.engine.forms.weight_solver import channel_bytes
from quantry.engine.graph.inspect import source
from quantry.engine.graph.layers import Layer
from quantry.engine.tensors.arrays import Array

_E4M3 = ml_dtypes.float8_e4m3fn
_LARGEST = 448.0
# A float's precision does not depend on its scale, so room for a louder sample costs nothing.
_HEADROOM = 2
# Rounding to 3 bits of mantissa leaves this share of a value's square as noise, on average.
_NOISE_SHARE = 7e-4
# TensorRT has no such kernel for a grouped convolution, or for other numbers of channels.
_CHANNELS_DIVIDE_BY = 16


class Float8Handler(FormHandler):
    """Handles `fp8`."""

    def applies(self, problem: LayerProblem) -> bool:
        layer = problem.layer
        aligned = not (layer.channels % _CHANNELS_DIVIDE_BY or layer.columns % _CHANNELS_DIVIDE_BY)
        fits = layer.is_matmul or (layer.groups == 1 and aligned)
        return fits and layer.input is not None and not layer.table

    def design(self, problem: LayerProblem) -> Design:
        seen = problem.statistics
        power = seen.variance + seen.mean**2 if seen else np.ones(len(problem.row_energy))
        return Design(Smoothing(), 2 * _NOISE_SHARE * float(power @ problem.row_energy))

    def solve(self, problem: LayerProblem, design: Design, least_scales: Array | None) -> Solution:
        assert problem.input_peak is not None
        weights = tuple(_rounded(weight.matrix()) for weight in problem.layer.weights)
        scale = max((problem.input_peak or 1) * _HEADROOM / _LARGEST, SMALLEST_SCALE)
        biases = tuple(weight.bias for weight in problem.layer.weights)
        parameters = {"weight_bits": self.row.weights.bits, "input_scale": scale}
        return Solution(self.row.name, weights, biases, parameters=parameters)

    def stored_bytes(self, problem: LayerProblem) -> float:
        return channel_bytes(self.row, problem)

    def time(self, problem: LayerProblem, work: Workload) -> float:
        return work.multiply_adds * self.row.matmul_time

    def emit(
        self, builder: Builder, layer: Layer, solution: Solution, around: Surroundings
    ) -> None:
        first = builder.named[layer.name]
        scale = np.array(solution.parameters["input_scale"], np.float32)
        # With a zero point, ONNX Runtime would take this for unsigned, and drop a Relu before it.
        kind = int(ir.DataType.FLOAT8E4M3FN)
        rounded = builder.add(first, "QuantizeLinear", [source(first), scale], output_dtype=kind)
        floats = builder.add(first, "DequantizeLinear", [rounded, scale])
        for weight, quantized in zip(layer.weights, solution.weights, strict=True):
            node, scales = builder.named[weight.node], quantized.scales[0]
            stored = builder.stored(node, weight.from_matrix(quantized.values), "fp8")
            inputs = [stored, scales, np.zeros(scales.shape, _E4M3)]
            matrix = builder.add(node, "DequantizeLinear", inputs, axis=weight.order[-1])
            builder.set_input(node, weight.index, matrix)
            builder.set_input(node, 0, floats)


def _rounded(matrix: Array) -> QuantizedWeight:
    scales = np.maximum(np.abs(matrix).max(0, keepdims=True) / _LARGEST, SMALLEST_SCALE)
    values = np.clip(matrix / scales, -_LARGEST, _LARGEST).astype(_E4M3)
    return QuantizedWeight(values, scales.astype(np.float32))
