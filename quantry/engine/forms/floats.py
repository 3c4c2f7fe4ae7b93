"""The family `floats`: weights that stay floating-point numbers, in 32 bits or in 16."""

import numpy as np

from quantry.engine.algorithms.smoothquant import Design, Smoothing
from quantry.engine.calibration.workload import Workload
from quantry.engine.forms.builder import FLOAT, Builder
from quantry.engine.forms.interface import FormHandler, Surroundings
from quantry.engine.forms.problem import LayerProblem
from quantry.engine.forms.solution import Solution
from quantry.engine.graph.layers import Layer
from quantry.engine.tensors.arrays import Array

# float16 has 11 significant bits, so this is about the variance of its relative rounding error.
_FLOAT16_NOISE = 2.0**-22 / 6
# Multiples of that noise: a judgement, with room for sums that are themselves made in float16.
_STORED_ONLY, _COMPUTED_TOO = 2, 8


class FloatsHandler(FormHandler):
    """Handles `float`, `fp16` and `fp16-folded`."""

    def applies(self, problem: LayerProblem) -> bool:
        return True

    def design(self, problem: LayerProblem) -> Design:
        if self.row.weights.bits == 32:
            return Design(Smoothing(), 0.0)
        signal = np.square(problem.sampled_columns).mean(0) @ problem.row_costs * problem.columns
        roundings = _STORED_ONLY if self.row.folded else _COMPUTED_TOO
        return Design(Smoothing(), float(signal) * _FLOAT16_NOISE * roundings)

    def solve(self, problem: LayerProblem, design: Design, least_scales: Array | None) -> Solution:
        return Solution(self.row.name)

    def stored_bytes(self, problem: LayerProblem) -> float:
        # Only behind a Cast can a tied table and its matmul read the same constant.
        copies = 2 if problem.layer.table and not self.row.folded else 1
        return problem.layer.size * copies * self.row.weights.bits / 8

    def time(self, problem: LayerProblem, work: Workload) -> float:
        return work.multiply_adds * self.row.matmul_time

    def emit(
        self, builder: Builder, layer: Layer, solution: Solution, around: Surroundings
    ) -> None:
        """Nodes that also compute in float16 are converted together later, to share their Casts."""
        for weight in layer.members if self.row.folded else ():
            node = builder.named[weight.node]
            values = builder.stored_either_way(node, weight.array.astype(np.float16), "float16")
            builder.set_input(node, weight.index, builder.add(node, "Cast", [values], to=FLOAT))
