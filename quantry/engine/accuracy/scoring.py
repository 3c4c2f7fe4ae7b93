"""Measuring one output over all samples, and checking it against its budget."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from quantry.catalog.metrics import METRICS
from quantry.engine.accuracy.estimates import MAX_SLACK_DB, Estimate
from quantry.engine.accuracy.families.interface import WORST_SAMPLES
from quantry.engine.accuracy.families.registry import FAMILIES, applies
from quantry.engine.accuracy.findings import Finding, JudgeFindings, intervals_of, subject_of
from quantry.engine.accuracy.goldens import Golden, RunOutputs
from quantry.engine.accuracy.output_spec import OutputSpec
from quantry.engine.accuracy.pairs import Breakage, BrokenOutput, OutputPair, pair_up
from quantry.engine.accuracy.surveys import OutputSurvey
from quantry.engine.data.samples import REPEATED
from quantry.engine.tensors.sqnr import MAX_DB
from quantry.schemas.limit_checks import LimitCheck
from quantry.schemas.measurements import OutputMetrics, WorstSample

_BREAKAGES: Mapping[Breakage, str] = {
    "finite": "has NaN or infinite values that differ from the float model's",
    "shape": "has another shape, type or set of keys than the float model's",
}


@dataclass(frozen=True)
class OutputSums:
    """What one sample showed of one output: each family's sums, unless the output was broken."""

    position: int
    by_family: tuple[Any, ...] = ()
    resized: bool = False
    breakage: Breakage | None = None


class Scorer:
    """Gathers one output's sums, keeping only a few numbers for each sample."""

    def __init__(self, spec: OutputSpec, survey: OutputSurvey) -> None:
        self._spec = spec
        names = dict.fromkeys(row.family for row in METRICS.values() if applies(row.name, spec))
        self._families = [FAMILIES[name](spec, survey) for name in names]
        self._breakages: dict[Breakage, list[int]] = {}
        self._resized = 0

    def sums(self, golden: Golden, outputs: RunOutputs) -> list[OutputSums]:
        """Compares each sample of one run. Several threads may call this at once."""
        try:
            return [self._sums_of(pair) for pair in pair_up(self._spec, golden, outputs)]
        except BrokenOutput as broken:
            rows = (position for position in golden.rows if position != REPEATED)
            return [OutputSums(position, breakage=broken.breakage) for position in rows]

    def _sums_of(self, pair: OutputPair) -> OutputSums:
        try:
            found = tuple(family.sums(pair) for family in self._families)
        except BrokenOutput as broken:
            return OutputSums(pair.position, breakage=broken.breakage)
        return OutputSums(pair.position, found, pair.resized)

    def add(self, run: Sequence[OutputSums]) -> None:
        """Keeps the sums of the next run's samples."""
        for sums in run:
            self._resized += sums.resized
            if sums.breakage:
                self._breakages.setdefault(sums.breakage, []).append(sums.position)
                continue
            for family, own in zip(self._families, sums.by_family, strict=True):
                family.add(own, sums.position)

    def score(self, findings: JudgeFindings) -> OutputMetrics:
        """Gives the output's part of the report, and adds its checks to the findings."""
        spec = self._spec
        metrics = OutputMetrics(
            name=spec.name, class_axis=spec.class_axis, threshold=spec.threshold, mask=spec.mask
        )
        if self._breakages:
            return self._broken(metrics, findings)
        estimates: dict[str, Estimate] = {}
        for family in self._families:
            estimates |= family.estimates(findings.fresh)
        for key, estimate in estimates.items():
            setattr(metrics, key, estimate.value)
        metrics.intervals = intervals_of(estimates)
        metrics.budget = {key: limit for key, limit in spec.limits.items() if key in estimates}
        findings.hold(spec, estimates)
        for family in self._families:
            family.add_details(metrics, findings)
        missed = findings.close(spec)
        metrics.missed = list(dict.fromkeys(check.metric for check in missed))
        for group in metrics.groups:
            group.missed = [check.metric for check in missed if check.channels == group.channels]
        for family in self._families if (spec.limits or spec.implied) and not missed else ():
            family.warn_of_a_pass(metrics, findings)
        self._warn_of_gaps(metrics, findings)
        return metrics

    def _broken(self, metrics: OutputMetrics, findings: JudgeFindings) -> OutputMetrics:
        """No budget allows a broken output, and no metric of it would mean anything."""
        name, worst_db = self._spec.name, -MAX_DB if self._spec.numeric else None
        for breakage, positions in sorted(self._breakages.items()):
            message = (
                f"{subject_of(self._spec)} {_BREAKAGES[breakage]}, on {len(positions)} of "
                f"{findings.samples} samples."
            )
            findings.found.append(
                Finding(LimitCheck(output=name, metric=breakage, held=False), message)
            )
            findings.warn("broken_output", message)
        for key, limit in self._spec.limits.items():
            value = worst_db if key == "sqnr_db" else None
            check = LimitCheck(output=name, metric=key, value=value, limit=limit, held=False)
            findings.found.append(Finding(check))
        findings.slacks.append((-MAX_SLACK_DB, -MAX_SLACK_DB))
        findings.levels_db += [worst_db] if worst_db else []
        positions = sorted(position for found in self._breakages.values() for position in found)
        metrics.worst_samples = [
            WorstSample(position=position, sqnr_db=worst_db)
            for position in positions[:WORST_SAMPLES]
        ]
        metrics.budget = dict(self._spec.limits)
        metrics.missed = [*metrics.budget, *sorted(self._breakages)]
        return metrics.model_copy(update={"sqnr_db": worst_db})

    def _warn_of_gaps(self, metrics: OutputMetrics, findings: JudgeFindings) -> None:
        subject = subject_of(self._spec)
        if self._resized:
            findings.warn(
                "output_resized",
                f"{subject} has another length than the float model's on {self._resized} of "
                f"{findings.samples} samples. What is missing or extra counts as error. For a list "
                "of detections, `boxes` compares by overlap instead.",
            )
        # A variation or a minority that the samples lack needs no protection.
        wanted = (key for key in self._spec.limits if not METRICS[key].guards_against)
        unmeasured = [key for key in wanted if key not in metrics.budget]
        if self._spec.implied and metrics.sqnr_db is None and metrics.agreement is None:
            unmeasured = unmeasured or [next(iter(self._spec.implied))]
        if unmeasured:
            findings.warn(
                "nothing_to_measure",
                f"{subject} has no values, detections or labels on these samples to measure "
                f"`{'`, `'.join(unmeasured)}` by.",
                caveat=True,
            )
