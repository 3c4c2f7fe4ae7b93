"""Comparing two outputs that hold one score a class: decisions, accuracy and divergence."""

import re
from dataclasses import dataclass, field

import numpy as np

from quantry.engine.tensors.arrays import Array

CLOSE_CALLS = 8
"""How many of the decisions nearest to changing are kept, to tell how often one would.

This is a judgement: a count of 8 gives a rate to about a third, and more would look too far out.
"""

_NOT_CLASSES = re.compile("embed|hidden|feat|pool")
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
    close_calls: list[float] = field(default_factory=list)
    """The share of its lead that the noise took from a winning class: over 1, it lost."""


def recognise_class_axis(name: str, values: Array, labels: Array | None) -> int | None:
    """Guesses the class axis of probabilities, of outputs named logits, and of what labels fit."""
    if values.ndim == 0:
        return None
    axis = 1 if values.ndim > 3 else values.ndim - 1
    if values.shape[axis] < 2:
        return None
    if "logit" in name.lower() or are_probabilities(values, axis):
        return axis
    with np.errstate(over="ignore"):
        if are_probabilities(np.exp(values), axis):
            return axis
    if _NOT_CLASSES.search(name.lower()):
        return None
    truth = class_numbers(labels, values.shape, axis)
    return axis if truth is not None and truth.max() < values.shape[axis] else None


def are_probabilities(values: Array, axis: int) -> bool:
    """Whether the values are not negative, and add up to 1 along the axis."""
    if values.size == 0 or not values.min() >= 0:
        return False
    tolerance = 1e-2 if values.dtype == np.float16 else 1e-3
    return bool(np.allclose(values.sum(axis, dtype=np.float64), 1, atol=tolerance))


def class_numbers(labels: Array | None, shape: tuple[int, ...], axis: int) -> Array | None:
    """Reads labels, one-hot ones too, as a class for each row of scores, or else gives None."""
    if labels is None or labels.dtype.kind not in "biuf" or 0 in shape:
        return None
    if not np.array_equal(labels, labels.astype(np.int64)):
        return None
    size = int(np.prod(shape))
    if labels.size == size // shape[axis]:
        return labels.astype(np.int64).ravel()
    if labels.size == size and are_probabilities(labels.reshape(shape), axis):
        return np.ravel(labels.reshape(shape).argmax(axis))
    return None


def compare_classes(
    golden: Array,
    got: Array,
    axis: int,
    probabilities: bool,
    keep: Array | None,
    labels: Array | None,
) -> Decisions:
    """Compares each row of scores along `axis`, leaving out positions that `keep` does not mark."""
    decisions = Decisions()
    if golden.size == 0:
        return decisions
    truth = class_numbers(labels, golden.shape, axis)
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
        _add_rows(decisions, before, after, None if truth is None else truth[chunk])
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


def _add_rows(decisions: Decisions, before: Array, after: Array, truth: Array | None) -> None:
    winner, new_winner = before.argmax(1), after.argmax(1)
    decisions.count += len(before)
    decisions.changed += int((winner != new_winner).sum())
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
