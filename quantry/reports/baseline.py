"""Holding a report against an earlier one, without mistaking noise for a regression."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ConfigDict, Field, create_model

from quantry.catalog.metrics import METRICS, MetricRow
from quantry.reports.figures import exact_figure, figure, times
from quantry.reports.limits import part_name
from quantry.reports.outcome import Change
from quantry.reports.words import file_size
from quantry.schemas.measurements import ChannelGroup, OutputMetrics
from quantry.schemas.report import Report

Measured = OutputMetrics | ChannelGroup
Interval = tuple[float, float]

_COMPARED = [row for row in METRICS.values() if row.baseline_tolerance is not None]

# The constants and defaults below are judgements, not tuned. They must be large
# enough that running a job again is no regression, and small enough to catch a loss worth a look.
_EXACT_DB = 60.0
"""An error this small is near float rounding, so a change in its size means nothing."""
_NEGLIGIBLE = 1e-4
"""A relative tolerance always allows this much, however small the baseline's figure was."""
_BRIEF_MS = 1.0
"""A run this short is mostly overhead, which differs more from one process to the next."""


_TOLERANCES: dict[str, Any] = {
    **{
        row.name: (float, Field(row.baseline_tolerance, ge=0, le=1 if row.counts_answers else None))
        for row in _COMPARED
    },
    "size": (float, Field(0.05, ge=0)),
    "speedup": (float, Field(0.15, ge=0, le=1)),
}

if TYPE_CHECKING:
    Tolerances = BaseModel
else:
    Tolerances = create_model(
        "Tolerances",
        __doc__="By how much each metric may get worse, and by what share the size and speed-up.",
        __config__=ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False),
        **_TOLERANCES,
    )


def changes_since(baseline: Report, report: Report, tolerances: Tolerances) -> list[Change]:
    """Compare a report's accuracy, size and speed with a baseline's, regressions first."""
    changes = [
        *_accuracy(baseline, report, tolerances),
        _size(baseline, report, dict(tolerances)["size"]),
        _speed(baseline, report, dict(tolerances)["speedup"]),
    ]
    return sorted(changes, key=lambda change: change.state != "regressed")


def _accuracy(baseline: Report, report: Report, tolerances: Tolerances) -> Iterator[Change]:
    earlier, later = _parts(baseline), _parts(report)
    same_samples = bool(report.verdict_fingerprint) and (
        report.verdict_fingerprint == baseline.verdict_fingerprint
    )
    if not earlier:
        yield Change("accuracy", "Accuracy", note="the baseline has no measurement of it")
    for name, before in earlier.items():
        for row in _COMPARED:
            key = row.name
            if (was := getattr(before, key, None)) is None:
                continue
            change = Change("accuracy", row.label, name, figure(key, was))
            if (now := getattr(later.get(name), key, None)) is None:
                yield replace(change, note="this job has no measurement of it")
                continue
            allowed, note = _allowed_loss(row, was, tolerances)
            old, new = before.intervals.get(key), later[name].intervals.get(key)
            if same_samples and not row.counts_answers:
                old = new = None  # the luck of the draw, which they stand for, is the same in both
            if row.bound == "floor":
                level = min(was, _EXACT_DB) if row.unit == "dB" else was
                worse, clear = level - now > allowed, _below(now, new, was, old)
            else:
                worse, clear = now - was > allowed, _below(was, old, now, new)
            yield _judged(change, figure(key, now), worse, clear, note)


def _parts(report: Report) -> dict[str, Measured]:
    """Collect the outputs that were measured, and their groups of channels, by name."""
    parts: dict[str, Measured] = {}
    if task := report.task:  # its figures are compared as an output's are
        figures = {key: one.value for key, one in task.metrics.items()}
        intervals = {key: one.interval for key, one in task.metrics.items() if one.interval}
        own = OutputMetrics.model_validate({"name": task.name, "intervals": intervals, **figures})
        parts |= {task.name: own} if figures else {}
    for output in report.outputs:
        if any(getattr(output, row.name, None) is not None for row in _COMPARED):
            parts[output.name] = output
        parts |= {part_name(output.name, group.channels): group for group in output.groups}
    return parts


def _allowed_loss(row: MetricRow, was: float, tolerances: Tolerances) -> tuple[float, str]:
    """Give how much worse than `was` a metric may get, and that tolerance in words."""
    tolerance = getattr(tolerances, row.name)
    if row.relative_tolerance:
        return max(was * tolerance, _NEGLIGIBLE), f"tolerance {tolerance * 100:g}%"
    if row.counts_answers:
        return tolerance, f"tolerance {tolerance * 100:g} point{'s' * (tolerance != 0.01)}"
    if row.unit == "dB" and row.name not in tolerances.model_fields_set:
        tolerance = max(tolerance, dict(tolerances)["sqnr_db"])  # its variants loosen with it
    return tolerance, f"tolerance {exact_figure(row.name, tolerance)}"


def _size(baseline: Report, report: Report, tolerance: float) -> Change:
    was, now = baseline.size.bytes, report.size.bytes
    before, after = file_size(was), file_size(now)
    if before == after and was != now:
        before, after = f"{was:,} bytes", f"{now:,} bytes"
    change = Change("size", "Size", before=before)
    note = f"tolerance {tolerance * 100:g}%"
    return _judged(change, after, now > was * (1 + tolerance), True, note)


def _speed(baseline: Report, report: Report, tolerance: float) -> Change:
    """Compare speed-ups. Milliseconds would say more about the machine's load than the model."""
    was, now = baseline.latency, report.latency
    before, after = (times(each.speedup if each else None) for each in (was, now))
    change = Change("speed", "Speed-up", before=before, after=after)
    if was is None or now is None:
        return replace(change, note=f"{'this job' if was else 'the baseline'} was not timed")
    earlier, later = _conditions(baseline), _conditions(report)
    if unlike := [what for what in earlier if earlier[what] != later[what]]:
        return replace(change, note=f"the two runs differ in {' and '.join(unlike)}")
    if now.float_ms < _BRIEF_MS:
        tolerance = min(2 * tolerance, 1)
    worse = now.speedup < was.speedup * (1 - tolerance)
    clear = _below(now.speedup, now.interval, was.speedup, was.interval)
    return _judged(change, after, worse, clear, f"tolerance {tolerance * 100:g}%")


def _conditions(report: Report) -> dict[str, object]:
    """Collect what a speed-up depends on, besides the model."""
    device = report.device
    return {
        "device": device.name,
        "processor": (device.processor, device.architecture, sorted(device.flags)),
        "runtime": (device.runtime, device.version),
        "threads": report.latency and report.latency.threads,
        "shapes": report.recipe.benchmark.shapes,
    }


def _below(low: float, low_span: Interval | None, high: float, high_span: Interval | None) -> bool:
    """Say whether one estimate lies wholly under the other, intervals included."""
    return max([low, *(low_span or ())]) < min([high, *(high_span or ())])


def _judged(change: Change, after: str, worse: bool, clear: bool, note: str) -> Change:
    if worse and not clear:
        note = "worse, but the 95% intervals overlap"
    return replace(change, after=after, state="regressed" if worse and clear else "held", note=note)
