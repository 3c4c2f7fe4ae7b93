"""A whole model as smaller ones that run one after another."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import onnx_ir as ir

from quantry.engine.graph.inspect import is_op, made_by, subgraphs
from quantry.engine.partitions import grouping
from quantry.engine.partitions.boundaries import describe_boundaries
from quantry.engine.partitions.extract import Allowed, NodeGroup, Wiring, members


@dataclass(frozen=True)
class Submodel:
    """A group of nodes as a model of its own."""

    model: ir.Model
    partition: NodeGroup
    taker: int | None
    """The index of the first predicate that allows its nodes, or None if none does."""


def split(
    model: ir.Model, takers: Sequence[Allowed], scratch: Path, ends: Sequence[str] = ()
) -> list[Submodel]:
    """Cut a model into each taker's runnable partitions and the rest, in running order.

    The model gains the types and shapes of its tensors.
    """
    wiring = Wiring(model.graph, ends)
    owners = [next((i for i, takes in enumerate(takers) if takes(n)), None) for n in wiring.nodes]
    found: list[tuple[NodeGroup, int | None]] = []
    for owner, run in groupby(_groups(wiring, owners, len(takers)), lambda g: owners[g[0]]):
        if owner is not None:
            found += [(wiring.partition(group), owner) for group in run]
        elif rest := sorted(i for group in run for i in group if not _is_copied(wiring.nodes[i])):
            found.append((wiring.partition(rest), None))
    if stored := [value for value in dict.fromkeys(model.graph.outputs) if value.is_initializer()]:
        found.append((NodeGroup([], stored, stored), None))
    describe_boundaries(model, [v for partition, _ in found for v in partition.outputs], scratch)
    return [Submodel(standalone(model, partition), partition, owner) for partition, owner in found]


def _groups(wiring: Wiring, owners: Sequence[int | None], takers: int) -> list[list[int]]:
    """Group the nodes taker by taker, so that no group is split for a later taker's sake."""
    groups = list(range(len(owners)))
    for taker in (*range(takers), None):
        chosen = [owners[group[0]] == taker for group in members(groups)]
        merged = grouping.acyclic(chosen, grouping.between(groups, wiring.edges))
        groups = [merged[group] for group in groups]
    return members(groups)


def _is_copied(node: ir.Node) -> bool:
    """Whether this is a Constant, of which every part gets its own copy."""
    return is_op(node, "Constant") and not node.outputs[0].is_graph_output()


def standalone(model: ir.Model, partition: NodeGroup) -> ir.Model:
    """A copy of the group as a model, with the constants and functions that it uses."""
    constants = [node for value in partition.inputs if (node := made_by(value, "Constant"))]
    fed = [
        value
        for value in partition.inputs
        if value.is_graph_input() or not (value.is_initializer() or made_by(value, "Constant"))
    ]
    view = ir.GraphView(
        fed,
        partition.outputs,
        nodes=[*constants, *partition.nodes],
        initializers=[value for value in partition.inputs if value.is_initializer()],
        opset_imports=dict(model.opset_imports),
        name=model.graph.name or "part",
    )
    return ir.Model(
        view.clone(),
        ir_version=model.ir_version,
        producer_name="quantry",
        functions=_called(model, partition.nodes),
    )


def _called(model: ir.Model, nodes: Iterable[ir.Node]) -> list[ir.Function]:
    found: dict[ir.OperatorIdentifier, ir.Function] = {}
    pending = list(nodes)
    while pending:
        node = pending.pop()
        pending += [inner for body in subgraphs(node) for inner in body]
        if (key := node.op_identifier()) in model.functions and key not in found:
            found[key] = model.functions[key]
            pending += found[key]
    return list(found.values())
