"""Checking estimates against their limits, and keeping what that shows."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from quantry.catalog.metrics import METRICS
from quantry.engine.accuracy.confidence_warnings import confidence_warnings
from quantry.engine.accuracy.estimates import Estimate
from quantry.engine.accuracy.output_spec import OutputSpec
from quantry.schemas.limit_checks import LimitCheck
from quantry.schemas.measurements import ChannelGroup
from quantry.schemas.report import Notice

# A missed share has at least this much negative slack. It only has to make a search move on.
_LEAST_SHORTFALL_DB = 0.1


@dataclass
class JudgeFindings:
    """What checking one candidate's outputs has shown so far."""

    samples: int
    fresh: float = 1.0
    """How many times as many samples a safe slack must hold on."""
    checks: list[LimitCheck] = field(default_factory=list)
    misses: list[str] = field(default_factory=list)
    warnings: list[Notice] = field(default_factory=list)
    slacks: list[tuple[float, float]] = field(default_factory=list)
    levels_db: list[float] = field(default_factory=list)

    def warn(self, code: str, message: str) -> None:
        self.warnings.append(Notice(code=code, message=message))

    def hold(
        self, spec: OutputSpec, estimates: Mapping[str, Estimate], group: ChannelGroup | None = None
    ) -> list[str]:
        """Checks an output, or one group of its channels, and returns the metrics it misses."""
        subject, missed = subject_of(spec, group), []
        for key, limit in spec.limits.items():
            if key not in estimates:
                continue
            estimate, row = estimates[key], METRICS[key]
            held = row.meets(estimate.value, limit)
            self.slacks.append(_slacks(estimate, limit, held))
            self.checks.append(
                LimitCheck(
                    output=spec.name,
                    channels=group.channels if group else None,
                    metric=key,
                    value=estimate.value,
                    interval=estimate.interval,
                    limit=limit,
                    held=held,
                )
            )
            if not held:
                missed.append(key)
                side = "under" if row.bound == "floor" else "over"
                self.misses.append(
                    f"{subject} has `{key}` {estimate.value:.5g}, {side} the budget of {limit:g}."
                )
            found = confidence_warnings(subject, row, limit, estimate, self.samples)
            self.warnings += [notice for notice in found if notice not in self.warnings]
        if spec.limits and "sqnr_db" in estimates:
            self.levels_db.append(estimates["sqnr_db"].value)
        return missed


def subject_of(spec: OutputSpec, group: ChannelGroup | None = None) -> str:
    """Names an output, or a group of its channels, as the subject of a sentence."""
    where = f", in channels {group.channels} of axis {group.axis}," if group else ""
    return f"Output {spec.name!r}{where}"


def intervals_of(estimates: Mapping[str, Estimate]) -> dict[str, tuple[float, float]]:
    """The intervals of the estimates that have one, by metric."""
    return {key: found.interval for key, found in estimates.items() if found.interval}


def _slacks(estimate: Estimate, limit: float, held: bool) -> tuple[float, float]:
    """Slack comes from a model of the metric, so it is corrected where the count contradicts it."""
    assert estimate.slack, "a metric that a budget can limit needs a slack"
    slack, safe = estimate.slack(limit)
    if held:
        slack = max(slack, 0.0)
    else:
        slack = min(slack, -1e-9 if estimate.independent is None else -_LEAST_SHORTFALL_DB)
    return slack, min(slack, safe)
