"""Running the float and the quantized model side by side, a few nodes at a time."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import onnx_ir as ir

from quantry.engine.compute.checkpoints import plain_data
from quantry.engine.compute.parallel import ordered_map
from quantry.engine.compute.spill import spilled
from quantry.engine.context import Context
from quantry.engine.graph.inspect import constant
from quantry.engine.partitions.block_session import describe_inputs
from quantry.engine.partitions.extract import NodeGroup, Wiring
from quantry.engine.partitions.parts import standalone
from quantry.engine.tensors.arrays import Array, Feed


@plain_data
class Pair(NamedTuple):
    """A tensor's value on each sample, in both models. Until they differ it is one list."""

    exact: Sequence[Array]
    rounded: Sequence[Array]


State = tuple[list[int], dict[str, Pair]]
"""The nodes that have yet to run, and the tensors that are held for them."""


class PairedRun:
    """Computes tensors of the main graph on request, and holds only those that are still needed.

    The caller computes the `own` nodes, which are all that the two models differ in. So every
    session here is small, and serves both models.
    """

    def __init__(
        self,
        model: ir.Model,
        feeds: Sequence[Feed],
        own: Collection[ir.Node],
        wanted: Collection[ir.Node],
        context: Context,
    ) -> None:
        """Only the inputs of the `own` and the `wanted` nodes can be asked for."""
        self._model, self._context, self._count = model, context, len(feeds)
        self._wiring = wiring = Wiring(model.graph)
        self._places = {node: place for place, node in enumerate(wiring.nodes)}
        self._own = {self._places[node] for node in own}
        self._pending = set(self._places.values())
        ends = {self._places[node] for node in (*own, *wanted)}
        self._pending = ends | self._before(v for place in ends for v in wiring.reads[place])
        self._held: dict[ir.Value, Pair] = {}
        for value in model.graph.inputs:
            if value.name in feeds[0]:
                arrays = [spilled(feed[value.name]) for feed in feeds]
                self._held[value] = Pair(arrays, arrays)

    @property
    def state(self) -> State:
        """All that another run of the same model needs, in order to go on from here."""
        return sorted(self._pending), {str(value.name): pair for value, pair in self._held.items()}

    def resume(self, state: State) -> None:
        """Go on from where another run was."""
        named = {value.name: value for value in (*self._model.graph.inputs, *self._wiring.makers)}
        self._pending = set(state[0])
        self._held = {named[name]: pair for name, pair in state[1].items()}

    def can_compute(self, value: ir.Value) -> bool:
        """Whether the caller has given everything that the value depends on."""
        return self._own.isdisjoint(self._before([value]))

    def compute(self, value: ir.Value) -> Pair:
        """Run the nodes that the value still needs."""
        if value in self._held:
            return self._held[value]
        if (array := constant(value)) is not None:
            arrays = [array] * self._count
            return Pair(arrays, arrays)
        places = sorted(self._before([value]))
        self._pending.difference_update(places)
        group = self._wiring.partition(places)
        made = [one for node in group.nodes for one in node.outputs if self._is_needed(one)]
        self._held |= zip(made, self._run(NodeGroup(group.nodes, group.inputs, made)), strict=True)
        self._forget()
        return self._held[value]

    def is_read(self, node: ir.Node) -> bool:
        """Whether anything that may be asked for depends on the node."""
        return self._is_needed(node.outputs[0])

    def give(self, nodes: Sequence[ir.Node], result: Pair | None) -> None:
        """Hand in what the last of these `own` nodes computes, if it is read."""
        self._pending.difference_update(self._places[node] for node in nodes)
        if result:
            self._held[nodes[-1].outputs[0]] = result
        self._forget()

    def _run(self, group: NodeGroup) -> list[Pair]:
        given = {str(one.name): self._held[one] for one in group.inputs if one in self._held}
        model = standalone(self._model, group)
        describe_inputs(model, {name: pair.exact[0] for name, pair in given.items()})
        session = self._context.open(model)

        def outputs(side: int) -> list[Sequence[Array]]:
            feeds = ({n: pair[side][i] for n, pair in given.items()} for i in range(self._count))
            return list(
                zip(
                    *ordered_map(lambda feed: [*map(spilled, session.run(feed))], feeds),
                    strict=True,
                )
            )

        exact = outputs(0)
        differ = any(pair.exact is not pair.rounded for pair in given.values())
        return list(map(Pair, exact, outputs(1) if differ else exact))

    def _before(self, values: Iterable[ir.Value]) -> set[int]:
        """The nodes that have yet to run for these values."""
        found, waiting = set[int](), list(values)
        while waiting:
            place = self._wiring.makers.get(waiting.pop())
            if place is not None and place in self._pending and place not in found:
                found.add(place)
                waiting += self._wiring.reads[place]
        return found

    def _is_needed(self, value: ir.Value) -> bool:
        return not self._pending.isdisjoint(self._wiring.readers.get(value, ()))

    def _forget(self) -> None:
        self._held = {
            value: pair
            for value, pair in self._held.items()
            if value.is_graph_input() or self._is_needed(value)
        }
