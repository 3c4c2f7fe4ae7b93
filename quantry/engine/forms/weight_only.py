"""What the families share that store integer weights with a scale for each output channel."""

from quantry.engine.algorithms.smoothquant import Design
from quantry.engine.calibration.workload import Workload
from quantry.engine.forms.interface import FormHandler
from quantry.engine.forms.problem import LayerProblem
from quantry.engine.forms.solution import Solution
from quantry.engine.forms.weight_noise import channel_noise, weight_only_design
from quantry.engine.forms.weight_solver import channel_bytes, channel_rounder, solve_weights
from quantry.engine.tensors.arrays import Array


class WeightOnlyHandler(FormHandler):
    """Solves integer weights for a layer that computes in float. Subclasses write them."""

    def applies(self, problem: LayerProblem) -> bool:
        return True

    def design(self, problem: LayerProblem) -> Design:
        return weight_only_design(problem, channel_noise(problem, self.row.weights.largest))

    def solve(self, problem: LayerProblem, design: Design, least_scales: Array | None) -> Solution:
        rounder = channel_rounder(self.row, problem)
        return solve_weights(self.row, problem, design.smoothing, rounder, at_run_time=False)

    def stored_bytes(self, problem: LayerProblem) -> float:
        return channel_bytes(self.row, problem)

    def time(self, problem: LayerProblem, work: Workload) -> float:
        return work.multiply_adds * self.row.matmul_time
