"""Cutting a large model into blocks: runs of nodes that hold only a little of its weights."""

from collections.abc import Collection, Iterable

import numpy as np
import onnx_ir as ir

from quantry.engine.graph.inspect import draws_randomly, subgraphs
from quantry.engine.graph.storage import stored_tensors
from quantry.engine.partitions.extract import NodeGroup, Wiring

# Both are judgements, and count the weights as float32. A few copies of a smaller model fit any
# machine. A block is large enough that opening it costs little beside running it.
LARGE_BYTES, BLOCK_BYTES = 128 << 20, 64 << 20
_NO_TENSOR = ("Sequence", "Optional", "ZipMap")


def float32_bytes(model: ir.Model) -> int:
    """The bytes that the model's constants would take in float32."""
    return 4 * sum(tensor.size for tensor in stored_tensors(model))


def is_large(model: ir.Model) -> bool:
    """Whether the model is studied block by block."""
    return float32_bytes(model) > LARGE_BYTES


def blocks_of(graph: ir.Graph, together: Iterable[Collection[ir.Node]] = ()) -> list[NodeGroup]:
    """Cut a graph that is in running order, wherever the fewest tensors cross.

    The nodes of each set in `together` share a block. What constants alone determine is computed
    in every block that reads it. A block's outputs are those that the graph or a later block needs.
    """
    wiring = Wiring(graph)
    constant = _constant_nodes(wiring)
    helpers = [_feeding(wiring, place, constant) for place in range(len(wiring.nodes))]
    ends = set(graph.outputs)
    own = [
        place
        for place, node in enumerate(wiring.nodes)
        if place not in constant or not ends.isdisjoint(node.outputs)
    ]
    weights = [
        {v for one in (place, *helpers[place]) for v in wiring.reads[one] if v.is_initializer()}
        for place in own
    ]
    crossing = _crossing(wiring, own, constant, together)
    groups, start = [], 0
    while start < len(own):
        stop = _end_of_block(weights, crossing, start)
        places = {one for place in own[start:stop] for one in (place, *helpers[place])}
        group = wiring.partition(sorted(places))
        made = [value for place in own[start:stop] for value in wiring.nodes[place].outputs]
        last = own[stop - 1]
        needed = [v for v in made if v in ends or max(wiring.readers.get(v, [0])) > last]
        groups += [NodeGroup(group.nodes, group.inputs, needed)] * bool(needed)
        start = stop
    return groups


def _constant_nodes(wiring: Wiring) -> set[int]:
    found: set[int] = set()
    for place, node in enumerate(wiring.nodes):
        fixed = (
            wiring.makers.get(value) in found
            or (value.is_initializer() and not value.is_graph_input())
            for value in wiring.reads[place]
        )
        if all(fixed) and not draws_randomly(node) and not any(subgraphs(node)):
            found.add(place)
    return found


def _feeding(wiring: Wiring, place: int, constant: set[int]) -> set[int]:
    """The constant nodes that a node depends on through other such nodes alone."""
    found, waiting = set[int](), [place]
    while waiting:
        makers = {wiring.makers.get(value, -1) for value in wiring.reads[waiting.pop()]}
        waiting += (fresh := (makers & constant) - found)
        found |= fresh
    return found


def _crossing(
    wiring: Wiring, own: list[int], constant: set[int], together: Iterable[Collection[ir.Node]]
) -> list[float]:
    """For each node of `own`, the tensors that a cut before it would cross, or else infinity."""
    places = {node: place for place, node in enumerate(wiring.nodes)}
    counts, bans = np.zeros((2, len(places) + 1))
    spans = [[places[node] for node in nodes if places[node] not in constant] for nodes in together]
    for value, readers in wiring.readers.items():
        if (maker := wiring.makers[value]) not in constant:
            counts[maker + 1] += 1
            counts[max(readers) + 1] -= 1
            is_other = value.type is not None and not isinstance(value.type, ir.TensorType)
            if is_other or any(word in wiring.nodes[maker].op_type for word in _NO_TENSOR):
                spans.append([maker, *readers])
    for span in filter(None, spans):
        bans[min(span) + 1] += 1
        bans[max(span) + 1] -= 1
    return list(np.where(bans.cumsum() > 0, np.inf, counts.cumsum())[own])


def _end_of_block(weights: list[set[ir.Value]], crossing: list[float], start: int) -> int:
    """The best cut that leaves the block at least half full, or else the last before it is full."""
    held, size, best = set[ir.Value](), 0, None
    for at in range(start, len(weights)):
        if size and crossing[at] < np.inf:
            is_better = best is None or not best[1] or crossing[at] <= crossing[best[0]]
            best = (at, size >= BLOCK_BYTES / 2) if is_better else best
        added = sum(4 * v.const_value.size for v in weights[at] - held if v.const_value is not None)
        held |= weights[at]
        size += added
        # A layer that is larger than a block keeps the little that it takes to finish.
        if size > BLOCK_BYTES and added > BLOCK_BYTES / 64 and best:
            return best[0]
    return len(weights)
