"""Predicting and solving weights that have a scale and a zero point for each block."""

from dataclasses import replace

import numpy as np

from quantry.engine.algorithms.gptq.fitting import LayerInputs, fit
from quantry.engine.algorithms.smoothquant import Design
from quantry.engine.algorithms.weight_params import block_params
from quantry.engine.calibration.workload import Workload
from quantry.engine.forms.blocks.widening import kernel_bits, planes
from quantry.engine.forms.blocks.writing import store_blocks, store_weight_blocks
from quantry.engine.forms.builder import Builder
from quantry.engine.forms.interface import FormHandler, Surroundings
from quantry.engine.forms.overheads import WRAPPING_BYTES
from quantry.engine.forms.problem import LayerProblem
from quantry.engine.forms.solution import QuantizedWeight, Solution
from quantry.engine.forms.weight_noise import block_noise, weight_only_design
from quantry.engine.forms.weight_solver import solve_weights
from quantry.engine.graph.layers import Layer
from quantry.engine.tensors.arrays import Array

# With fewer weights to an output, as in a depthwise Conv, the usual block is mostly padding.
_FEWEST_ROWS = 32
# A matmul has a kernel for blocks, so it takes them unless the padding outweighs its floats.
_FEWEST_ROWS_OF_A_MATMUL = 8


class BlocksHandler(FormHandler):
    """Handles `w2` to `w8`."""

    def applies(self, problem: LayerProblem) -> bool:
        layer, target = problem.layer, problem.target
        rows = [weight.shape[0] for weight in layer.weights]
        if target.whole_blocks and any(count % problem.block_size for count in rows):
            return False
        if layer.is_matmul:
            return min(rows) >= _FEWEST_ROWS_OF_A_MATMUL
        enough = layer.op == "Gather" or min(rows) >= _FEWEST_ROWS
        return enough and not target.blocks_for_matmuls_only

    def design(self, problem: LayerProblem) -> Design:
        noise_of = block_noise(problem, self.row.weights.bits, problem.block_size)
        return weight_only_design(problem, noise_of)

    def solve(self, problem: LayerProblem, design: Design, least_scales: Array | None) -> Solution:
        bits, block = self.row.weights.bits, problem.block_size

        def rounder(matrix: Array, inputs: LayerInputs | None) -> tuple[QuantizedWeight, bool]:
            importance = inputs.importance(problem.row_costs) if inputs else None
            params = block_params(matrix, bits, block, importance, problem.target.symmetric_only)
            values, by_gptq = fit(matrix, params, inputs)
            zero_points = (-params.lows).astype(np.uint8)
            values += np.repeat(zero_points, block, axis=0)[: len(values)]
            unsigned = values.astype(np.uint8)
            return QuantizedWeight(unsigned, params.scales, zero_points, bits, block), by_gptq

        at_run_time = not problem.layer.window
        solution = solve_weights(self.row, problem, design.smoothing, rounder, at_run_time)
        return replace(solution, parameters={**solution.parameters, "block_size": block})

    def stored_bytes(self, problem: LayerProblem) -> float:
        # A block holds its weights, a zero point as the kernel takes it, and a float16 scale.
        block, bits = problem.block_size, self.row.weights.bits
        each = (block * bits + kernel_bits(bits)) / 8 + 2
        wrapping = WRAPPING_BYTES * (1 + len(list(planes(bits))) if self.row.widened_to else 1)
        shapes = (weight.shape for weight in problem.layer.weights)
        return wrapping + sum(columns * -(-rows // block) * each for rows, columns in shapes)

    def time(self, problem: LayerProblem, work: Workload) -> float:
        # Only a matmul has a kernel for blocks. Other layers' blocks are unpacked at load.
        return work.multiply_adds * (self.row.matmul_time if problem.layer.is_matmul else 1)

    def emit(
        self, builder: Builder, layer: Layer, solution: Solution, around: Surroundings
    ) -> None:
        store_blocks(builder, layer, solution, around.target)
        if layer.table and solution.table:
            store_weight_blocks(builder, layer.table, solution.table.weight, around.target)
