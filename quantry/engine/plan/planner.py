"""From a form for each layer to a whole plan, reusing one profile and every solved layer."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import onnx_ir as ir

from quantry.catalog.forms import FORMS, STATIC_FORMS, Form
from quantry.catalog.targets import Target
from quantry.engine.calibration.hessians import InputStatistics
from quantry.engine.calibration.observe import Profile
from quantry.engine.calibration.workload import Workload
from quantry.engine.compute.algebra import Algebra
from quantry.engine.compute.checkpoints import NOWHERE, Checkpoints
from quantry.engine.compute.parallel import ordered_map
from quantry.engine.forms.problem import LayerProblem
from quantry.engine.forms.solution import Solution
from quantry.engine.graph.layers import Layer
from quantry.engine.graph.sharing import families
from quantry.engine.plan.constraints import Constraints
from quantry.engine.plan.half_precision import float16_nodes
from quantry.engine.plan.options import Options, input_peak, widest_placement
from quantry.engine.plan.placement import Group, Placement, Placer
from quantry.engine.plan.plan import Mix, Plan, Selection
from quantry.engine.plan.propagation import propagate
from quantry.engine.plan.rescalings import RescaledModel
from quantry.engine.plan.solver import LayerSolver
from quantry.engine.plan.tensor_params import TensorParams

# Past so many results, copying them apart again costs more than one matmul saves: a rough figure
# for ONNX Runtime on x86.
_MOST_MERGED_OUTPUTS = 80_000


@dataclass(frozen=True)
class Planner:
    """Predicts the noise of any layer in any of its forms, and makes a plan of any mix."""

    prepared: ir.Model
    """The model that a plan is applied to."""
    rescaled: RescaledModel
    constraints: Constraints
    options: Options
    settled_reasons: Mapping[Layer, str]
    """Why a layer has only one option."""
    profile: Profile
    statistics: Mapping[Layer, InputStatistics]
    work: Mapping[Layer, Workload]
    rotated: bool | None = None
    """Whether the residual stream was rotated. None unless the model is meant for few bits."""
    delicate: frozenset[str] = frozenset()
    """The layers that were added or cut off for few bits, in order to keep 8 themselves."""
    algebra: Algebra = field(default_factory=Algebra)
    saved: Checkpoints = NOWHERE

    @property
    def target(self) -> Target:
        """What the model is made for."""
        return self.constraints.target

    def plan(
        self,
        selection: Selection,
        advance: Callable[[float], None] = lambda _: None,
        sketch: bool = False,
        solved: Mapping[Layer, Solution] | None = None,
    ) -> Plan:
        """Place a mix, and solve those of its layers that are not `solved` already.

        A sketch runs as fast and is quicker to make, but less exact.
        """
        mix, params, solvers = selection.mix, self._tensor_params, self._solvers
        placement = widest_placement(self._placer, {layer: [form] for layer, form in mix.items()})
        nodes = propagate(
            placement.groups, params, params.is_fixed, self.target.concat_shares_parameters
        )

        def solve(layer: Layer) -> Solution:
            if solved and layer in solved:
                return solved[layer]
            if sketch:
                return solvers[layer].sketch(mix[layer])
            calibrated = mix[layer] in STATIC_FORMS
            scales = [nodes[w.node].inputs[0].scale for w in layer.weights if calibrated]
            return solvers[layer].solve(mix[layer], min(scales, default=None))

        solutions = {}
        largest_first = sorted(mix, key=lambda layer: -layer.size)
        for layer, solution in zip(
            largest_first, ordered_map(solve, largest_first, ahead=len(mix)), strict=True
        ):
            solutions[layer] = solution
            advance(len(solutions) / len(mix))

        asked = dict.fromkeys(self.constraints.binarisation.replaced, False)
        asked |= {name: mix[one] == "fp16" for one in mix for name in one.nodes}
        half, too_large = float16_nodes(
            self.rescaled.model, asked, self.constraints.choices, self.profile
        )
        for layer in mix:
            if mix[layer] == "fp16" and layer.name not in half:
                solutions[layer] = Solution("float")
        unplaced = {name: why for name, why in placement.reasons.items() if name not in half}
        return Plan(
            self.target,
            {layer: solutions[layer] for layer in mix},
            nodes,
            half - set(nodes),
            unplaced | self._layer_reasons(selection, solutions) | too_large,
            frozenset(one for one in mix if self.work[one].outputs <= _MOST_MERGED_OUTPUTS),
            self.rescaled.rescalings,
        )

    def unified(self, mix: Mix) -> Mix:
        """Give layers that share weights the most accurate of their forms that all can take."""
        unified = dict(mix)
        for family in filter(lambda family: len(family) > 1, families(mix)):
            chosen = dict.fromkeys(mix[layer] for layer in family)
            noises = {
                form: sum(self.noise(layer, form) for layer in family)
                for form in chosen
                if len(chosen) > 1 and all(form in self.options[layer] for layer in family)
            }
            if noises:
                unified |= dict.fromkeys(family, min(noises, key=noises.__getitem__))
        return unified

    def problem(self, layer: Layer) -> LayerProblem:
        """The layer as a form's handler takes it."""
        return self._solvers[layer].problem

    def solution(self, layer: Layer, form: Form) -> Solution:
        """The layer solved by itself, in a form that needs no calibrated ranges."""
        return self._solvers[layer].solve(form)

    def noise(self, layer: Layer, form: Form) -> float:
        """The squared error that the layer is predicted to add to a row of its output."""
        noise = self._solvers[layer].design(form).noise
        if form in STATIC_FORMS and layer.input:
            group = self._own_groups[layer.name]
            bits = FORMS[form].activations.bits
            scales = [
                self._tensor_params.weighted_step(ends[0], bits) if ends else 0.0
                for ends in (group.inputs, group.outputs)
            ]
            noise += self.problem(layer).activation_noise(*scales)
        return noise

    def follows_a_convolution(self, layer: Layer) -> bool:
        """Whether the layer's input can come as integers, which saves converting it."""
        return layer.input in self.widest.after_convolutions

    def result_of(self, layer: Layer) -> str | None:
        """The tensor that a calibrated layer rounds on its way out, if there is one."""
        return next((v.name for v in self._own_groups[layer.name].outputs.values()), None)

    @cached_property
    def widest(self) -> Placement:
        """The placement in which every layer that can be calibrated is."""
        return widest_placement(self._placer, self.options)

    def _layer_reasons(
        self, selection: Selection, solutions: Mapping[Layer, Solution]
    ) -> dict[str, str]:
        """The reasons of the layers that compute in float, or that were refused fewer bits."""
        settled = self.settled_reasons.items()
        reasons = dict(selection.reasons)
        reasons |= {one: why for one, why in settled if selection.mix.get(one) in self.options[one]}
        found = {
            name: reasons[layer]
            for layer, form in selection.mix.items()
            if layer in reasons and not FORMS[form].needs_no_reason
            for name in layer.nodes
        }
        for layer, solution in solutions.items():
            if not (layer.table and solution.weights):
                continue
            if solution.table is None:
                found[layer.table.node] = f"Target {self.target.name} has no int8 form for a table."
            elif FORMS[solution.table.form].needs_no_reason:
                found.pop(layer.table.node, None)
        return found | dict(self.constraints.binarisation.reasons)

    @cached_property
    def _placer(self) -> Placer:
        return Placer(self.rescaled.model, self.options, self.constraints, self.profile)

    @cached_property
    def _own_groups(self) -> dict[str | None, Group]:
        return {group.node.name: group for group in self.widest.groups}

    @cached_property
    def _tensor_params(self) -> TensorParams:
        return TensorParams(self.rescaled.model, self.profile, self.constraints)

    @cached_property
    def _solvers(self) -> dict[Layer, LayerSolver]:
        problems = (self.constraints.problem(one, self.statistics.get(one)) for one in self.options)
        return {
            one.layer: LayerSolver(
                replace(one, algebra=self.algebra, input_peak=input_peak(one.layer, self.profile)),
                self.saved,
            )
            for one in problems
        }
