"""From a form for each layer to a whole plan, reusing one profile and every solved layer."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import onnx_ir as ir

from quantry.catalog.forms import FORMS, STATIC_FORMS, Form
from quantry.catalog.targets import Target
from quantry.engine.calibration.hessians import InputStatistics
from quantry.engine.calibration.observe import Profile
from quantry.engine.calibration.workload import Workload
from quantry.engine.compute.parallel import ordered_map
from quantry.engine.graph.layers import Layer
from quantry.engine.graph.sharing import families
from quantry.engine.plan.choices import Choice, Choices
from quantry.engine.plan.half_precision import half_nodes
from quantry.engine.plan.options import Options, calibrated_bits
from quantry.engine.plan.placement import Group, Placement, Placer
from quantry.engine.plan.plan import Plan, Solution
from quantry.engine.plan.propagation import propagate
from quantry.engine.plan.solver import LayerSolver
from quantry.engine.plan.tensor_params import OwnGrids
from quantry.engine.tensors.arrays import Array

Mix = Mapping[Layer, Form]

# Past this, copying the results apart again costs more than one product saves.
_MOST_MERGED_OUTPUTS = 80_000


@dataclass(frozen=True)
class Planner:
    model: ir.Model
    target: Target
    default: Choice
    choices: Choices
    options: Options
    profile: Profile
    moments: Mapping[Layer, InputStatistics]
    gains: Mapping[str, Array]
    """What equalisation and levelling multiplied each tensor by, shaped to broadcast against it."""
    work: Mapping[Layer, Workload]
    levelled: frozenset[str]
    """The products whose columns a Mul restores."""

    def plan(
        self, mix: Mix, advance: Callable[[float], None] = lambda _: None, sketch: bool = False
    ) -> Plan:
        """A sketch runs as fast as the real thing and is much quicker to make, but less exact."""
        placement = widest_placement(self.placer, {layer: [form] for layer, form in mix.items()})
        grids, solvers = self._grids, self._solvers
        sites = propagate(
            placement.groups, grids, grids.is_fixed, self.target.concat_shares_parameters
        )

        def solve(layer: Layer) -> Solution:
            if sketch:
                return solvers[layer].sketch(mix[layer])
            calibrated = mix[layer] in STATIC_FORMS
            scales = [sites[w.node].inputs[0].scale for w in layer.weights if calibrated]
            return solvers[layer].solve(mix[layer], min(scales, default=None))

        solutions = {}
        largest_first = sorted(mix, key=lambda layer: -layer.size)
        for layer, solution in zip(
            largest_first, ordered_map(solve, largest_first, ahead=len(mix)), strict=True
        ):
            solutions[layer] = solution
            advance(len(solutions) / len(mix))

        in_half = {name: mix[one] == "fp16" for one in mix for name in one.nodes}
        half, too_large = half_nodes(self.model, in_half, self.choices, self.profile)
        for layer in mix:
            if mix[layer] == "fp16" and layer.name not in half:
                solutions[layer] = Solution("float")
        layers = {layer: solutions[layer] for layer in mix}
        merged = frozenset(one for one in mix if self.work[one].outputs <= _MOST_MERGED_OUTPUTS)
        reasons = placement.reasons | too_large
        return Plan(self.target, layers, sites, half - set(sites), reasons, merged)

    def unified(self, mix: Mix) -> Mix:
        """Layers that share weights take the most accurate of their forms that all of them can."""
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

    def noise(self, layer: Layer, form: Form) -> float:
        """The squared error that the layer is predicted to add to a row of its output."""
        model = self._solvers[layer].noise
        noise = model.design(form).noise
        if form in STATIC_FORMS and layer.input:
            group = self._own_groups[layer.name]
            steps = [
                self._grids(ends[0], FORMS[form].activations.bits).scale if ends else 0.0
                for ends in (group.inputs, group.outputs)
            ]
            noise += model.activations(*steps)
        return noise

    def result_of(self, layer: Layer) -> str | None:
        """The tensor that a calibrated layer rounds on its way out, if any."""
        return next((v.name for v in self._own_groups[layer.name].outputs.values()), None)

    @cached_property
    def placer(self) -> Placer:
        return Placer(self.model, self.options, self.target, self.choices, self.profile)

    @cached_property
    def widest(self) -> Placement:
        return widest_placement(self.placer, self.options)

    @cached_property
    def _own_groups(self) -> dict[str | None, Group]:
        return {group.node.name: group for group in self.widest.groups}

    @cached_property
    def _grids(self) -> OwnGrids:
        return OwnGrids(self.profile, self.target, self.choices, self.default)

    @cached_property
    def _solvers(self) -> dict[Layer, LayerSolver]:
        return {
            layer: LayerSolver(
                layer, self.choices[layer.name], self.target, self.moments.get(layer)
            )
            for layer in self.options
        }


def widest_placement(placer: Placer, options: Options) -> Placement:
    """With every layer calibrated that has such a form among its options."""
    bits = {layer: calibrated_bits(forms) for layer, forms in options.items()}
    return placer.place({w.node: n for layer, n in bits.items() if n for w in layer.weights})
