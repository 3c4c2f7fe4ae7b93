"""The metrics that compare floats value by value, from the powers of the signal and the error."""

from collections.abc import Callable, Mapping
from functools import cached_property

import numpy as np

from quantry.engine.accuracy.channels import NARROW, describe
from quantry.engine.accuracy.estimates import Estimate, SampleSums, bootstrapped, power_db
from quantry.engine.accuracy.families.interface import WORST_SAMPLES
from quantry.engine.accuracy.findings import JudgeFindings, intervals_of, subject_of
from quantry.engine.accuracy.implied_limits import COLLAPSE_DB, RUINED_DB, forgives_gain, wanted_db
from quantry.engine.accuracy.output_spec import OutputSpec
from quantry.engine.accuracy.pairs import OutputPair
from quantry.engine.accuracy.power_sums import (
    COLUMNS,
    COUNT,
    CROSS,
    NOISE,
    SIGNAL,
    PowerSums,
    masked_out_powers,
    power_sums,
)
from quantry.engine.accuracy.sample_levels import (
    QUANTILES,
    centred_sqnr,
    noise_after_gain,
    quantile_level,
)
from quantry.engine.accuracy.surveys import OutputSurvey
from quantry.engine.tensors.arrays import Array
from quantry.engine.tensors.sqnr import MAX_DB, sqnr_db, sqnr_levels_db
from quantry.schemas.measurements import ChannelGroup, OutputMetrics, WorstSample

