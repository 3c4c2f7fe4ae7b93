"""Solving one layer in whichever forms are asked of it, each only once."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from quantry.catalog.forms import Form
from quantry.engine.algorithms.smoothquant import Design
from quantry.engine.compute.checkpoints import NOWHERE, Checkpoints, Value
from quantry.engine.forms.problem import LayerProblem
from quantry.engine.forms.registry import HANDLERS
from quantry.engine.forms.solution import Solution

# Half of int32, which leaves the other half to the kernel's own sum.
_LARGEST_BIAS = 2.0**30


class LayerSolver:
    """Remembers a layer's designs and solutions, which a search asks for again and again."""

    def __init__(self, problem: LayerProblem, saved: Checkpoints = NOWHERE) -> None:
        self.problem = problem
        # A float form has nothing to save, and a packed layer is solved already.
        self._saved = None if problem.packed else saved.given(problem.layer.nodes)
        self._designs: dict[Form, Design] = {}
        self._solved: dict[Form, Solution] = {}

    def design(self, form: Form) -> Design:
        """The layer's smoothing in this form, and its predicted noise."""
        if form not in self._designs:
            self._designs[form] = self._remembered(
                "design", form, lambda: HANDLERS[form].design(self.problem)
            )
        return self._designs[form]

    def solve(self, form: Form, input_scale: float | None = None) -> Solution:
        """Solve the layer. With a calibrated `input_scale`, its bias also has to fit int32."""
        if form not in self._solved:
            self._solved[form] = self._remembered(
                "solution",
                form,
                lambda: HANDLERS[form].solve(self.problem, self.design(form), None),
            )
        solution = self._solved[form]
        if input_scale is None or not self.problem.target.integer_bias:
            return solution
        biases = [
            np.zeros(weight.shape[1])
            if bias is None
            else np.abs(bias).reshape(-1, weight.shape[1]).max(0)
            for weight, bias in zip(self.problem.layer.weights, solution.biases, strict=True)
        ]
        least = np.concatenate(biases).astype(np.float64) / (input_scale * _LARGEST_BIAS)
        if (np.concatenate([one.scales[0] for one in solution.weights]) >= least).all():
            return solution
        return HANDLERS[form].solve(self.problem, self.design(form), least)

    def sketch(self, form: Form) -> Solution:
        """A solution that runs as fast as the real one, and is much quicker to make."""
        without_gptq = replace(self.problem, statistics=None)
        return self._solved.get(form) or HANDLERS[form].solve(without_gptq, self.design(form), None)

    def _remembered(self, kind: str, form: Form, compute: Callable[[], Value]) -> Value:
        if self._saved is None or form == "float":
            return compute()
        return self._saved.remembered((kind, form, self.problem.block_size), compute)
