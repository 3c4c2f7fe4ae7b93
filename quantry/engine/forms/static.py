"""The family `static`: standard QDQ, with activation ranges from calibration."""

from dataclasses import replace

import numpy as np

from quantry.catalog.targets import Target
from quantry.engine.algorithms.smoothquant import Design, Smoothing
from quantry.engine.algorithms.weight_params import usable_levels
from quantry.engine.calibration.workload import Workload
from quantry.engine.forms.builder import Builder
from quantry.engine.forms.folded import fold_weights
from quantry.engine.forms.interface import FormHandler, Surroundings
from quantry.engine.forms.problem import LayerProblem
from quantry.engine.forms.rows import store_tied_table
from quantry.engine.forms.solution import QuantizedWeight, Solution
from quantry.engine.forms.weight_noise import (
    channel_noise,
    unscaled_noise,
)
from quantry.engine.forms.weight_solver import channel_bytes, channel_rounder, solve_weights
from quantry.engine.graph.layers import Layer, Weight
from quantry.engine.graph.quant_params import QuantParams
from quantry.engine.tensors.arrays import Array

# With no statistics, the noise of 8-bit activations as a multiple of the weights' own. A
# judgement, which only has to rank this family behind `dynamic`.
_UNCALIBRATED_NOISE = 16


class StaticHandler(FormHandler):
    """Handles `static` and `int16`. The plan quantizes the activations, and this the weights."""

    def applies(self, problem: LayerProblem) -> bool:
        return problem.layer.op not in problem.target.float_operators

    def design(self, problem: LayerProblem) -> Design:
        """The weights' part of the noise. The planner adds that of the calibrated activations."""
        narrow, largest = self.row.integer_arithmetic, self.row.weights.largest
        noise_of = channel_noise(problem, usable_levels(largest) if narrow else largest)
        unknown = _UNCALIBRATED_NOISE if narrow and problem.statistics is None else 1
        return Design(Smoothing(), unscaled_noise(problem, noise_of) * unknown)

    def solve(self, problem: LayerProblem, design: Design, least_scales: Array | None) -> Solution:
        per_channel = problem.layer.op in problem.target.per_channel
        rounder = channel_rounder(
            self.row, problem, per_channel, problem.power_of_two, least_scales
        )
        in_slabs = per_channel and least_scales is None
        return solve_weights(self.row, problem, design.smoothing, rounder, False, in_slabs)

    def stored_bytes(self, problem: LayerProblem) -> float:
        return channel_bytes(self.row, problem)

    def time(self, problem: LayerProblem, work: Workload) -> float:
        return work.multiply_adds * self.row.matmul_time

    def emit(
        self, builder: Builder, layer: Layer, solution: Solution, around: Surroundings
    ) -> None:
        target = around.target
        # ONNX Runtime would round a matmul's 16-bit input to 8 bits if its weights were in QDQ.
        if not self.row.integer_arithmetic and target.contrib and layer.op in ("Gemm", "MatMul"):
            fold_weights(builder, layer, solution)
        else:
            for weight, quantized, bias in zip(
                layer.weights, solution.weights, solution.biases, strict=True
            ):
                result = around.output_params.get(weight.node)
                if "rounds-multipliers" in target.faults and result and result.dtype == "uint16":
                    ratio = around.input_params[weight.node].scale / result.scale
                    quantized = replace(
                        quantized, scales=exact_multipliers(quantized.scales, ratio)
                    )
                scales = _dequantize_weight(builder, weight, quantized, target)
                _store_bias(builder, weight, bias, scales, around.input_params[weight.node], target)
        store_tied_table(builder, layer, solution)


def exact_multipliers(scales: Array, ratio: float) -> Array:
    """Nudge weight scales, so that each times the ratio has no more digits than a float16.

    Qualcomm's NPU rounds that multiplier so, but scales the output's zero point by the exact one.
    In 16 bits this shifts each channel by up to 30 codes. The nudge changes a weight by 0.05%.
    """
    fractions, exponents = np.frexp(scales.astype(np.float64) * ratio)
    return np.asarray(
        np.ldexp(fractions.astype(np.float16).astype(float), exponents) / ratio, np.float32
    )


def _dequantize_weight(
    builder: Builder, weight: Weight, quantized: QuantizedWeight, target: Target
) -> Array:
    """Put the weight behind a DequantizeLinear, and return the scales that it was given."""
    node = builder.named[weight.node]
    values, scales = weight.from_matrix(quantized.values), quantized.scales[0]
    zeros = np.zeros(scales.shape, np.int8)
    if node.op_type not in target.per_channel:
        # Runtimes that have one scale a tensor want the same type as the activations.
        values, scales = (values.astype(np.int16) + 128).astype(np.uint8), np.array(scales[0])
        zeros = np.array(128, np.uint8)
    stored = builder.stored(node, values, "int8")
    builder.weights[weight.node] = str(stored.name)
    axis = {"axis": weight.order[-1]} if scales.ndim else {}
    floats = builder.add(node, "DequantizeLinear", [stored, scales, zeros], **axis)
    builder.set_input(node, weight.index, floats)
    return np.asarray(scales)


def _store_bias(
    builder: Builder,
    weight: Weight,
    bias: Array | None,
    weight_scales: Array,
    input_params: QuantParams,
    target: Target,
) -> None:
    """An integer kernel adds an int32 bias, at the input's scale times the weights'."""
    if bias is None or weight.bias_node or not target.integer_bias:
        builder.set_bias(weight, bias)
        return
    node = builder.named[weight.node]
    repeated = np.resize(weight_scales, bias.shape) if weight_scales.ndim else weight_scales
    scales = np.asarray(repeated * np.float32(input_params.scale))
    limits = np.iinfo(np.int32)
    integers = np.clip(np.rint(bias / scales.astype(np.float64)), limits.min, limits.max)
    axis = {"axis": 0} if scales.ndim else {}
    floats = builder.add(node, "DequantizeLinear", [integers.astype(np.int32), scales], **axis)
    builder.set_input(node, 2, floats)
