"""The family `binary`: one-bit weights, on activations of one or two bits."""

import onnx_ir as ir

from quantry.engine.algorithms.binarisation.solutions import PackedLayer
from quantry.engine.algorithms.smoothquant import Design, Smoothing
from quantry.engine.calibration.workload import Workload
from quantry.engine.forms.builder import Builder
from quantry.engine.forms.interface import FormHandler, Surroundings
from quantry.engine.forms.overheads import WRAPPING_BYTES
from quantry.engine.forms.problem import LayerProblem
from quantry.engine.forms.solution import Solution
from quantry.engine.graph.inspect import source
from quantry.engine.graph.layers import Layer
from quantry.engine.tensors.arrays import Array


class BinaryHandler(FormHandler):
    """Handles `a2w1` and `a1w1`.

    Whether a layer can take them is known only once it has been fitted, so the problem comes with
    the result of `algorithms.binarisation`.
    """

    def applies(self, problem: LayerProblem) -> bool:
        return problem.packed is not None and problem.packed.form == self.row.name

    def design(self, problem: LayerProblem) -> Design:
        return Design(Smoothing(), _packed(problem).noise)

    def solve(self, problem: LayerProblem, design: Design, least_scales: Array | None) -> Solution:
        packed = _packed(problem)
        return Solution(
            self.row.name, packed=packed, steps=packed.steps, parameters=packed.parameters
        )

    def stored_bytes(self, problem: LayerProblem) -> float:
        binary = _packed(problem).binary
        return WRAPPING_BYTES + binary.weights.nbytes + binary.scale.nbytes

    def time(self, problem: LayerProblem, work: Workload) -> float:
        return work.multiply_adds * self.row.matmul_time

    def emit(
        self, builder: Builder, layer: Layer, solution: Solution, around: Surroundings
    ) -> None:
        (weight,), packed = layer.weights, solution.packed
        assert packed is not None
        node, last = builder.named[weight.node], builder.named[weight.bias_node or weight.node]
        x = _upstream(source(node), packed.input)
        builder.packed_writer.write(packed.binary, node, x, last.outputs[0])


def _packed(problem: LayerProblem) -> PackedLayer:
    assert problem.packed is not None
    return problem.packed


def _upstream(value: ir.Value, name: str) -> ir.Value:
    """The tensor of this name that the value is computed from, through a trained quantizer."""
    nearest_first = [value]
    for earlier in nearest_first:
        if earlier.name == name:
            return earlier
        if node := earlier.producer():
            nearest_first += [one for one in node.inputs if one and one not in nearest_first]
    raise LookupError(f"{value.name!r} is not computed from {name!r}")
