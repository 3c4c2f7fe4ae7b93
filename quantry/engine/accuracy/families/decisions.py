"""The metrics that compare what two models decide: top classes, detections or exact values."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from quantry.engine.accuracy import shares
from quantry.engine.accuracy.classes import (
    Decisions,
    as_two_classes,
    class_indices,
    compare_classes,
)
from quantry.engine.accuracy.estimates import Estimate
from quantry.engine.accuracy.exact_values import compare_exactly
from quantry.engine.accuracy.families.interface import WORST_SAMPLES
from quantry.engine.accuracy.findings import JudgeFindings, subject_of
from quantry.engine.accuracy.implied_limits import limits_decisions
from quantry.engine.accuracy.output_spec import OutputSpec
from quantry.engine.accuracy.pairs import BrokenOutput, OutputPair
from quantry.engine.accuracy.shares import DecisionSums
from quantry.engine.accuracy.surveys import OutputSurvey
from quantry.engine.tensors.arrays import Array
from quantry.engine.tensors.values import corner, padded
from quantry.schemas.measurements import OutputMetrics, WorstSample

# A judgement, not tuned: one changed decision in ten is more than a user would expect of a pass.
_POOR_AGREEMENT = 0.9


class DecisionEstimator(NamedTuple):
    """Says which outputs a metric applies to, and estimates it."""

    applies: Callable[[OutputSpec], bool]
    estimate: Callable[[DecisionSums], Estimate | None]


ESTIMATORS: Mapping[str, DecisionEstimator] = {
    "agreement": DecisionEstimator(lambda spec: spec.decides, shares.agreement),
    "kl": DecisionEstimator(lambda spec: spec.has_scores, shares.mean_divergence),
    "accuracy_drop": DecisionEstimator(lambda spec: spec.labelled, shares.accuracy_drop),
    "minority_agreement": DecisionEstimator(
        lambda spec: spec.decides and not spec.detector, shares.minority_agreement
    ),
    "list_overlap": DecisionEstimator(lambda spec: spec.is_list, shares.list_overlap),
}


class DecisionMetrics:
    """Measures an output whose values are decisions, or lead to them."""

    def __init__(self, spec: OutputSpec, survey: OutputSurvey) -> None:
        self._spec = spec
        self._commonest = survey.tally.commonest
        self._decisions: list[Decisions] = []
        self._positions: list[int] = []

    @staticmethod
    def applies(metric: str, spec: OutputSpec) -> bool:
        return ESTIMATORS[metric].applies(spec)

    def sums(self, pair: OutputPair) -> Decisions:
        spec, expected, got = self._spec, pair.expected, pair.got
        if spec.detector:
            sides = {spec.name: (expected, got), **pair.companions}
            ours, theirs = ({name: both[side] for name, both in sides.items()} for side in (0, 1))
            try:
                return spec.detector.compare(ours, theirs)
            except ValueError as error:  # its boxes and scores do not belong together
                raise BrokenOutput("shape") from error
        if spec.discrete:
            return compare_exactly(spec, pair, self._commonest)
        if pair.resized:
            got = padded(corner(got, expected.shape), expected.shape)
        truth = None if pair.labels is None else class_indices(pair.labels, spec.classes)
        if spec.threshold is not None:
            made = self._by_threshold(expected, got, pair.keep, truth, spec.threshold)
        elif spec.class_axis is not None and spec.class_axis < expected.ndim:
            made = compare_classes(
                expected,
                got,
                spec.class_axis,
                spec.probabilities,
                pair.keep,
                truth,
                self._commonest,
            )
        else:
            return Decisions()
        if pair.resized:  # the decisions no longer line up, and zeros must not stand in for them
            made.changed, made.minority_changed = made.count, made.minority
            made.lost, made.gained = made.right, 0
        return made

    def _by_threshold(
        self, expected: Array, got: Array, keep: Array | None, truth: Array | None, threshold: float
    ) -> Decisions:
        scores, keep = self._spec.probabilities, None if keep is None else keep[..., None]

        def at(level: float) -> Decisions:
            before, after = (as_two_classes(side, level, scores) for side in (expected, got))
            return compare_classes(
                before, after, expected.ndim, False, keep, truth, self._commonest
            )

        made, even = at(threshold), 0.5 if scores else 0.0
        if threshold != even:  # the probabilities are the model's own, wherever the threshold is
            made.divergence = at(even).divergence
        return made

    def add(self, sums: Decisions, position: int) -> None:
        self._decisions.append(sums)
        self._positions.append(position)

    def estimates(self, fresh: float) -> dict[str, Estimate]:
        if not any(one.count for one in self._decisions):
            return {}
        from_scores = self._spec.has_scores or self._spec.detector is not None
        sums = DecisionSums(self._decisions, from_scores, fresh)
        return {
            name: found
            for name, estimator in ESTIMATORS.items()
            if estimator.applies(self._spec) and (found := estimator.estimate(sums))
        }

    def add_details(self, metrics: OutputMetrics, findings: JudgeFindings) -> None:
        if labelled := sum(one.labelled for one in self._decisions):
            metrics.float_accuracy = sum(one.right for one in self._decisions) / labelled
        if strays := sum(one.stray_labels for one in self._decisions):
            counting = "" if self._spec.classes else " Class numbers count from 0."
            findings.warn(
                "labels_out_of_range",
                f"{subject_of(self._spec)} has no class for {strays} of the labels, which are left "
                f"out of its accuracy.{counting}",
                caveat="accuracy_drop" in self._spec.limits,
            )
        if not self._spec.numeric:
            samples = zip(self._decisions, self._positions, strict=True)
            kept = sorted((1 - one.changed / one.count, at) for one, at in samples if one.changed)
            metrics.worst_samples = [
                WorstSample(position=at, agreement=share) for share, at in kept[:WORST_SAMPLES]
            ]

    def warn_of_a_pass(self, metrics: OutputMetrics, findings: JudgeFindings) -> None:
        spec, agreement = self._spec, metrics.agreement
        # An amount seldom stays equal, and a list's entries have a measure of their own.
        matters = not (limits_decisions(spec) or spec.is_list or (spec.discrete and spec.numeric))
        if matters and not spec.detector and agreement is not None and agreement < _POOR_AGREEMENT:
            findings.warn(
                "decisions_changed",
                f"{subject_of(spec)} meets its budget, but {1 - agreement:.0%} of its decisions "
                "differ from the float model's. To limit that, add `agreement` to the budget.",
                caveat=True,
            )
