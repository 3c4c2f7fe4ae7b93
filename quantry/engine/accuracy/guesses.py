"""Guessing an output's class axis, threshold and mask, where no rule gives them, and saying so."""

import re
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from quantry.engine.accuracy.classes import are_probabilities, is_text, labels_for
from quantry.engine.accuracy.output_spec import OutputSpec
from quantry.engine.tensors.arrays import Array, Feed
from quantry.engine.tensors.masks import align, padding_mask
from quantry.schemas.report import Notice

_NOT_CLASSES = re.compile("embed|hidden|feat|pool")


def guess_class_axis(name: str, values: Array, labels: Array | None) -> int | None:
    """Guesses the class axis of probabilities, of outputs named logits, and of what labels fit."""
    if values.ndim == 0:
        return None
    axis = 1 if values.ndim > 3 else values.ndim - 1
    if values.shape[axis] < 2:
        return None
    if is_named_logits(name) or are_probabilities(values, axis):
        return axis
    with np.errstate(over="ignore"):
        if are_probabilities(np.exp(values), axis):
            return axis
    truth = labels_for(labels, values.shape, axis)
    if truth is None or _NOT_CLASSES.search(name.lower()):
        return None
    # Labels that count from 1 fit too, so that the mistake can be named.
    return axis if is_text(truth) or truth.max() <= values.shape[axis] else None


def may_hold_classes(name: str, values: Array) -> bool:
    """Whether it has several values for each row, and is not named as a vector of features."""
    return values.ndim == 2 and values.shape[1] > 1 and not _NOT_CLASSES.search(name.lower())


def is_named_logits(name: str) -> bool:
    """Whether the output's name says that it holds logits."""
    return "logit" in name.lower()


def are_scores(values: Array) -> bool:
    """Whether no value is under 0 or over 1, apart from rounding."""
    return not ((values < -1e-6) | (values > 1 + 1e-3)).any()


def guess_mask(model: ir.Model, value: ir.Value, feed: Feed, first: Array) -> str | None:
    """The padding mask, unless the output's length equals the mask's only by chance."""
    name = padding_mask(feed)
    keep = align(feed, name, first.shape) if name else None
    if name is None or keep is None or not _marks_padding(name, feed):
        return None
    positions = next((axis for axis in range(1, keep.ndim) if keep.shape[axis] > 1), 1)
    mask_shape = next(given.shape for given in model.graph.inputs if given.name == name)
    length = mask_shape[-1] if mask_shape else None
    size = value.shape[positions] if value.shape and len(value.shape) == first.ndim else None
    if isinstance(size, int) and not isinstance(length, int):
        return None
    named_alike = isinstance(size, ir.SymbolicDim) and size.value is not None and size == length
    if named_alike or (first.ndim == 3 and positions == 1):
        return name
    a_score_a_position = first.ndim == 2 and "logits" in (value.name or "").split("_")[1:]
    return name if a_score_a_position else None


def _marks_padding(name: str, feed: Feed) -> bool:
    """Beside floats alone, a plain `mask` often marks known values, and the rest is predicted."""
    tokens = (one for key, one in feed.items() if key != name and one.dtype.kind in "iu")
    return "att" in name.lower() or any(one.ndim == 2 for one in tokens)


def guess_warnings(specs: Sequence[OutputSpec]) -> list[Notice]:
    """What was taken for granted, in one notice for all the outputs that share it."""
    found: dict[tuple[str, str], list[str]] = {}
    for one in specs:
        scores = "probabilities" if one.probabilities else "logits"
        said = {
            "class_axis": f"Axis {one.class_axis} is read as the {scores} of classes",
            "threshold": f"A value above {one.threshold or 0:g} is read as a yes",
            "mask": f"Positions where {one.mask!r} is 0 are left out as padding",
        }
        for key in one.recognised:
            if getattr(one, key) is not None:
                found.setdefault((key, said[key]), []).append(repr(one.name))
    return [
        Notice(
            code=f"{key}_recognised",
            message=f"{text}, in {', '.join(names[:3])}"
            + (f" and {len(names) - 3} more outputs." if len(names) > 3 else ".")
            + f" To turn this guess off, set `{key}` to false in a rule for the output.",
        )
        for (key, text), names in found.items()
    ]
