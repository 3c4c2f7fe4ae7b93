"""Grouping the vertices of an acyclic graph, in time linear in its size and without recursion.

Vertices are numbered from 0, every edge leads to a higher number, and a grouping gives each
vertex its group's number.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

Edges = Sequence[tuple[int, int]]


def connected(chosen: Sequence[bool], edges: Edges) -> list[int]:
    """Group the chosen vertices that edges join. Every other vertex is alone in its group."""
    return _components(len(chosen), [(a, b) for a, b in edges if chosen[a] and chosen[b]], "weak")


def acyclic(chosen: Sequence[bool], edges: Edges) -> list[int]:
    """The connected groups, with those on a cycle split. Edges then lead to no lower group."""
    plain = connected(chosen, edges)
    cycles = _components(len(chosen), between(plain, edges), "strong")
    tangled = [(a, b) for a, b in edges if cycles[plain[a]] == cycles[plain[b]]]

    # A path that leaves the chosen vertices comes back in a later round.
    rounds = [0] * len(chosen)
    for a, b in sorted(tangled):
        rounds[b] = max(rounds[b], rounds[a] + (chosen[a] and not chosen[b]))
    early = _by_round(chosen, tangled, rounds)

    # Each group then waits as long as it can, so that a weight's preparation joins its reader.
    leaving = [(a, b) for a, b in tangled if early[a] != early[b]]
    waited: dict[int, int] = {}
    for a, b in sorted(leaving, key=lambda edge: early[edge[0]], reverse=True):
        latest = waited.get(early[b], rounds[b]) - (chosen[a] and not chosen[b])
        waited[early[a]] = min(waited.get(early[a], latest), latest)
    rounds = [waited.get(group, own) for group, own in zip(early, rounds, strict=True)]
    return _in_running_order(_by_round(chosen, tangled, rounds), edges)


def between(groups: Sequence[int], edges: Edges) -> Edges:
    """The edges of the graph whose vertices are the groups."""
    return [(groups[a], groups[b]) for a, b in edges if groups[a] != groups[b]]


def _by_round(chosen: Sequence[bool], edges: Edges, rounds: Sequence[int]) -> list[int]:
    level = [(a, b) for a, b in edges if rounds[a] == rounds[b]]
    return _in_running_order(connected(chosen, level), edges)


def _in_running_order(groups: Sequence[int], edges: Edges) -> list[int]:
    """Renumber groups depth first, so that each comes just after those that it needs."""
    needs: dict[int, list[int]] = {group: [] for group in groups}
    for a, b in reversed(between(groups, edges)):
        needs[b].append(a)
    numbers: dict[int, int] = {}
    pending = list(dict.fromkeys(reversed(groups)))
    while pending:
        if needs[pending[-1]]:
            pending.append(needs[pending[-1]].pop())
        else:
            numbers.setdefault(pending.pop(), len(numbers))
    return [numbers[group] for group in groups]


def _components(count: int, edges: Edges, connection: Literal["weak", "strong"]) -> list[int]:
    starts, ends = np.array(edges, np.int32).reshape(-1, 2).T
    matrix = coo_array((np.ones(len(starts)), (starts, ends)), shape=(count, count))
    return [int(label) for label in connected_components(matrix, connection=connection)[1]]
