"""What each mix of forms is predicted to lose in accuracy, and to cost in time and bytes."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from quantry.catalog.forms import STATIC_FORMS, Form
from quantry.engine.compute.parallel import ordered_map
from quantry.engine.forms.registry import HANDLERS
from quantry.engine.graph.layers import Layer
from quantry.engine.graph.sharing import families
from quantry.engine.plan.joint import JointPlanner
from quantry.engine.plan.options import Options
from quantry.engine.plan.plan import Mix
from quantry.engine.plan.planner import Planner
from quantry.engine.search.costs import LayerTimes
from quantry.engine.search.frontier import Menu, frontier, point
from quantry.schemas.recipe import Goal

# The weights of time and of bytes. The lesser is a judgement, and is only there to break ties.
_WEIGHTS: dict[Goal, tuple[float, float]] = {"latency": (1.0, 0.1), "size": (0.01, 1.0)}
# Accuracy is bought wherever 1% more time gains this many dB. It is a judgement, and the figures
# of the README rest on it: tests/fidelity guards them.
_DB_FOR_A_PERCENT = 0.3


@dataclass(frozen=True, eq=False)
class Prediction:
    """A mix, with the noise and the cost that it is predicted to have."""

    mix: Mix
    noise_db: float
    cost: float
    time: float
    bytes: float
    """The time and the bytes are shares of the float model's."""

    @property
    def balance(self) -> float:
        """Its noise and its time as one figure, for where no budget weighs them. Less is better."""
        return self.noise_db + 100 * _DB_FOR_A_PERCENT * math.log(self.time)


@dataclass(frozen=True)
class Tradeoffs:
    """Weighs the noise of each layer's forms against their time and bytes."""

    planner: Planner | JointPlanner
    sensitivities: Mapping[Layer, float]
    times: Mapping[Layer, LayerTimes]
    goal: Goal
    measured: Mapping[tuple[Layer, Form], float] = field(default_factory=dict)
    """Noises that were measured in that very form, and need no prediction."""

    def noise(self, layer: Layer, form: Form) -> float:
        """The noise that the layer adds to the model's outputs, as a share of their signal."""
        if (layer, form) in self.measured:
            return self.measured[layer, form]
        sensitivity = self.sensitivities.get(layer, 0.0)
        return sensitivity and sensitivity * self.planner.noise(layer, form)

    def _bytes(self, layer: Layer, form: Form) -> float:
        return HANDLERS[form].stored_bytes(self.planner.problem(layer))

    def stored_bytes(self, mix: Mix) -> float:
        """The bytes that the mix's weights are predicted to take."""
        return sum(self._bytes(family[0], mix[family[0]]) for family in families(mix))

    def frontier(self, options: Options) -> list[Prediction]:
        """The mixes that no other beats, from the cheapest to the most accurate."""
        time_weight, byte_weight = _WEIGHTS[self.goal]
        layers = list(options)
        noises = ordered_map(lambda one: [self.noise(one, f) for f in options[one]], layers)
        noise_rows = dict(zip(layers, map(np.array, noises), strict=True))
        joined = set(filter(self.planner.follows_a_convolution, layers))
        all_time = sum(one.forms["float"] + one.around for one in self.times.values())
        sharers = {layer: len(family) for family in families(layers) for layer in family}
        all_bytes = sum(self._bytes(layer, "float") / sharers[layer] for layer in layers)

        def menus(for_time: float, for_bytes: float) -> list[Menu]:
            made, leaving = [], 0.0
            for layer in layers:
                times, forms = self.times[layer], options[layer]
                calibrated = np.array([form in STATIC_FORMS for form in forms])
                taken = np.array([times.forms[form] for form in forms]) + times.around
                taken += calibrated * (times.enter + times.leave)
                stored = np.array([self._bytes(layer, form) for form in forms])
                if for_time and self.goal == "latency":  # accuracy is not spent on bytes alone
                    stored = np.maximum(stored, layer.size)
                saving = (times.enter + leaving) * (layer in joined) * for_time / all_time
                costs = (
                    taken * for_time / all_time + stored / sharers[layer] * for_bytes / all_bytes
                )
                made.append(Menu(noise_rows[layer], costs, calibrated, saving))
                leaving = times.leave
            return made

        in_time, in_bytes = menus(1, 0), menus(0, 1)
        return [
            Prediction(
                {
                    layer: options[layer][pick]
                    for layer, pick in zip(layers, one.picks, strict=True)
                },
                10 * math.log10(one.noise + 1e-30),
                one.cost,
                point(in_time, one.picks).cost,
                point(in_bytes, one.picks).cost,
            )
            for one in frontier(menus(time_weight, byte_weight))
        ]
