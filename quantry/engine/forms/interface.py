"""What every family of forms has to do. There is no default, so no form is taken for another."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from quantry.catalog.forms import FormRow
from quantry.catalog.targets import Target
from quantry.engine.algorithms.smoothquant import Design
from quantry.engine.calibration.workload import Workload
from quantry.engine.forms.builder import Builder
from quantry.engine.forms.problem import LayerProblem
from quantry.engine.forms.solution import Solution
from quantry.engine.graph.layers import Layer
from quantry.engine.graph.quant_params import QuantParams
from quantry.engine.tensors.arrays import Array


@dataclass(frozen=True)
class Surroundings:
    """What the plan has decided around a layer, which writing the layer depends on."""

    target: Target
    input_params: dict[str, QuantParams]
    """For each of the layer's nodes that has a calibrated input, that input's parameters."""
    output_params: dict[str, QuantParams]
    """The same for calibrated outputs."""
    merged: bool
    """The layer's matmuls, such as Q, K and V, are computed as one."""


class FormHandler(ABC):
    """Carries out one form. A subclass serves every row of its family."""

    def __init__(self, row: FormRow) -> None:
        self.row = row

    @abstractmethod
    def applies(self, problem: LayerProblem) -> bool:
        """Whether the layer's shape and the target allow the form, given that both list it."""

    @abstractmethod
    def design(self, problem: LayerProblem) -> Design:
        """Choose how to smooth the layer's input, and predict the noise that is left."""

    @abstractmethod
    def solve(self, problem: LayerProblem, design: Design, least_scales: Array | None) -> Solution:
        """Compute what is stored. `least_scales` is a floor under each output channel's scale."""

    @abstractmethod
    def stored_bytes(self, problem: LayerProblem) -> float:
        """Predict the bytes that the layer's weights take in the file."""

    @abstractmethod
    def time(self, problem: LayerProblem, work: Workload) -> float:
        """Predict the layer's time, in float32 multiply-adds, apart from its node's overhead."""

    @abstractmethod
    def emit(
        self, builder: Builder, layer: Layer, solution: Solution, around: Surroundings
    ) -> None:
        """Replace the float layer in the builder's model by the solved one."""
