"""Holding a report against an earlier one, without mistaking noise for a regression."""

from collections.abc import Iterator
from dataclasses import replace

from pydantic import BaseModel, ConfigDict, Field

from quantry.reports.outcome import Change
from quantry.reports.words import FLOORS, METRICS, figure, file_size
from quantry.schemas.measurements import ChannelGroup, OutputMetrics
from quantry.schemas.report import Report

Measured = OutputMetrics | ChannelGroup
Interval = tuple[float, float]

_SMOOTH = ("sqnr_db", "kl")
"""The others count answers, of which any change to a model flips a few."""
_EXACT_DB = 60.0
"""Past this the error is float rounding, whose size means nothing."""
_NEGLIGIBLE_KL = 1e-4
_BRIEF_MS = 1.0
"""A run this short is mostly overhead, which differs more from one process to the next."""


class Tolerances(BaseModel):
    """By how much each figure may get worse."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    sqnr_db: float = Field(default=1, ge=0, description="In decibels.")
    agreement: float = Field(default=0.01, ge=0, le=1, description="0.01 is one point.")
    accuracy_drop: float = Field(default=0.01, ge=0, le=1, description="0.01 is one point.")
    kl: float = Field(default=0.25, ge=0, description="A share of the baseline's.")
    size: float = Field(default=0.05, ge=0, description="A share of the baseline's.")
    speedup: float = Field(default=0.15, ge=0, le=1, description="A share of the baseline's.")


def changes_since(baseline: Report, report: Report, tolerances: Tolerances) -> list[Change]:
    """The regressions come first."""
    changes = [
        *_accuracy(baseline, report, tolerances),
        _size(baseline, report, tolerances.size),
        _speed(baseline, report, tolerances.speedup),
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
        for key in ("sqnr_db", "agreement", "accuracy_drop", "kl"):
            if (was := getattr(before, key, None)) is None:
                continue
            change = Change("accuracy", METRICS[key], name, figure(key, was))
            if (now := getattr(later.get(name), key, None)) is None:
                yield replace(change, note="this job has no measurement of it")
                continue
            allowed, note = _allowance(key, was, getattr(tolerances, key))
            old, new = before.intervals.get(key), later[name].intervals.get(key)
            if same_samples and key in _SMOOTH:
                old = new = None  # the luck of the draw, which they stand for, is the same in both
            if key in FLOORS:
                level = min(was, _EXACT_DB) if key == "sqnr_db" else was
                worse, clear = level - now > allowed, _below(now, new, was, old)
            else:
                worse, clear = now - was > allowed, _below(was, old, now, new)
            yield _judged(change, figure(key, now), worse, clear, note)


def _parts(report: Report) -> dict[str, Measured]:
    """The outputs that were measured, and their groups of channels."""
    parts: dict[str, Measured] = {}
    for output in report.outputs:
        if output.sqnr_db is not None or output.agreement is not None:
            parts[output.name] = output
        parts |= {f"{output.name}, channels {group.channels}": group for group in output.groups}
    return parts


def _allowance(key: str, was: float, tolerance: float) -> tuple[float, str]:
    if key == "kl":
        return max(was * tolerance, _NEGLIGIBLE_KL), f"tolerance {tolerance * 100:g}%"
    if key == "sqnr_db":
        return tolerance, f"tolerance {tolerance:g} dB"
    return tolerance, f"tolerance {tolerance * 100:g} point{'s' * (tolerance != 0.01)}"


def _size(baseline: Report, report: Report, tolerance: float) -> Change:
    was, now = baseline.size.bytes, report.size.bytes
    before, after = file_size(was), file_size(now)
    if before == after and was != now:
        before, after = f"{was:,} bytes", f"{now:,} bytes"
    change = Change("size", "Size", before=before)
    note = f"tolerance {tolerance * 100:g}%"
    return _judged(change, after, now > was * (1 + tolerance), True, note)


def _speed(baseline: Report, report: Report, tolerance: float) -> Change:
    """Never in milliseconds, which say more about the machine's load than about the model."""
    was, now = baseline.latency, report.latency
    before, after = (figure("speedup", each.speedup if each else None) for each in (was, now))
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
    """What a speed-up depends on, besides the model."""
    device = report.device
    return {
        "device": device.name,
        "processor": (device.processor, device.architecture, sorted(device.flags)),
        "runtime": (device.runtime, device.version),
        "threads": report.latency and report.latency.threads,
        "shapes": report.recipe.benchmark.shapes,
    }


def _below(low: float, low_span: Interval | None, high: float, high_span: Interval | None) -> bool:
    """Whether one estimate lies wholly under the other, intervals included."""
    return max([low, *(low_span or ())]) < min([high, *(high_span or ())])


def _judged(change: Change, after: str, worse: bool, clear: bool, note: str) -> Change:
    if worse and not clear:
        note = "worse, but the 95% intervals overlap"
    return replace(change, after=after, state="regressed" if worse and clear else "held", note=note)
