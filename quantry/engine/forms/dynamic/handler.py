"""Predicting and solving int8 matmuls whose input is quantized at run time."""

import numpy as np

from quantry.engine.algorithms.hadamard import mixing_design
from quantry.engine.algorithms.scale_migration import RoundingNoise
from quantry.engine.algorithms.smoothquant import Design, Smoothing, SmoothingProblem
from quantry.engine.algorithms.weight_params import usable_levels
from quantry.engine.calibration.hessians import block_count
from quantry.engine.calibration.workload import Workload
from quantry.engine.forms.builder import Builder
from quantry.engine.forms.dynamic.integer_matmul import multiply_dynamically
from quantry.engine.forms.dynamic.lstm import quantize_lstm
from quantry.engine.forms.dynamic.token_qdq import multiply_by_tokens
from quantry.engine.forms.interface import FormHandler, Surroundings
from quantry.engine.forms.overheads import NODE_TIME, PASS_TIME
from quantry.engine.forms.problem import LayerProblem
from quantry.engine.forms.rows import store_tied_table
from quantry.engine.forms.solution import Solution
from quantry.engine.forms.weight_noise import (
    channel_noise,
    unscaled_noise,
)
from quantry.engine.forms.weight_solver import channel_bytes, channel_rounder, solve_weights
from quantry.engine.graph.layers import Layer
from quantry.engine.tensors.arrays import Array

# With no statistics, the whole noise as a multiple of the weights' own. A judgement, which only
# has to rank a range for each token ahead of one for the tensor.
_UNCALIBRATED_NOISE = {"tensor": 8, "token": 3}
# The share of the extra passes' time that is left on a target that fuses them: a rough figure.
_FUSED_SHARE = 0.45
# The time of a multiply-add in so thin a matmul, relative to a large one: a rough figure.
_MIXING_TIME = 1.1


class DynamicHandler(FormHandler):
    """Handles `dynamic` and `per-token`, plain, with outliers, or mixed."""

    def applies(self, problem: LayerProblem) -> bool:
        if not self.row.mixed:
            return True
        # A tied table's rows would have to be mixed back, and a Hessian holds whole blocks.
        layer = problem.layer
        return not layer.table and layer.channels % (self.row.mixed * block_count(layer)) == 0

    def design(self, problem: LayerProblem) -> Design:
        largest = self.row.weights.largest
        if problem.statistics is None:
            noise = unscaled_noise(problem, channel_noise(problem, largest))
            multiple = _UNCALIBRATED_NOISE[str(self.row.activations.granularity)]
            return Design(Smoothing(mixed=self.row.mixed), noise * multiple)
        cost = problem.row_costs * problem.columns / 12 / usable_levels(largest) ** 2
        if size := self.row.mixed:
            known = problem.statistics, problem.row_energy, problem.sampled_columns, cost
            return mixing_design(*known, size, self.row.per_token)
        weights = RoundingNoise(np.abs(problem.sampled_columns), cost)
        smoothing = SmoothingProblem(
            problem.statistics,
            problem.row_energy,
            weights,
            problem.has_bias,
            may_shift=not problem.layer.is_non_negative,
        )
        return smoothing.design(self.row.per_token, self.row.outliers)

    def solve(self, problem: LayerProblem, design: Design, least_scales: Array | None) -> Solution:
        rounder = channel_rounder(self.row, problem)
        return solve_weights(self.row, problem, design.smoothing, rounder, at_run_time=True)

    def stored_bytes(self, problem: LayerProblem) -> float:
        return channel_bytes(self.row, problem)

    def time(self, problem: LayerProblem, work: Workload) -> float:
        # The counts of passes and of nodes follow what `integer_matmul` writes.
        inputs, outputs = work.inputs * PASS_TIME, work.outputs * PASS_TIME
        node = NODE_TIME * work.runs
        passes = inputs + 2 * node
        if self.row.per_token:
            passes += 1.5 * inputs + 0.8 * outputs + 10 * node
        if self.row.outliers:
            passes += 2.5 * outputs + 4 * node
        if self.row.mixed:
            passes += work.inputs * self.row.mixed * _MIXING_TIME + 4 * node
        share = _FUSED_SHARE if problem.target.fuses_elementwise else 1
        return work.multiply_adds * self.row.matmul_time + passes * share

    def emit(
        self, builder: Builder, layer: Layer, solution: Solution, around: Surroundings
    ) -> None:
        if not around.target.contrib:
            multiply_by_tokens(builder, layer, solution)
        elif layer.op == "LSTM":
            quantize_lstm(builder, layer, solution)
        else:
            multiply_dynamically(builder, layer, solution, around.merged)
        store_tied_table(builder, layer, solution)
