"""Comparing two outputs that hold one score a class: decisions, accuracy and divergence."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np
from scipy.special import logit

from quantry.engine.tensors.arrays import Array

CLOSE_CALLS = 8
"""How many of the decisions nearest to changing are kept, to tell how often one would.

This is a judgement: a count of 8 gives a rate to about a third, and more would look too far out.
"""

_CHUNK = 1 << 17  # values at a time, so that the temporaries stay in the cache
_LEAST_PROBABILITY = 1e-12  # stands in for 0, which would make the divergence infinite
_LOGIT_LIMIT = 1e4  # stands in for infinity, as it does in attention masks


@dataclass
class Decisions:
    """Sums over the decisions in one sample: its rows of scores, its boxes or its integers."""

    count: int = 0
    changed: int = 0
    divergence: float = 0.0
    labelled: int = 0
    right: int = 0
    lost: int = 0
    gained: int = 0
    stray_labels: int = 0
    minority: int = 0
    """How often the float model does not give its commonest answer."""
    minority_changed: int = 0
    unmatched: int = 0
    """How many entries of a list the other model's list lacks."""
    close_calls: list[float] = field(default_factory=list)
    """The share of its lead that the noise took from a winning class: over 1, it lost."""


def are_probabilities(values: Array, axis: int) -> bool:
    """Whether the values are not negative, and add up to 1 along the axis."""
    if values.size == 0 or not values.min() >= 0:
        return False
    tolerance = 1e-2 if values.dtype == np.float16 else 1e-3
    return bool(np.allclose(values.sum(axis, dtype=np.float64), 1, atol=tolerance))


def is_text(values: Array) -> bool:
    """Whether the array holds strings."""
    return values.dtype.kind in "OSU"


def labels_for(labels: Array | None, shape: tuple[int, ...], axis: int | None) -> Array | None:
    """Reads labels, one-hot ones too, as one for each decision, or else gives None.

    The result has the output's shape, in which the class axis, if there is one, has size 1.
    """
    if labels is None or 0 in shape or (axis is not None and axis >= len(shape)):
        return None
    if not is_text(labels) and not (np.isfinite(labels) & (labels == np.trunc(labels * 1.0))).all():
        return None
    wanted = tuple(1 if one == axis else size for one, size in enumerate(shape))
    labels = labels.astype(str if is_text(labels) else np.int64)
    if labels.size == prod(wanted):
        return labels.reshape(wanted)
    if axis is None or is_text(labels) or labels.size != prod(shape):
        return None
    rows = labels.reshape(shape)
    return np.asarray(rows.argmax(axis, keepdims=True)) if are_probabilities(rows, axis) else None


def class_indices(labels: Array, classes: Sequence[Any] | None) -> Array:
    """Gives each label's place among the classes. With no `classes`, a label is its own place.

    A negative number that is no class gives -1, and is skipped. Any other unknown label takes the
    place of a class whose name is None, which means unknown, or else one past the last.
    """
    if classes is None:
        return np.full(labels.shape, -1) if is_text(labels) else labels
    places = {name: place for place, name in enumerate(classes)}
    other = places.get(None, len(classes))
    found = [
        places.get(label, other if isinstance(label, str) or label >= 0 else -1)
        for label in labels.ravel().tolist()
    ]
    return np.array(found, np.int64).reshape(labels.shape)


def as_two_classes(scores: Array, threshold: float, probabilities: bool) -> Array:
    """Turns each score into logits for no and yes, on a new last axis."""
    lead = scores.astype(np.float64)
    if probabilities:
        lead = logit(np.clip(lead, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY))
    lead = lead - (logit(threshold) if probabilities else threshold)
    return np.stack([np.zeros_like(lead), lead], axis=-1)


def compare_classes(
    golden: Array,
    got: Array,
    axis: int,
    probabilities: bool,
    keep: Array | None,
    truth: Array | None,
    commonest: int | None = None,
) -> Decisions:
    """Compares each row of scores along `axis`, leaving out positions that `keep` does not mark.

    `truth` has the right class of each row, and `commonest` is the float model's usual one.
    """
    decisions = Decisions()
    if golden.size == 0:
        return decisions
    classes = golden.shape[axis]
    if keep is not None and keep.shape[axis] > 1:  # positions are the classes, as in span answers
        never = 0.0 if probabilities else -np.inf
        golden, got = np.where(keep, golden, never), np.where(keep, got, never)
    rows = np.arange(golden.size // classes)
    if keep is not None:
        across = golden.shape[:axis] + golden.shape[axis + 1 :]
        rows = np.flatnonzero(np.broadcast_to(keep.any(axis), across))
    golden, got = (np.moveaxis(side, axis, -1).reshape(-1, classes) for side in (golden, got))
    step = max(1, _CHUNK // classes)
    for start in range(0, len(rows), step):
        chunk = rows[start : start + step]
        before, after = (_logits(side[chunk], probabilities) for side in (golden, got))
        labels = None if truth is None else truth.ravel()[chunk]
        _add_rows(decisions, before, after, labels, commonest)
    return decisions


def _logits(scores: Array, probabilities: bool) -> Array:
    """Turns scores into finite logits, shifted so that the winner of each row has 0."""
    scores = scores.astype(np.promote_types(scores.dtype, np.float32), copy=False)
    if probabilities:
        scores = np.log(np.maximum(scores, _LEAST_PROBABILITY))
    top = scores.max(1, keepdims=True)
    if not np.isfinite(top).all():
        scores = np.nan_to_num(scores, nan=-_LOGIT_LIMIT, posinf=_LOGIT_LIMIT, neginf=-_LOGIT_LIMIT)
        top = scores.max(1, keepdims=True)
    scores -= top
    return np.asarray(np.maximum(scores, -_LOGIT_LIMIT, out=scores))


def _add_rows(
    decisions: Decisions, before: Array, after: Array, truth: Array | None, commonest: int | None
) -> None:
    winner, new_winner = before.argmax(1), after.argmax(1)
    decisions.count += len(before)
    decisions.changed += int((winner != new_winner).sum())
    if commonest is not None:
        decisions.minority += int((winner != commonest).sum())
        decisions.minority_changed += int(((winner != commonest) & (winner != new_winner)).sum())
    decisions.divergence += _divergence(before, after)
    if truth is not None:
        known = (truth >= 0) & (truth < before.shape[1])
        was, now = winner == truth, new_winner == truth
        decisions.labelled += int(known.sum())
        decisions.stray_labels += int((truth >= before.shape[1]).sum())
        decisions.right += int(was.sum())
        decisions.lost += int((was & ~now).sum())
        decisions.gained += int((now & ~was).sum())

    rows = np.arange(len(before))
    winners_score = after[rows, winner]
    after[rows, winner] = -np.inf
    rival = after.argmax(1)
    lead, new_lead = -before[rows, rival], winners_score - after[rows, rival]
    taken = np.sort(1 - new_lead[lead > 0] / lead[lead > 0])[-CLOSE_CALLS:]
    decisions.close_calls = sorted(decisions.close_calls + taken.tolist())[-CLOSE_CALLS:]


def _divergence(before: Array, after: Array) -> float:
    weights = np.exp(before)
    total = weights.sum(1).astype(np.float64)
    weights *= before - after
    by_row = weights.sum(1) / total + np.log(np.exp(after).sum(1) / total)
    return float(np.maximum(by_row, 0).sum())
