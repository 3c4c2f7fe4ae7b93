"""The metrics that compare what two models decide: top classes, detections or exact values."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from quantry.engine.accuracy import shares
from quantry.engine.accuracy.classes import Decisions, compare_classes
from quantry.engine.accuracy.estimates import Estimate
from quantry.engine.accuracy.findings import JudgeFindings, subject_of
from quantry.engine.accuracy.goldens import OutputSurvey
from quantry.engine.accuracy.output_spec import OutputSpec
from quantry.engine.accuracy.pairs import BrokenOutput, OutputPair
from quantry.engine.accuracy.shares import DecisionSums
from quantry.engine.tensors.values import padded
from quantry.schemas.measurements import OutputMetrics

# A judgement, not tuned: one changed decision in ten is more than a user would expect of a pass.
_POOR_AGREEMENT = 0.9


class DecisionEstimator(NamedTuple):
    """Says which outputs a metric applies to, and estimates it."""

    applies: Callable[[OutputSpec], bool]
    estimate: Callable[[DecisionSums], Estimate | None]


ESTIMATORS: Mapping[str, DecisionEstimator] = {
    "agreement": DecisionEstimator(lambda spec: spec.decides, shares.agreement),
    "kl": DecisionEstimator(lambda spec: spec.class_axis is not None, shares.mean_divergence),
    "accuracy_drop": DecisionEstimator(lambda spec: spec.labelled, shares.accuracy_drop),
}


class DecisionMetrics:
    """Measures an output whose values are decisions, or lead to them."""

    def __init__(self, spec: OutputSpec, survey: OutputSurvey) -> None:
        self._spec = spec
        self._decisions: list[Decisions] = []

    @staticmethod
    def applies(metric: str, spec: OutputSpec) -> bool:
        return ESTIMATORS[metric].applies(spec)

    def sums(self, pair: OutputPair) -> Decisions:
        spec, expected, got = self._spec, pair.expected, pair.got
        if spec.detector:
            try:
                return spec.detector.compare(pair.golden.outputs, pair.outputs)
            except ValueError as error:  # its boxes and scores do not belong together
                raise BrokenOutput("shape") from error
        if spec.class_axis is None:
            return compare_exactly(pair)
        if spec.class_axis >= expected.ndim:
            return Decisions()
        if pair.resized:
            got = padded(got[tuple(map(slice, expected.shape))], expected.shape)
        labels = pair.golden.labels
        return compare_classes(
            expected, got, spec.class_axis, spec.probabilities, pair.keep, labels
        )

    def add(self, sums: Decisions) -> None:
        self._decisions.append(sums)

    def estimates(self, fresh: float) -> dict[str, Estimate]:
        if not any(one.count for one in self._decisions):
            return {}
        sums = DecisionSums(self._decisions, self._spec.class_axis is not None, fresh)
        return {
            name: found
            for name, estimator in ESTIMATORS.items()
            if estimator.applies(self._spec) and (found := estimator.estimate(sums))
        }

    def finish(self, metrics: OutputMetrics, findings: JudgeFindings) -> None:
        subject = subject_of(self._spec)
        if labelled := sum(one.labelled for one in self._decisions):
            metrics.float_accuracy = sum(one.right for one in self._decisions) / labelled
        if strays := sum(one.stray_labels for one in self._decisions):
            findings.warn(
                "labels_out_of_range",
                f"{subject} has no class for {strays} of the labels, which are left out of its "
                "accuracy. Class numbers count from 0.",
            )
        passes_by_power = metrics.budget and not metrics.missed
        passes_by_power = passes_by_power and not metrics.budget.keys() & ESTIMATORS.keys()
        agreement = None if metrics.class_axis is None else metrics.agreement
        if passes_by_power and agreement is not None and agreement < _POOR_AGREEMENT:
            findings.warn(
                "decisions_changed",
                f"{subject} meets its budget, but {1 - agreement:.0%} of its top classes differ "
                "from the float model's. To limit that, add `agreement` or `kl` to the budget.",
            )


def compare_exactly(pair: OutputPair) -> Decisions:
    """Counts each value as a decision, which has changed unless it is equal in both models."""
    expected, got = pair.expected, pair.got
    shared = tuple(map(slice, map(min, expected.shape, got.shape)))
    equal = np.asarray(expected[shared] == got[shared])
    if pair.keep is None or pair.resized:
        count = max(expected.size, got.size)
        return Decisions(count, count - int(equal.sum()))
    counted = np.broadcast_to(pair.keep, equal.shape)
    return Decisions(int(counted.sum()), int((counted & ~equal).sum()))
