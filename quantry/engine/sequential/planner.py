"""Plans whose layers of few bits are solved again, from the first to the last."""

import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from quantry.catalog.forms import BLOCK_FORMS, FORMS
from quantry.engine.context import Context
from quantry.engine.data.samples import Samples
from quantry.engine.forms.solution import Solution
from quantry.engine.graph.layers import Layer
from quantry.engine.plan.plan import Plan, Selection
from quantry.engine.plan.planner import Planner
from quantry.engine.sequential.rows import HELD_OUT_EVERY
from quantry.engine.sequential.walk import Walk
from quantry.errors import RuntimeRefusal

_log = logging.getLogger(__name__)

# A search tries a few mixes, and mostly takes one of the last two.
_PLANS_KEPT = 2


class SequentialPlanner:
    """Makes the plans that are handed out, which take longer than a `Planner`'s."""

    def __init__(self, planner: Planner, samples: Samples, context: Context) -> None:
        self._planner, self._samples, self._context = planner, samples, context
        self._kept: list[tuple[object, dict[Layer, Solution]]] = []

    def plan(self, selection: Selection, advance: Callable[[float], None] = lambda _: None) -> Plan:
        """The planner's plan, solved again in order if it has matmuls of under 8 bits."""
        plan = self._planner.plan(selection)
        found = next((solved for mix, solved in self._kept if mix == selection.mix), None)
        if found is None:
            found = self._solve(plan, advance)
            self._kept = [(selection.mix, found), *self._kept][:_PLANS_KEPT]
        return replace(plan, layers={**plan.layers, **found})

    def _solve(self, plan: Plan, advance: Callable[[float], None]) -> dict[Layer, Solution]:
        model = self._planner.rescaled.model
        nodes = {str(node.name): node for node in model.graph}
        layers = [
            layer
            for layer, solution in plan.layers.items()
            if solution.form in BLOCK_FORMS
            and (layer.is_matmul or layer.is_table)
            and nodes.keys() >= set(layer.nodes)
        ]
        fewest_bits = min((FORMS[plan.layers[one].form].weights.bits for one in layers), default=8)
        if len(layers) < 2 or fewest_bits >= 8 or len(self._samples) < HELD_OUT_EVERY:
            return {}
        try:
            with TemporaryDirectory(dir=self._context.scratch) as folder:
                walk = Walk(self._planner, plan, layers, nodes, Path(folder))
                return walk.solve(self._samples, self._context, advance)
        except RuntimeRefusal as refusal:
            _log.warning("Solving in order failed.", exc_info=refusal)
            self._context.warn(
                "rewrites_skipped",
                f"The layers were not solved in order, because a part of the model does not run "
                f"alone: {refusal.message}",
            )
            return {}
