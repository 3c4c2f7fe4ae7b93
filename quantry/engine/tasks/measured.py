"""What a task measured of a candidate, held to the budget and written for the report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from quantry.engine.accuracy.assessment import Assessment
from quantry.engine.accuracy.estimates import (
    MAX_SLACK_DB,
    Estimate,
    SampleSums,
    bootstrapped,
    power_db,
)
from quantry.engine.accuracy.findings import Finding, JudgeFindings
from quantry.engine.accuracy.output_spec import OutputSpec
from quantry.engine.tasks.budgets import TaskBudget
from quantry.engine.tensors.arrays import Array
from quantry.schemas.limit_checks import LimitCheck
from quantry.schemas.task_report import ChangedExample, TaskMetric, TaskReport, TaskScore

_MOST_EXAMPLES = 5


@dataclass(frozen=True)
class Measured:
    """A task's figures on one set of samples."""

    estimates: Mapping[str, Estimate] = field(default_factory=dict)
    examples: Sequence[ChangedExample] = ()
    scores: Mapping[str, TaskScore] = field(default_factory=dict)
    guards: Sequence[tuple[str, str, Estimate, float]] = ()
    """Further implied limits: what was measured, the metric, its estimate and the limit."""
    caveats: Mapping[str, str] = field(default_factory=dict)
    """Sentences for the summary, by the code of their warning."""
    broken: int = 0
    """On so many samples the candidate's answer could not be compared at all."""
    samples: int | None = None
    """The figures rest on so many samples, if that is not the number of rows."""

    def hold(self, name: str, budget: TaskBudget, findings: JudgeFindings) -> None:
        """Checks the figures of the task of this name against the budget."""
        spec = _spec(name, "The result", budget.own, budget.implied)
        findings.samples = self.samples or findings.samples
        findings.hold(spec, self.estimates)
        findings.close(spec)
        for what, key, estimate, limit in self.guards:
            findings.check(_spec(what, f"The result, in its {what},", {}, {}), key, estimate, limit)
        if self.broken:
            miss = f"The result has NaN, infinity or a wrong shape on {self.broken} of the samples."
            findings.found.append(
                Finding(LimitCheck(output=name, metric="finite", held=False), miss)
            )
            findings.slacks.append((-MAX_SLACK_DB, -MAX_SLACK_DB))
        for code, sentence in self.caveats.items():
            findings.warn(code, sentence, caveat=True)
        if lacking := budget.own.keys() - self.estimates.keys():
            findings.incomplete = True
            said = f"The samples gave nothing to measure `{min(lacking)}` by."
            findings.warn("nothing_judged", said, caveat=True)

    def reported(self, name: str, assessment: Assessment) -> Assessment:
        """The assessment, with these figures as its `task`."""
        checks = {one.metric: one for one in assessment.checks if one.output == name}
        metrics = {
            key: metric(found.value, found.interval, checks.get(key))
            for key, found in self.estimates.items()
        }
        changed = sorted(
            (one for one in self.examples if one.change > 0), key=lambda one: -one.change
        )
        report = TaskReport(
            name=name, metrics=metrics, scores=dict(self.scores), examples=changed[:_MOST_EXAMPLES]
        )
        return replace(assessment, task=report)


def metric(
    value: float, interval: tuple[float, float] | None, check: LimitCheck | None
) -> TaskMetric:
    """A figure for the report, with the limit that it was held to, if any."""
    limit, held = (check.limit, check.held) if check else (None, None)
    return TaskMetric(value=value, interval=interval, limit=limit, held=held)


def mean_near_one(values: Array, order: int, least: float) -> Estimate:
    """Estimates a mean that is 1 without noise, and at least `least`.

    Its shortfall grows with the noise's power if `order` is 1, and with its amplitude if it is 2.
    """
    sums = SampleSums(np.stack([values, np.ones(len(values))], 1))
    return bootstrapped(ratio, sums, lambda mean: order * power_db(1 - mean), (least, 1))


def ratio(total: Array) -> Array:
    """The first of each row of sums, over the second."""
    return np.asarray(total[..., 0] / np.maximum(total[..., 1], 1))


def _spec(
    name: str, subject: str, limits: Mapping[str, float], implied: Mapping[str, float]
) -> OutputSpec:
    return OutputSpec(name, False, False, (), (), limits=limits, implied=implied, subject=subject)
