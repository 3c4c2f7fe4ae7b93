"""Comparing outputs of integers, booleans or strings, whose values are equal or not."""

from collections import Counter
from typing import Any

import numpy as np

from quantry.engine.accuracy.classes import Decisions, class_indices
from quantry.engine.accuracy.output_spec import OutputSpec
from quantry.engine.accuracy.pairs import OutputPair
from quantry.engine.tensors.arrays import Array
from quantry.engine.tensors.values import corner

# Near ties swap places in a ranking. These are judgements: an entry may move by a fifth of the
# list's length, which a shuffled list mostly exceeds, and the cap only bounds the time.
_MOVE_SHARE, _MOST_MOVE = 0.2, 64


def compare_exactly(spec: OutputSpec, pair: OutputPair, commonest: Any = None) -> Decisions:
    """Counts each value as a decision. `commonest` is the float model's usual answer."""
    expected, got = corner(pair.expected, pair.got.shape), corner(pair.got, pair.expected.shape)
    equal = np.asarray(expected == got)
    counted, count = np.ones(equal.shape, bool), max(pair.expected.size, pair.got.size)
    if pair.keep is not None and not pair.resized:
        counted &= pair.keep
        count = int(counted.sum())
    decisions = Decisions(count, count - int((counted & equal).sum()))
    if commonest is not None:
        rare = counted & (expected != commonest)
        decisions.minority = int((pair.expected != commonest if pair.resized else rare).sum())
        decisions.minority_changed = decisions.minority - int((rare & equal).sum())
    if spec.is_list:
        matched = int((counted & equal).sum())
        if equal.size and equal.ndim and spec.origin == "ranking":
            matched = int((counted & _found_nearby(expected, got)).sum())
        elif equal.size and equal.ndim and pair.keep is None:
            matched = _in_both(pair.expected, pair.got)
        decisions.unmatched = count - matched
    if pair.labels is not None:
        known = class_indices(pair.labels, spec.classes) >= 0
        known &= True if pair.keep is None else pair.keep
        was = known & (pair.expected == pair.labels)
        now = np.zeros_like(was) if pair.resized else known & (got == pair.labels)
        decisions.labelled, decisions.right = int(known.sum()), int(was.sum())
        decisions.lost, decisions.gained = int((was & ~now).sum()), int((now & ~was).sum())
    return decisions


def _found_nearby(expected: Array, got: Array) -> Array:
    """Marks the entries that the other ranking has at about the same place, or both have first."""
    length = expected.shape[-1]
    found = np.asarray(expected == got)
    first = found[..., 0].copy()
    for move in range(1, min(max(int(_MOVE_SHARE * length), 1), _MOST_MOVE, length - 1) + 1):
        found[..., move:] |= expected[..., move:] == got[..., :-move]
        found[..., :-move] |= expected[..., :-move] == got[..., move:]
    found[..., 0] = first
    return found


def _in_both(expected: Array, got: Array) -> int:
    """Counts the values of the entries that both lists have, in any order."""
    differing = [axis for axis, size in enumerate(got.shape) if size != expected.shape[axis]]
    axis = differing[0] if differing else int(np.argmax(expected.shape))
    ours, theirs = (
        Counter(map(tuple, np.moveaxis(side, axis, 0).reshape(side.shape[axis], -1).tolist()))
        for side in (expected, got)
    )
    return sum(len(entry) * times for entry, times in (ours & theirs).items())
