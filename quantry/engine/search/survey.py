"""Measuring what a choice of forms rests on, and the choice that a named scheme makes."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from quantry.catalog.forms import FLOAT_FORMS, INTEGER_FORMS, Form
from quantry.engine.evaluation.job_inputs import JobInputs
from quantry.engine.graph.layers import Layer
from quantry.engine.plan.options import Options
from quantry.engine.plan.planner import Mix, Planner
from quantry.engine.search.costs import Times, estimate_times
from quantry.engine.search.sensitivity import measure_sensitivities, samples_wanted
from quantry.engine.search.tradeoffs import Tradeoffs, restricted

# A named scheme has no budget to spend, so it buys accuracy wherever 1% of time gains this much.
_DB_FOR_A_PERCENT = 0.3


@dataclass(frozen=True)
class Survey:
    planner: Planner
    intake: JobInputs

    @cached_property
    def estimated_times(self) -> dict[Layer, Times]:
        return {
            layer: estimate_times(layer, load, self.planner.target)
            for layer, load in self.planner.work.items()
        }

    def sensitivities(
        self,
        options: Options,
        probed: Callable[[Form], bool],
        advance: Callable[[float], None],
        hurried: bool = False,
    ) -> dict[Layer, float]:
        """Each layer is tried in the most accurate of its forms that are `probed`.

        With no time or no way to try them, all layers are taken to matter alike.
        """
        planner, calibration = self.planner, self.intake.splits.calibration
        lossy = restricted(options, lambda form: form != "float")
        # Weights that were trained in 16 bits lose nothing in float16, which would show nothing.
        lossy = restricted(restricted(lossy, lambda form: form not in FLOAT_FORMS), probed)
        probe = {
            layer: min(forms, key=lambda form: planner.noise(layer, form))
            for layer, forms in lossy.items()
            if forms[0] != "float"
        }
        products = sum(
            one.forms["float"] + one.enter + one.around for one in self.estimated_times.values()
        )
        samples = calibration.first(samples_wanted(len(probe), products))
        if hurried or (judge := self.intake.judge(samples)) is None:
            return {one: 1e-4 / max(planner.noise(one, form), 1e-30) for one, form in probe.items()}
        return measure_sensitivities(planner, probe, judge, samples, self.intake.context, advance)

    def balanced_mix(self) -> Mix:
        """Integers wherever the scheme has them, in their best forms that are worth the time."""
        options = {layer: self._without_a_budget(layer) for layer in self.planner.options}
        if all(len(forms) == 1 for forms in options.values()) or not self.planner.moments:
            return {layer: forms[0] for layer, forms in options.items()}
        advance = self.intake.context.stage("weigh layers", 0.5, 0.75)
        sensitivities = self.sensitivities(options, INTEGER_FORMS.__contains__, advance)
        tradeoffs = Tradeoffs(self.planner, sensitivities, self.estimated_times, "latency")
        return min(
            tradeoffs.frontier(options),
            key=lambda one: one.noise_db + 100 * _DB_FOR_A_PERCENT * math.log(one.time),
        ).mix

    def _without_a_budget(self, layer: Layer) -> list[Form]:
        forms, choice = list(self.planner.options[layer]), self.planner.choices[layer.name]
        forms = [form for form in forms if form in INTEGER_FORMS] or forms[:1]
        if "static" in forms and "dynamic" in forms:
            return ["static"]
        # A Conv's kernel rounds its output too, which is for nothing if float reads it.
        if forms == ["static"] and choice.scheme == "int8" and not choice.form and layer.window:
            ends_a_region = self.planner.result_of(layer) not in self.planner.widest.read
            if ends_a_region and "w8-folded" in self.planner.target.forms:
                return ["static", "w8-folded"]
        return forms
