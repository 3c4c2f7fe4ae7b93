"""Checking estimates against their limits, and keeping what that shows."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from quantry.catalog.metrics import METRICS, MetricRow
from quantry.engine.accuracy.confidence_warnings import (
    confidence_warnings,
    is_confirmed,
    tightened,
)
from quantry.engine.accuracy.estimates import FEWEST_SAMPLES, Estimate
from quantry.engine.accuracy.output_spec import OutputSpec
from quantry.schemas.limit_checks import LimitCheck
from quantry.schemas.measurements import ChannelGroup
from quantry.schemas.report import Notice

# A missed share has at least this much negative slack. It only has to make a search move on.
_LEAST_SHORTFALL_DB = 0.1
_EVERY_OUTPUT = "every output is judged, unless the recipe ignores it"
_RUINED = "no user of the task would accept that"


@dataclass(frozen=True)
class Finding:
    """One check, with what a report says about it."""

    check: LimitCheck
    miss: str = ""
    """If the check failed, this sentence says why."""
    notices: tuple[Notice, ...] = ()

    @property
    def too_few(self) -> str:
        """The sentence that says that the samples are too few to be sure, if they are."""
        return next((one.message for one in self.notices if one.code == "too_few_samples"), "")


@dataclass
class JudgeFindings:
    """What checking one candidate's outputs has shown so far."""

    samples: int
    fresh: float = 1.0
    """How many times as many samples a safe slack must hold on."""
    strict: bool = False
    """A limit holds only if the whole of its interval is within it."""
    final: bool = True
    """These samples give the verdict. Otherwise they only predict it."""
    incomplete: bool = False
    """The samples gave nothing to measure one of the budget's limits by."""
    found: list[Finding] = field(default_factory=list)
    warnings: list[Notice] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)
    slacks: list[tuple[float, float]] = field(default_factory=list)
    levels_db: list[float] = field(default_factory=list)

    def warn(self, code: str, message: str, caveat: bool = False) -> None:
        """Adds a warning, once. A caveat also goes into the report's summary."""
        notice = Notice(code=code, message=message)
        if notice not in self.warnings:
            self.warnings.append(notice)
            self.caveats += [message] if caveat else []

    def hold(
        self, spec: OutputSpec, estimates: Mapping[str, Estimate], group: ChannelGroup | None = None
    ) -> None:
        """Checks an output, or one group of its channels, against every limit."""
        for key, limit in {**spec.limits, **spec.implied}.items():
            if key in estimates:
                self.check(spec, key, estimates[key], limit, group)
        if "sqnr_db" in estimates and (spec.limits or spec.implied):
            self.levels_db.append(estimates["sqnr_db"].value)

    def check(
        self,
        spec: OutputSpec,
        key: str,
        estimate: Estimate,
        limit: float,
        group: ChannelGroup | None = None,
    ) -> None:
        """Checks one limit, which counts as implied unless the budget states it."""
        row, implied, subject = METRICS[key], key not in spec.limits, subject_of(spec, group)
        if implied:
            estimate = _as_a_guard(estimate, self.strict)
        aim = tightened(row, limit, estimate, self.fresh) if self.strict else limit
        held = row.meets(estimate.value, aim)
        if self.strict and self.final:
            held = is_confirmed(row, limit, estimate, self.samples)
        self.slacks.append(_slacks(estimate, aim, held))

        notices = confidence_warnings(subject, row, limit, estimate, self.samples)
        if implied and not self.strict and not _worth_a_doubt(spec, key, estimate, self.samples):
            notices = []
        check = LimitCheck(
            output=spec.name,
            channels=group.channels if group else None,
            metric=key,
            value=estimate.value,
            interval=estimate.interval,
            limit=limit,
            held=held,
            implied=implied,
        )
        finding = Finding(check, notices=tuple(notices))
        if not held and row.meets(estimate.value, limit):
            said = f"{subject} has `{key}` {estimate.value:.5g}, but `strict` is on."
            finding = replace(finding, miss=f"{said} {finding.too_few}".strip())
        elif not held:
            otherwise = _RUINED if spec.subject else _EVERY_OUTPUT
            why = (row.guards_against or otherwise) if implied else ""
            finding = replace(finding, miss=_miss(subject, row, estimate.value, limit, why))
        self.found.append(finding)

    def close(self, spec: OutputSpec) -> list[LimitCheck]:
        """Ends an output's checks, and gives those that it missed.

        Beside a miss of a stated limit, the implied ones that fall with it are not worth saying.
        """
        own = [one for one in self.found if one.check.output == spec.name]
        if any(not (one.check.held or one.check.implied) for one in own):
            dropped = [one for one in own if one.check.implied and not one.check.held]
            self.found = [one for one in self.found if one not in dropped]
            own = [one for one in own if one not in dropped]
        missed = [one.check for one in own if not one.check.held]
        for one in own:
            for notice in () if missed and one.check.implied and one.check.held else one.notices:
                self.warn(notice.code, notice.message)
        return missed


def subject_of(spec: OutputSpec, group: ChannelGroup | None = None) -> str:
    """Names an output, or a group of its channels, as the subject of a sentence."""
    where = f", in channels {group.channels} of axis {group.axis}," if group else ""
    return spec.subject or f"Output {spec.name!r}{where}"


def intervals_of(estimates: Mapping[str, Estimate]) -> dict[str, tuple[float, float]]:
    """The intervals of the estimates that have one, by metric."""
    return {key: found.interval for key, found in estimates.items() if found.interval}


def _as_a_guard(estimate: Estimate, strict: bool) -> Estimate:
    """An implied limit looks for harm in these samples, and asks for no more of them than others.

    So a share in which nothing changed leaves no doubt, however wide its interval is.
    """
    unchanged = strict and estimate.independent is not None and estimate.value == 1
    interval = None if unchanged else estimate.interval
    return replace(estimate, interval=interval, fewest_samples=FEWEST_SAMPLES)


def _worth_a_doubt(spec: OutputSpec, key: str, estimate: Estimate, samples: int) -> bool:
    """Implied shares have their own room for chance, and the worst 1% is always in doubt."""
    if samples < FEWEST_SAMPLES:
        return not spec.limits and key == next(iter(spec.implied), None)
    return estimate.independent is None and key != "p1_sample_sqnr_db"


def _miss(subject: str, row: MetricRow, value: float, limit: float, why_implied: str) -> str:
    side = "under" if row.bound == "floor" else "over"
    said = f"{subject} has `{row.name}` {value:.5g}, {side} the"
    if not why_implied:
        return f"{said} budget of {limit:g}."
    return f"{said} {limit:g} that the budget implies: {why_implied}."


def _slacks(estimate: Estimate, limit: float, held: bool) -> tuple[float, float]:
    """Slack comes from a model of the metric, so it is corrected where the count contradicts it."""
    assert estimate.slack, "a metric that a budget can limit needs a slack"
    slack, safe = estimate.slack(limit)
    if held:
        slack = max(slack, 0.0)
    else:
        slack = min(slack, -1e-9 if estimate.independent is None else -_LEAST_SHORTFALL_DB)
    return slack, min(slack, safe)
