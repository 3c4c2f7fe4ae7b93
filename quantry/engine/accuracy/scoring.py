"""One output's tallies against its budget."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from quantry.engine.accuracy.channels import Channels, describe
from quantry.engine.accuracy.confidence_warnings import doubts
from quantry.engine.accuracy.metrics import (
    FLOORS,
    MAX_DB,
    MAX_SLACK_DB,
    Estimate,
    decision_metrics,
    meets,
    power_metrics,
    sqnr_db,
)
from quantry.engine.accuracy.output_spec import Reading
from quantry.engine.accuracy.sums import SIGNAL, Tally
from quantry.engine.tensors.arrays import Array
from quantry.schemas.measurements import ChannelGroup, OutputMetrics
from quantry.schemas.report import Notice

_DEAD_CHANNEL = 1e-6  # of the median channel's power
_RUINED_CHANNEL_DB = 3.0
_FAR_BELOW_DB = 20.0
_LEAST_SHORTFALL_DB = 0.1
_POOR_AGREEMENT = 0.9
_FAULTS = {
    "finite": "has NaN or infinite values that differ from the float model's",
    "shape": "has another shape or type than the float model's",
}


@dataclass
class Findings:
    """What holding the outputs to their limits has shown so far."""

    samples: int
    fresh: float = 1.0
    """How many times as many samples a safe slack must hold on."""
    misses: list[str] = field(default_factory=list)
    warnings: list[Notice] = field(default_factory=list)
    slacks: list[tuple[float, float]] = field(default_factory=list)
    levels_db: list[float] = field(default_factory=list)

    def warn(self, code: str, message: str) -> None:
        self.warnings.append(Notice(code=code, message=message))

    def hold(
        self, part: str, estimates: Mapping[str, Estimate], limits: Mapping[str, float]
    ) -> list[str]:
        """The keys that `part` misses."""
        missed = []
        for key, limit in limits.items():
            if key not in estimates:
                continue
            estimate = estimates[key]
            slack, safe = estimate.slack(limit)
            # Slack comes from a model of the metric, and must not contradict the count.
            if meets(key, estimate.value, limit):
                slack = max(slack, 0.0)
            else:
                slack = min(slack, -1e-9 if estimate.independent is None else -_LEAST_SHORTFALL_DB)
                missed.append(key)
                side = "under" if key in FLOORS else "over"
                self.misses.append(
                    f"{part} has `{key}` {estimate.value:.5g}, {side} the budget of {limit:g}."
                )
            self.slacks.append((slack, min(slack, safe)))
            found = doubts(part, key, limit, estimate, self.samples)
            self.warnings += [notice for notice in found if notice not in self.warnings]
        if limits and "sqnr_db" in estimates:
            self.levels_db.append(estimates["sqnr_db"].value)
        return missed


class Scorer:
    """Gathers one output's tallies, keeping only a few numbers a sample."""

    def __init__(self, reading: Reading, channels: Channels | None) -> None:
        self._reading = reading
        self._channels = channels
        self._tallies: list[Tally] = []
        self._channel_powers = np.zeros((channels.count if channels else 0, 3))

    def add(self, tally: Tally) -> None:
        if tally.channel_powers is not None:
            self._channel_powers += tally.channel_powers
            tally.channel_powers = None
        self._tallies.append(tally)

    def score(self, findings: Findings) -> OutputMetrics:
        reading, tallies = self._reading, self._tallies
        subject = f"Output {reading.name!r}"
        metrics = OutputMetrics(name=reading.name, class_axis=reading.class_axis, mask=reading.mask)
        if faults := sorted({tally.fault for tally in tallies if tally.fault}):
            return self._broken(metrics, list(faults), findings)

        decisions = [tally.decisions for tally in tallies]
        estimates = decision_metrics(decisions, reading.class_axis is not None, findings.fresh)
        powers = np.stack([tally.powers for tally in tallies])
        if any(tally.counted for tally in tallies):
            estimates |= power_metrics(powers[:, 0])
            metrics.max_error = max(tally.max_error for tally in tallies)
        for key, estimate in estimates.items():
            setattr(metrics, key, estimate.value)
        if labelled := sum(d.labelled for d in decisions):
            metrics.float_accuracy = sum(d.right for d in decisions) / labelled
        metrics.intervals = _intervals(estimates)
        metrics.budget = {key: limit for key, limit in reading.limits.items() if key in estimates}
        missed = findings.hold(subject, estimates, reading.limits)
        metrics.groups = self._score_groups(powers, findings)
        missed += [key for group in metrics.groups for key in group.missed]
        metrics.missed = list(dict.fromkeys(missed))
        self._score_channels(metrics, findings)
        self._note_oddities(metrics, findings)
        _note_changed_decisions(metrics, findings)
        return metrics

    def _broken(
        self, metrics: OutputMetrics, faults: list[str], findings: Findings
    ) -> OutputMetrics:
        """No budget allows these, and no metric would mean anything."""
        total = findings.samples
        for fault in faults:
            count = sum(tally.fault == fault for tally in self._tallies)
            message = f"Output {metrics.name!r} {_FAULTS[fault]}, on {count} of {total} samples."
            findings.misses.append(message)
            findings.warn("broken_output", message)
        findings.slacks.append((-MAX_SLACK_DB, -MAX_SLACK_DB))
        metrics.budget = dict(self._reading.limits)
        metrics.missed = [*metrics.budget, *faults]
        if self._reading.numeric:
            metrics.sqnr_db = -MAX_DB
            findings.levels_db.append(-MAX_DB)
        return metrics

    def _score_groups(self, powers: Array, findings: Findings) -> list[ChannelGroup]:
        if self._channels is None:
            return []
        axis, name, groups = self._channels.axis, self._reading.name, []
        for part, group in enumerate(self._channels.groups, 1):
            estimates = power_metrics(powers[:, part])
            subject = f"Output {name!r}, in channels {describe(group)} of axis {axis},"
            missed = findings.hold(subject, estimates, self._reading.limits)
            findings.warn(
                "channels_judged_apart",
                f"{subject} holds values far smaller than in its other channels, so these are "
                f"measured apart. They are at {estimates['sqnr_db'].value:.1f} dB.",
            )
            groups.append(
                ChannelGroup(
                    axis=axis,
                    channels=describe(group),
                    sqnr_db=estimates["sqnr_db"].value,
                    cosine=estimates["cosine"].value,
                    intervals=_intervals(estimates),
                    missed=missed,
                )
            )
        return groups

    def _score_channels(self, metrics: OutputMetrics, findings: Findings) -> None:
        signal = self._channel_powers[:, SIGNAL]
        if self._channels is None or not signal.any():
            return
        typical = np.median(signal[signal > 0])
        levels = sqnr_db(self._channel_powers)
        live = signal >= _DEAD_CHANNEL * typical
        for group in self._channels.groups:
            live[group] |= signal[group] >= np.median(signal[group])
        metrics.worst_channel_sqnr_db = float(levels[live].min())
        # Among sound channels only: where all are noisy, some are always at the bottom.
        least = min(_RUINED_CHANNEL_DB, float(np.median(levels[live])) - _FAR_BELOW_DB)
        ruined = np.flatnonzero((levels < least) & (signal >= typical / 4))
        if (
            ruined.size
            and metrics.budget
            and not metrics.missed
            and not self._reading.probabilities
        ):
            findings.warn(
                "ruined_channels",
                f"Output {metrics.name!r} meets its budget, but {ruined.size} of its {len(signal)} "
                f"channels on axis {self._channels.axis} are more noise than signal, or nearly, "
                f"among them {describe(ruined[:8])}.",
            )

    def _note_oddities(self, metrics: OutputMetrics, findings: Findings) -> None:
        subject = f"Output {metrics.name!r}"
        if resized := sum(tally.resized for tally in self._tallies):
            findings.warn(
                "output_resized",
                f"{subject} has another length than the float model's on {resized} of "
                f"{findings.samples} samples. Value by value, what is missing or extra is all "
                "error; `boxes` compares a list of detections by overlap.",
            )
        if strays := sum(tally.decisions.stray_labels for tally in self._tallies):
            findings.warn(
                "labels_out_of_range",
                f"{subject} has no class for {strays} of the labels, which are left out of its "
                "accuracy. Class numbers count from 0.",
            )
        if unmeasured := [key for key in self._reading.limits if key not in metrics.budget]:
            findings.warn(
                "nothing_to_measure",
                f"{subject} has no values, detections or labels on these samples to measure "
                f"`{'`, `'.join(unmeasured)}` by.",
            )
        elif metrics.sqnr_db is not None and not any(t.powers[0, SIGNAL] for t in self._tallies):
            findings.warn(
                "silent_output",
                f"{subject} is zero or not finite on every sample, so they show little about it.",
            )


def _note_changed_decisions(metrics: OutputMetrics, findings: Findings) -> None:
    """What all classes share counts as signal, and in GPT-2's logits that is nearly everything."""
    by_power = metrics.budget and metrics.budget.keys() <= {"sqnr_db", "cosine"}
    if not by_power or metrics.missed or metrics.class_axis is None or metrics.agreement is None:
        return
    if metrics.agreement < _POOR_AGREEMENT:
        findings.warn(
            "decisions_changed",
            f"Output {metrics.name!r} meets its budget, but {1 - metrics.agreement:.0%} of its top "
            "classes differ from the float model's. To limit that, add `agreement` or `kl` to the "
            "budget.",
        )


def _intervals(estimates: Mapping[str, Estimate]) -> dict[str, tuple[float, float]]:
    return {key: found.interval for key, found in estimates.items() if found.interval}
