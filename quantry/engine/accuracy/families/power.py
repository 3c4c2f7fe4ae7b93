"""The metrics that compare floats value by value, from the powers of the signal and the error."""

from collections.abc import Callable, Mapping

import numpy as np

from quantry.engine.accuracy.channels import describe
from quantry.engine.accuracy.estimates import Estimate, SampleSums, bootstrapped, power_db
from quantry.engine.accuracy.findings import JudgeFindings, intervals_of, subject_of
from quantry.engine.accuracy.goldens import OutputSurvey
from quantry.engine.accuracy.output_spec import OutputSpec
from quantry.engine.accuracy.pairs import OutputPair
from quantry.engine.accuracy.power_sums import (
    COLUMNS,
    COUNT,
    CROSS,
    NOISE,
    SIGNAL,
    PowerSums,
    power_sums,
)
from quantry.engine.tensors.arrays import Array
from quantry.engine.tensors.sqnr import MAX_DB, sqnr_levels_db
from quantry.schemas.measurements import ChannelGroup, OutputMetrics

# These three are judgements, not tuned. A channel is dead if it has this share of the median
# channel's power. It is ruined if half of it is noise, and the median channel is ten times better.
_DEAD_CHANNEL = 1e-6
_RUINED_CHANNEL_DB = 3.0
_FAR_BELOW_DB = 20.0


def _sqnr_db(sums: Array) -> Array:
    return sqnr_levels_db(sums[..., SIGNAL], sums[..., NOISE])


def _cosine(sums: Array) -> Array:
    signal, noise, cross = (sums[..., index] for index in (SIGNAL, NOISE, CROSS))
    norms = np.sqrt(signal) * np.sqrt(np.maximum(signal + 2 * cross + noise, 0))
    cosine = np.divide(signal + cross, norms, out=np.zeros_like(norms), where=norms > 0)
    return np.where(noise > 0, np.clip(cosine, -1, 1), 1.0)


ESTIMATORS: Mapping[str, Callable[[SampleSums], Estimate]] = {
    "sqnr_db": lambda sums: bootstrapped(_sqnr_db, sums, np.negative, (-MAX_DB, MAX_DB)),
    "cosine": lambda sums: bootstrapped(_cosine, sums, lambda one: power_db(1 - one), (-1, 1)),
}
"""The metrics that hold for the whole output, and for each group of its channels."""


class PowerMetrics:
    """Measures a float output as a whole, by groups of channels, and channel by channel."""

    def __init__(self, spec: OutputSpec, survey: OutputSurvey) -> None:
        self._spec, self._channels = spec, survey.channels
        self._samples: list[Array] = []
        self._by_channel = np.zeros((self._channels.count if self._channels else 0, len(COLUMNS)))
        self._max_error = 0.0

    @staticmethod
    def applies(metric: str, spec: OutputSpec) -> bool:
        return spec.numeric

    def sums(self, pair: OutputPair) -> PowerSums:
        return power_sums(pair, self._channels)

    def add(self, sums: PowerSums) -> None:
        self._samples.append(sums.parts)
        self._max_error = max(self._max_error, sums.max_error)
        if sums.channels is not None:
            self._by_channel += sums.channels

    def estimates(self, fresh: float) -> dict[str, Estimate]:
        if not any(parts[0, COUNT] for parts in self._samples):
            return {}
        found = self._of_part(0) | {"max_error": Estimate(self._max_error)}
        if (live := self._live_channels()).any():
            found["worst_channel_sqnr_db"] = Estimate(float(_sqnr_db(self._by_channel)[live].min()))
        return found

    def finish(self, metrics: OutputMetrics, findings: JudgeFindings) -> None:
        if self._channels:
            for part, channels in enumerate(self._channels.groups, 1):
                group = self._check_group(part, self._channels.axis, channels, findings)
                metrics.groups.append(group)
                metrics.missed += [key for key in group.missed if key not in metrics.missed]
        if metrics.budget and not metrics.missed and not self._spec.probabilities:
            self._warn_of_ruined_channels(findings)
        if metrics.sqnr_db is not None and not any(parts[0, SIGNAL] for parts in self._samples):
            findings.warn(
                "silent_output",
                f"{subject_of(self._spec)} is zero or not finite on every sample, so they show "
                "little about it.",
            )

    def _of_part(self, part: int) -> dict[str, Estimate]:
        sums = SampleSums(np.stack([parts[part] for parts in self._samples]))
        return {name: estimate(sums) for name, estimate in ESTIMATORS.items()}

    def _check_group(
        self, part: int, axis: int, channels: Array, findings: JudgeFindings
    ) -> ChannelGroup:
        estimates = self._of_part(part)
        group = ChannelGroup.model_validate(
            {"axis": axis, "channels": describe(channels), "intervals": intervals_of(estimates)}
            | {name: estimate.value for name, estimate in estimates.items()}
        )
        group.missed = findings.hold(self._spec, estimates, group)
        findings.warn(
            "channels_judged_apart",
            f"{subject_of(self._spec, group)} holds values far smaller than in its other channels, "
            f"so these are measured apart. They are at {group.sqnr_db:.1f} dB.",
        )
        return group

    def _live_channels(self) -> Array:
        signal = self._by_channel[:, SIGNAL]
        if self._channels is None or not signal.any():
            return np.zeros(len(signal), bool)
        live = signal >= _DEAD_CHANNEL * np.median(signal[signal > 0])
        for group in self._channels.groups:
            live[group] |= signal[group] >= np.median(signal[group])
        return np.asarray(live)

    def _warn_of_ruined_channels(self, findings: JudgeFindings) -> None:
        live = self._live_channels()
        if self._channels is None or not live.any():
            return
        signal, levels = self._by_channel[:, SIGNAL], _sqnr_db(self._by_channel)
        # Only among sound channels: where all are noisy, some are always at the bottom.
        least = min(_RUINED_CHANNEL_DB, float(np.median(levels[live])) - _FAR_BELOW_DB)
        ruined = np.flatnonzero((levels < least) & (signal >= np.median(signal[signal > 0]) / 4))
        if ruined.size:
            findings.warn(
                "ruined_channels",
                f"{subject_of(self._spec)} meets its budget, but {ruined.size} of its "
                f"{len(signal)} channels on axis {self._channels.axis} are more noise than signal, "
                f"or nearly, among them {describe(ruined[:8])}.",
            )
