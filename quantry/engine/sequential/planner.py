"""Plans whose layers of few bits are solved in order, from the first to the last."""

import logging
from collections.abc import Callable

from quantry.catalog.forms import BLOCK_FORMS, FORMS
from quantry.engine.context import Context
from quantry.engine.data.samples import Samples
from quantry.engine.forms.solution import Solution
from quantry.engine.graph.layers import Layer
from quantry.engine.plan.plan import Mix, Plan, Selection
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
        """The planner's plan, solved in order if it has matmuls of under 8 bits."""
        found = next((solved for mix, solved in self._kept if mix == selection.mix), None)
        if found is None:
            found = self._solve(selection.mix, advance)
            self._kept = [(selection.mix, found), *self._kept][:_PLANS_KEPT]
        return self._planner.plan(selection, (lambda _: None) if found else advance, solved=found)

    def solves_in_order(self, mix: Mix) -> bool:
        """Whether `plan` would."""
        bits = [FORMS[mix[layer]].weights.bits for layer in self._in_blocks(mix)]
        return len(bits) >= 2 and min(bits) < 8 and len(self._samples) >= HELD_OUT_EVERY

    def _in_blocks(self, mix: Mix) -> list[Layer]:
        names = {node.name for node in self._planner.rescaled.model.graph}
        return [
            layer
            for layer, form in mix.items()
            if form in BLOCK_FORMS
            and (layer.is_matmul or layer.is_table)
            and names.issuperset(layer.nodes)
        ]

    def _solve(self, mix: Mix, advance: Callable[[float], None]) -> dict[Layer, Solution]:
        if not self.solves_in_order(mix):
            return {}
        try:
            forms = {layer: mix[layer] for layer in self._in_blocks(mix)}
            return Walk(self._planner, forms, self._context).solve(self._samples, advance)
        except RuntimeRefusal as refusal:
            _log.warning("Solving in order failed.", exc_info=refusal)
            self._context.warn(
                "rewrites_skipped",
                f"The layers were not solved in order, because a part of the model does not run "
                f"alone: {refusal.message}",
            )
            return {}