# These are judgements, not tuned. A channel is dead if it has this share of the median channel's
# power. It is ruined if half of it is noise, and the median channel is ten times better.
_DEAD_CHANNEL = 1e-6
_FAR_BELOW_DB = 20.0
_ONLY_ERROR_DB = 40.0  # a mask that gains this much hides all but a ten-thousandth of the noise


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
        assert survey.powers, "every numeric output is surveyed"
        self._spec, self._survey, self._channels = spec, survey.powers, survey.powers.channels
        self._samples: list[Array] = []
        self._positions: list[int] = []
        self._by_channel = np.zeros((self._channels.count if self._channels else 0, len(COLUMNS)))
        self._max_error = 0.0
        self._masked_out: list[tuple[float, float]] = []

    @staticmethod
    def applies(metric: str, spec: OutputSpec) -> bool:
        return spec.numeric

    def sums(self, pair: OutputPair) -> PowerSums:
        sums = power_sums(pair, self._channels, self._spec.logit_axis)
        if pair.keep is not None and "mask" in self._spec.recognised:
            sums.masked_out = masked_out_powers(pair, pair.keep)
        return sums

    def add(self, sums: PowerSums, position: int) -> None:
        self._samples.append(sums.parts)
        self._positions.append(position)
        self._max_error = max(self._max_error, sums.max_error)
        if sums.channels is not None:
            self._by_channel += sums.channels
        if sums.masked_out:
            self._masked_out.append(sums.masked_out)

    def estimates(self, fresh: float) -> dict[str, Estimate]:
        if not self._table[:, 0, COUNT].any():
            return {}
        found = self._of_part(0) | {"max_error": Estimate(self._max_error)}
        if (live := self._live_channels()).any():
            found["worst_channel_sqnr_db"] = Estimate(float(_sqnr_db(self._by_channel)[live].min()))
        if self._masked_out:
            kept = self._table[:, 0, [SIGNAL, NOISE]].sum(0)
            found["unmasked_sqnr_db"] = Estimate(sqnr_db(*kept + np.sum(self._masked_out, 0)))
        return found

    def add_details(self, metrics: OutputMetrics, findings: JudgeFindings) -> None:
        if metrics.sqnr_db is None:
            return
        if self._channels:
            for part, channels in enumerate(self._channels.groups, 1):
                group = self._check_group(part, self._channels.axis, channels, findings)
                metrics.groups.append(group)
        levels = self._lowest_levels_db()
        metrics.worst_samples = [
            WorstSample(position=self._positions[row], sqnr_db=float(levels[row]))
            for row in np.argsort(levels, kind="stable")[:WORST_SAMPLES]
            if levels[row] < MAX_DB
        ]
        unmasked, limit = metrics.unmasked_sqnr_db, wanted_db(self._spec)
        judged = self._spec.limits or self._spec.implied
        if (
            judged
            and unmasked is not None
            and unmasked < min(limit, metrics.sqnr_db - _ONLY_ERROR_DB)
        ):
            estimate = Estimate(unmasked, slack=lambda limit: (unmasked - limit,) * 2)
            findings.check(self._spec, "unmasked_sqnr_db", estimate, round(limit, 2))
        if not self._table[:, 0, SIGNAL].any():
            findings.warn(
                "silent_output",
                f"{subject_of(self._spec)} is zero or not finite on every sample, so they show "
                "little about it.",
                caveat=True,
            )

    def warn_of_a_pass(self, metrics: OutputMetrics, findings: JudgeFindings) -> None:
        spec, unmasked = self._spec, metrics.unmasked_sqnr_db
        if unmasked is not None and unmasked < min(wanted_db(spec), metrics.sqnr_db or 0):
            findings.warn(
                "mask_decided",
                f"{subject_of(spec)} has only {unmasked:.1f} dB if the positions count that the "
                f"guessed mask {spec.mask!r} leaves out.",
                caveat=True,
            )
        if "p1_sample_sqnr_db" in spec.implied and wanted_db(spec) >= COLLAPSE_DB:
            self._warn_of_ruined_samples(findings)
        if not spec.probabilities:
            self._warn_of_ruined_channels(findings)

    @cached_property
    def _table(self) -> Array:
        """The sums of each sample and part."""
        return np.stack(self._samples)

    def _noise(self, part: int) -> Array:
        table = self._table[:, part]
        return noise_after_gain(table) if forgives_gain(self._spec) else table[:, NOISE]

    def _levels_db(self, part: int) -> Array:
        """Each sample's SQNR, against the power that the survey found for it."""
        signal = self._survey.references[:, part] * self._table[:, part, COUNT]
        return sqnr_levels_db(signal, self._noise(part))

    def _lowest_levels_db(self) -> Array:
        return np.asarray(np.min([self._levels_db(p) for p in range(self._table.shape[1])], 0))

    def _of_part(self, part: int) -> dict[str, Estimate]:
        table, survey = self._table[:, part], self._survey
        sums = SampleSums(table)
        found = {name: estimate(sums) for name, estimate in ESTIMATORS.items()}
        if survey.centred[:, part].any():
            found["centred_sqnr_db"] = centred_sqnr(
                table, self._noise(part), survey.centred[:, part], survey.shifts[:, part]
            )
        if (levels := self._levels_db(part)[table[:, COUNT] > 0]).size:
            found |= {name: quantile_level(levels, share) for name, share in QUANTILES.items()}
        return found

    def _warn_of_ruined_samples(self, findings: JudgeFindings) -> None:
        """Names those that the limits let through, as they are too few or too quiet."""
        table = self._table[:, 0]
        wide = (table[:, COUNT] > NARROW) & (table[:, SIGNAL] > 0)
        if self._spec.squashed or self._spec.probabilities:
            wide[:] = False  # a score near 0 is an answer, however far off it is in proportion
        own = np.where(wide, sqnr_levels_db(table[:, SIGNAL], self._noise(0)), MAX_DB)
        ruined = np.flatnonzero(np.minimum(own, self._lowest_levels_db()) < RUINED_DB)
        if ruined.size:
            positions = np.sort(np.take(self._positions, ruined))[:WORST_SAMPLES]
            findings.warn(
                "ruined_samples",
                f"{subject_of(self._spec)} is half noise or worse on {ruined.size:,} of "
                f"{len(table):,} samples, too few or too quiet to fail it, such as at position "
                f"{', '.join(map(str, positions))}.",
                caveat=True,
            )

    def _check_group(
        self, part: int, axis: int, channels: Array, findings: JudgeFindings
    ) -> ChannelGroup:
        estimates = self._of_part(part)
        group = ChannelGroup.model_validate(
            {"axis": axis, "channels": describe(channels), "intervals": intervals_of(estimates)}
            | {name: estimate.value for name, estimate in estimates.items()}
        )
        findings.hold(self._spec, estimates, group)
        findings.warn(
            "channels_judged_apart",
            f"{subject_of(self._spec, group)} is far smaller or steadier than in its other "
            f"channels, so these are measured apart. They are at {group.sqnr_db:.1f} dB.",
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
        least = min(RUINED_DB, float(np.median(levels[live])) - _FAR_BELOW_DB)
        ruined = np.flatnonzero((levels < least) & (signal >= np.median(signal[signal > 0]) / 4))
        if ruined.size:
            findings.warn(
                "ruined_channels",
                f"{subject_of(self._spec)} meets its budget, but {ruined.size} of its "
                f"{len(signal)} channels on axis {self._channels.axis} are more noise than signal, "
                f"or nearly, among them {describe(ruined[:8])}.",
                caveat=True,
            )
