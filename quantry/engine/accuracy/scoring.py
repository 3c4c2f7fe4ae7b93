"""Measuring one output over all samples, and checking it against its budget."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from quantry.catalog.metrics import METRICS
from quantry.engine.accuracy.estimates import MAX_SLACK_DB, Estimate
from quantry.engine.accuracy.families.registry import FAMILIES, applies
from quantry.engine.accuracy.findings import JudgeFindings, intervals_of, subject_of
from quantry.engine.accuracy.goldens import Golden, OutputSurvey
from quantry.engine.accuracy.output_spec import OutputSpec
from quantry.engine.accuracy.pairs import Breakage, BrokenOutput, pair_up
from quantry.engine.tensors.arrays import Array
from quantry.engine.tensors.sqnr import MAX_DB
from quantry.schemas.limit_checks import derive_checks
from quantry.schemas.measurements import OutputMetrics

_BREAKAGES: Mapping[Breakage, str] = {
    "finite": "has NaN or infinite values that differ from the float model's",
    "shape": "has another shape or type than the float model's",
}


@dataclass(frozen=True)
class OutputSums:
    """What one sample showed of one output: each family's sums, unless the output was broken."""

    by_family: tuple[Any, ...] = ()
    resized: bool = False
    breakage: Breakage | None = None


class Scorer:
    """Gathers one output's sums, keeping only a few numbers for each sample."""

    def __init__(self, spec: OutputSpec, survey: OutputSurvey) -> None:
        self._spec = spec
        names = dict.fromkeys(row.family for row in METRICS.values() if applies(row.name, spec))
        self._families = [FAMILIES[name](spec, survey) for name in names]
        self._breakages: Counter[Breakage] = Counter()
        self._resized = 0

    def sums(self, golden: Golden, outputs: Mapping[str, Array]) -> OutputSums:
        """Compares one sample. Several threads may call this at once."""
        try:
            pair = pair_up(self._spec, golden, outputs)
            return OutputSums(tuple(family.sums(pair) for family in self._families), pair.resized)
        except BrokenOutput as broken:
            return OutputSums(breakage=broken.breakage)

    def add(self, sums: OutputSums) -> None:
        """Keeps the sums of the next sample."""
        self._resized += sums.resized
        if sums.breakage:
            self._breakages[sums.breakage] += 1
            return
        for family, own in zip(self._families, sums.by_family, strict=True):
            family.add(own)

    def score(self, findings: JudgeFindings) -> OutputMetrics:
        """Gives the output's part of the report, and adds its checks to the findings."""
        spec = self._spec
        metrics = OutputMetrics(name=spec.name, class_axis=spec.class_axis, mask=spec.mask)
        if self._breakages:
            return self._broken(metrics, findings)
        estimates: dict[str, Estimate] = {}
        for family in self._families:
            estimates |= family.estimates(findings.fresh)
        for key, estimate in estimates.items():
            setattr(metrics, key, estimate.value)
        metrics.intervals = intervals_of(estimates)
        metrics.budget = {key: limit for key, limit in spec.limits.items() if key in estimates}
        metrics.missed = findings.hold(spec, estimates)
        for family in self._families:
            family.finish(metrics, findings)
        self._warn_of_gaps(metrics, findings)
        return metrics

    def _broken(self, metrics: OutputMetrics, findings: JudgeFindings) -> OutputMetrics:
        """No budget allows a broken output, and no metric of it would mean anything."""
        for breakage, count in sorted(self._breakages.items()):
            message = (
                f"{subject_of(self._spec)} {_BREAKAGES[breakage]}, on {count} of "
                f"{findings.samples} samples."
            )
            findings.misses.append(message)
            findings.warn("broken_output", message)
        findings.slacks.append((-MAX_SLACK_DB, -MAX_SLACK_DB))
        metrics.budget = dict(self._spec.limits)
        metrics.missed = [*metrics.budget, *sorted(self._breakages)]
        if self._spec.numeric:
            metrics = metrics.model_copy(update={"sqnr_db": -MAX_DB})
            findings.levels_db.append(-MAX_DB)
        findings.checks += derive_checks([metrics])
        return metrics

    def _warn_of_gaps(self, metrics: OutputMetrics, findings: JudgeFindings) -> None:
        subject = subject_of(self._spec)
        if self._resized:
            findings.warn(
                "output_resized",
                f"{subject} has another length than the float model's on {self._resized} of "
                f"{findings.samples} samples. What is missing or extra counts as error. For a list "
                "of detections, `boxes` compares by overlap instead.",
            )
        if unmeasured := [key for key in self._spec.limits if key not in metrics.budget]:
            findings.warn(
                "nothing_to_measure",
                f"{subject} has no values, detections or labels on these samples to measure "
                f"`{'`, `'.join(unmeasured)}` by.",
            )
