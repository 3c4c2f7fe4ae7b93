"""A metric as the samples show it: its value, its interval, and its slack.

Slack is by how many dB the noise power could grow before a limit is missed. The safe slack leaves
room for the sampling error of these samples and of fresh ones, so that about nine sets of fresh
samples in ten will pass too.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import sqrt

import numpy as np

from quantry.engine.accuracy import intervals
from quantry.engine.accuracy.intervals import Interval
from quantry.engine.tensors.arrays import Array
from quantry.engine.tensors.sqnr import MAX_DB

MAX_SLACK_DB = 100.0
"""The slack of a limit that no noise could miss. Any value beyond a search's steps would do."""

FEWEST_SAMPLES = 8  # a judgement: a bootstrap of fewer has too few distinct resamples to trust
SAFE_ERRORS = 1.28 * sqrt(2)  # the 90% point of the difference between two estimates
# One sample shows no spread. This is a judgement: a little more than a few samples usually need.
_LONE_SAMPLE_MARGIN_DB = 3.0


@dataclass(frozen=True)
class Estimate:
    """One metric of one output, measured on a set of samples."""

    value: float
    interval: Interval | None = None
    slack: Callable[[float], tuple[float, float]] | None = None
    """Gives a limit's slack and safe slack. A metric that is only reported has none."""
    independent: float | None = None
    """For a share of decisions, this is how many independent ones it rests on."""
    fewest_samples: int = FEWEST_SAMPLES
    """With fewer samples than this, its interval cannot be trusted."""


@dataclass(frozen=True)
class SampleSums:
    """A table of sums with a row for each sample, and the bootstrap of its totals."""

    table: Array

    def __len__(self) -> int:
        return len(self.table)

    @cached_property
    def total(self) -> Array:
        return np.asarray(self.table.sum(0))

    @cached_property
    def resampled(self) -> Array:
        return intervals.resampled_sums(self.table)


def power_db(power: Array | float) -> Array:
    """A power in decibels, where 0 gives the lowest figure that a report can hold."""
    return np.asarray(10 * np.log10(np.maximum(power, 10 ** (-MAX_DB / 10))))


def bootstrapped(
    metric: Callable[[Array], Array],
    sums: SampleSums,
    noise_db: Callable[[Array], Array],
    bounds: Interval,
) -> Estimate:
    """Estimates a metric that is a function of total sums, and that moves with the noise power.

    `noise_db` turns the metric into a figure that rises by 1 for each dB of noise, and `bounds`
    are the least and the most that the metric can be.
    """
    samples = len(sums)
    value, others = metric(sums.total), metric(sums.resampled)
    interval, margin = None, _LONE_SAMPLE_MARGIN_DB
    if samples > 1:
        low, high = intervals.percentile_interval(float(value), others, samples)
        interval = max(low, bounds[0]), min(high, bounds[1])
        # Quantiles are used, as a resample with no noise at all would swamp a standard deviation.
        worse = float(np.quantile(noise_db(others), 0.975) - noise_db(value))
        better = float(noise_db(value) - np.quantile(noise_db(others), 0.025))
        error = (max(worse, 0) + np.clip(better, 0, 10)) / (2 * intervals.Z)
        margin = SAFE_ERRORS * float(error) * min(intervals.widening(samples), 2)

    def slack(limit: float) -> tuple[float, float]:
        room = float(noise_db(np.asarray(limit)) - noise_db(value))
        return room, room - margin

    return Estimate(float(value), interval, slack)
