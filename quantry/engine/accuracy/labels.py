"""Matching the data's labels with a model's classes, and checking that they belong to it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import sqrt
from typing import Any, Literal

import numpy as np

from quantry.engine.accuracy.classes import class_indices
from quantry.engine.accuracy.goldens import GoldenOutputs
from quantry.engine.accuracy.output_spec import OutputSpec
from quantry.engine.accuracy.pairs import pair_up
from quantry.engine.accuracy.tallies import float_decisions
from quantry.engine.tensors.arrays import Array

_SURE = 2.58  # standard errors, which chance exceeds one time in 200
# A judgement: a model that surely wins less than this share of what chance leaves is no better.
_LEAST_SKILL = 0.1

Standing = Literal["better", "unsure", "no better"]


@dataclass(frozen=True)
class LabelFit:
    """How the float model's decisions in one output compare with the labels."""

    spec: OutputSpec
    """The output's spec, with the model's own classes if it has any."""
    standing: Standing
    """Whether the decisions are better than chance."""
    accuracy: float = 0.0
    chance: float = 0.0
    """The accuracy that the same decisions would have on shuffled labels."""
    counted_from_one: bool = False

    @property
    def misfit(self) -> str:
        """Says in sentences that the labels do not fit, and what would."""
        said = (
            f"On the labels, output {self.spec.name!r} of the float model is no better than "
            f"chance: it gets {self.accuracy:.1%} right, and guessing gets {self.chance:.1%}."
        )
        if self.counted_from_one:
            return f"{said} The labels seem to count from 1 and the classes from 0, so subtract 1."
        if self.spec.classes:
            names = [repr(name) for name in self.spec.classes if name is not None]
            return f"{said} Its classes include {', '.join(names[:5])}."
        if self.spec.threshold is not None:
            return f"{said} Its classes are 1 above {self.spec.threshold:g}, and otherwise 0."
        return f"{said} Its classes are the positions of its scores, counted from 0."


def fit_labels(specs: Sequence[OutputSpec], goldens: GoldenOutputs) -> dict[str, LabelFit]:
    """Compares the labels with the decisions of each output that they fit in shape."""
    labelled = [spec for spec in specs if spec.labelled]
    columns: dict[str, list[tuple[Array, Array]]] = {spec.name: [] for spec in labelled}
    keys: dict[str, tuple[Any, ...]] = {}
    widths: dict[str, int] = {}
    for golden in goldens if labelled else ():
        for spec in labelled:
            keys[spec.name] = keys.get(spec.name) or golden.outputs.keys[spec.name]
            for pair in pair_up(spec, golden):
                if pair.labels is not None:
                    made, counted = float_decisions(spec, pair)
                    columns[spec.name].append((made[counted], pair.labels[counted]))
                    axis = spec.class_axis
                    widths[spec.name] = 2 if axis is None else pair.expected.shape[axis]
    decided, truths = (
        {name: np.concatenate([one[side] for one in found]) for name, found in columns.items()}
        for side in (0, 1)
    )
    answers = [decided[spec.name] for spec in labelled if spec.discrete]
    fits = {}
    for spec in labelled:
        ours, truth = decided[spec.name], truths[spec.name]
        if spec.discrete:
            classes = tuple(dict.fromkeys(ours.tolist()))
            indices = (class_indices(values, classes) for values in (ours, truth))
            fits[spec.name] = _fit(replace(spec, classes=classes), *indices)
            continue
        own = keys[spec.name] or _classes_by_label_output(ours, answers, widths[spec.name])
        if not own and widths[spec.name] == 2 and set(truth.tolist()) == {-1, 1}:
            own = (-1, 1)
        # Labels may be positions in the scores although the model names its classes.
        readings = [replace(spec, classes=own), spec] if own else [spec]
        signed = own == (-1, 1) and -1 in truth.tolist()
        found = [_fit(one, ours, class_indices(truth, one.classes)) for one in readings]
        fits[spec.name] = found[0] if signed else max(found, key=lambda fit: fit.accuracy)
    return fits


def _classes_by_label_output(
    decisions: Array, answers: Sequence[Array], width: int
) -> tuple[Any, ...]:
    """Names the classes after another output that always gives the same label for each winner."""
    for labels in answers:
        if len(labels) == len(decisions) > 0:
            pairs = set(zip(decisions.tolist(), labels.tolist(), strict=True))
            names = dict(pairs)
            if len(pairs) == len(names) == len(set(names.values())):
                renamed = any(index != name for index, name in pairs)
                return tuple(map(names.get, range(width))) if renamed else ()
    return ()


def _fit(spec: OutputSpec, decisions: Array, truth: Array) -> LabelFit:
    decisions, truth = decisions[truth >= 0], truth[truth >= 0]
    count = len(truth)
    if not count:
        return LabelFit(spec, "no better")
    accuracy = float(np.mean(decisions == truth))
    seen, both = np.unique(np.concatenate([decisions, truth]), return_inverse=True)
    ours, theirs = (np.bincount(half, minlength=len(seen)) / count for half in np.split(both, 2))
    chance = float(ours @ theirs)
    # This is the variance of the accuracy on shuffled labels, as in the test of Cohen's kappa.
    error = sqrt(max(chance + chance**2 - float((ours * theirs) @ (ours + theirs)), 0) / count)
    shifted = float(np.mean(decisions + 1 == truth))
    from_one = spec.classes is None and bool(truth.min() >= 1)
    from_one = from_one and shifted - accuracy > _SURE * sqrt((shifted + accuracy) / count)
    skilled = chance + _LEAST_SKILL * (1 - chance)
    standing: Standing = "unsure"
    if accuracy > chance + _SURE * error + 0.5 / count and not from_one:
        standing = "better"
    elif from_one or (accuracy < 1 and _at_most(accuracy, count) < skilled):
        standing = "no better"
    return LabelFit(spec, standing, accuracy, chance, from_one)


def _at_most(accuracy: float, count: int) -> float:
    """The upper end of Wilson's interval, at `_SURE` standard errors."""
    spread = sqrt(accuracy * (1 - accuracy) / count + (_SURE / (2 * count)) ** 2)
    return (accuracy + _SURE**2 / (2 * count) + _SURE * spread) / (1 + _SURE**2 / count)
