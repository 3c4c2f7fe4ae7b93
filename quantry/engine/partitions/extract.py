"""The connected groups of allowed nodes in a model's main graph, which must be in running order."""

import gc
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import onnx_ir as ir

from quantry.engine.graph.inspect import subgraphs
from quantry.engine.partitions import grouping
from quantry.errors import InputError
from quantry.files.wording import listed

Allowed = Callable[[ir.Node], bool]


@dataclass(frozen=True)
class NodeGroup:
    """A connected group of nodes, with the values that cross its border."""

    nodes: list[ir.Node]
    inputs: list[ir.Value]
    """The values read inside and made outside, with constants and what subgraphs capture."""
    outputs: list[ir.Value]
    """The values made inside that are read outside, are read by nothing, or are ends."""


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Pause the garbage collector, which would walk the whole model again and again for nothing."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_collector_paused()
def partitions(
    model: ir.Model, allowed: Allowed, ends: Sequence[str] = (), runnable: bool = False
) -> list[NodeGroup]:
    """The connected groups of allowed nodes. The model's outputs count as `ends` too.

    Runnable groups are split until none both feeds and needs another node, and come in order.
    """
    wiring = Wiring(model.graph, ends)
    chosen = [allowed(node) for node in wiring.nodes]
    groups = (grouping.acyclic if runnable else grouping.connected)(chosen, wiring.edges)
    return [wiring.partition(group) for group in members(groups) if chosen[group[0]]]


def members(groups: Sequence[int]) -> list[list[int]]:
    """The vertices in each group."""
    found: list[list[int]] = [[] for _ in range(max(groups, default=-1) + 1)]
    for vertex, group in enumerate(groups):
        found[group].append(vertex)
    return found


class Wiring:
    """Which node of a graph reads which, with the nodes numbered in their order."""

    def __init__(self, graph: ir.Graph, ends: Collection[str] = ()) -> None:
        self.nodes = list(graph)
        self.reads = [_reads(node) for node in self.nodes]
        self.makers = {v: index for index, node in enumerate(self.nodes) for v in node.outputs}
        self.readers: dict[ir.Value, list[int]] = {}
        self.edges: list[tuple[int, int]] = []
        for index, values in enumerate(self.reads):
            for value in values:
                if value in self.makers:
                    self.readers.setdefault(value, []).append(index)
                    self.edges.append((self.makers[value], index))
        self._ends = {value.name for value in graph.outputs}.union(ends)
        known = {value.name for value in (*graph.inputs, *self.makers) if value.name}
        if unknown := [end for end in ends if end not in known and end not in graph.initializers]:
            raise InputError(
                "unknown_tensor",
                f"The model's main graph has no tensor {listed(unknown)}. An end names a tensor, "
                f"not a node. The outputs are {listed(v.name or '' for v in graph.outputs)}.",
            )

    def partition(self, group: Sequence[int]) -> NodeGroup:
        """The nodes with these numbers as a group."""
        inside = set(group)
        nodes = [self.nodes[index] for index in group]
        read = dict.fromkeys(value for index in group for value in self.reads[index])
        return NodeGroup(
            nodes,
            [value for value in read if self.makers.get(value) not in inside],
            [
                value
                for node in nodes
                for value in node.outputs
                if value.name and (value not in read or self._is_wanted(value, inside))
            ],
        )

    def _is_wanted(self, value: ir.Value, inside: set[int]) -> bool:
        return value.name in self._ends or not inside.issuperset(self.readers[value])


def _reads(node: ir.Node) -> list[ir.Value]:
    """A node's inputs, and what its subgraphs take from the graph around it."""
    found = [value for value in node.inputs if value is not None]
    bodies = list(subgraphs(node))
    while bodies:
        for inner in bodies.pop():
            found += [v for v in inner.inputs if v is not None and v.graph is node.graph]
            bodies += subgraphs(inner)
    return list(dict.fromkeys(found))
