"""Each metric from the tallies of all samples: its estimate, its interval, and its slack.

Slack is by how many dB the noise power could grow before a limit is missed. The safe slack leaves
room for the sampling error of these samples and of fresh ones, so that about nine sets of fresh
samples in ten will pass too.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import floor, log10, sqrt

import numpy as np
from scipy.special import betaincinv

from quantry.engine.accuracy import intervals
from quantry.engine.accuracy.classes import CLOSE_CALLS, Decisions
from quantry.engine.accuracy.intervals import Interval
from quantry.engine.accuracy.sums import CROSS, NOISE, SIGNAL
from quantry.engine.tensors.arrays import Array

MAX_DB = 200.0
"""The SQNR of identical outputs, and with a minus that of broken ones."""
MAX_SLACK_DB = 100.0
FLOORS = ("sqnr_db", "cosine", "agreement")

_SAFE_ERRORS = 1.28 * sqrt(2)  # the 90% point of the difference between two estimates
_LONE_SAMPLE_MARGIN_DB = 3.0
_TINY = 1e-300


@dataclass(frozen=True)
class Estimate:
    value: float
    interval: Interval | None
    slack: Callable[[float], tuple[float, float]]
    """From a limit to the slack and the safe slack."""
    independent: float | None = None
    """For a share: how many independent decisions it rests on."""


def meets(key: str, value: float, limit: float) -> bool:
    # 99 of 100 must meet 0.99, whichever way the division rounds.
    return value >= limit - 1e-12 if key in FLOORS else value <= limit + 1e-12


def sqnr_db(powers: Array) -> Array:
    signal, noise = powers[..., SIGNAL], powers[..., NOISE]
    level = 10 * (np.log10(np.maximum(signal, _TINY)) - np.log10(np.maximum(noise, _TINY)))
    return np.where(noise > 0, np.clip(level, -MAX_DB, MAX_DB), MAX_DB)


def _cosine(powers: Array) -> Array:
    signal, noise, cross = (powers[..., index] for index in (SIGNAL, NOISE, CROSS))
    norms = np.sqrt(signal) * np.sqrt(np.maximum(signal + 2 * cross + noise, 0))
    cosine = np.divide(signal + cross, norms, out=np.zeros_like(norms), where=norms > 0)
    return np.where(noise > 0, np.clip(cosine, -1, 1), 1.0)


def _db(power: Array | float) -> Array:
    return np.asarray(10 * np.log10(np.maximum(power, 10 ** (-MAX_DB / 10))))


def power_metrics(powers: Array) -> dict[str, Estimate]:
    """`sqnr_db` and `cosine`, from [sample, 3] sums."""
    total, resampled = powers.sum(0), intervals.resampled_sums(powers)
    return {
        "sqnr_db": _of_power(sqnr_db, total, resampled, len(powers), np.negative, -MAX_DB, MAX_DB),
        "cosine": _of_power(_cosine, total, resampled, len(powers), lambda c: _db(1 - c), -1, 1),
    }


def _of_power(
    metric: Callable[[Array], Array],
    total: Array,
    resampled: Array,
    samples: int,
    noise_db: Callable[[Array], Array],
    least: float,
    most: float,
) -> Estimate:
    """A metric that moves with the noise power, as `noise_db` says."""
    value, others = metric(total), metric(resampled)
    interval, margin = None, _LONE_SAMPLE_MARGIN_DB
    if samples > 1:
        low, high = intervals.percentile_interval(float(value), others, samples)
        interval = max(low, least), min(high, most)
        # From the quantiles, as a resample with no noise at all would swamp a deviation.
        worse = float(np.quantile(noise_db(others), 0.975) - noise_db(value))
        better = float(noise_db(value) - np.quantile(noise_db(others), 0.025))
        error = (max(worse, 0) + np.clip(better, 0, 10)) / (2 * intervals.Z)
        margin = _SAFE_ERRORS * float(error) * min(intervals.widening(samples), 2)

    def slack(limit: float) -> tuple[float, float]:
        room = float(noise_db(np.asarray(limit)) - noise_db(value))
        return room, room - margin

    return Estimate(float(value), interval, slack)


def decision_metrics(
    decisions: Sequence[Decisions], scores: bool, fresh: float = 1.0
) -> dict[str, Estimate]:
    """`agreement`, and for `scores` also `kl` and `accuracy_drop`, where there is any to count.

    `fresh` is how many times as many samples the safe slack of `agreement` must hold on. One change
    fails a small set, so that needs far more room than a large one.
    """
    table = np.array(
        [(d.count, d.changed, d.divergence, d.labelled, d.lost, d.gained) for d in decisions], float
    )
    total, resampled, samples = table.sum(0), intervals.resampled_sums(table), len(table)
    count, changed, _, labelled, lost, gained = map(float, total)
    if not count:
        return {}
    counts, changes, _, labels, losses, gains = resampled.T
    close_calls = sorted((call for d in decisions for call in d.close_calls), reverse=True)
    rate = _change_rate(changed, count, close_calls) if scores else None
    shares = changes[counts > 0] / counts[counts > 0]
    found = {"agreement": _agreement(changed, count, shares, samples, rate, fresh)}
    if rate is None:
        return found
    found["kl"] = _of_power(
        lambda sums: sums[..., 2] / np.maximum(sums[..., 0], 1),
        *(total, resampled, samples, _db, 0, np.inf),
    )
    if labelled:
        drops = (losses - gains)[labels > 0] / labels[labels > 0]
        found["accuracy_drop"] = _accuracy_drop(lost, gained, labelled, drops, samples, rate)
    return found


def _change_rate(changed: float, count: float, close_calls: Sequence[float]) -> float:
    """How often a decision changes, also when these samples hold too few changes to count.

    Changes grow with the noise's amplitude. So if 8 would change under 5 times the noise, 8/5 are
    to be expected under this noise.
    """
    enough = min(CLOSE_CALLS, max(1, int(count) // 4), len(close_calls))
    if changed >= enough:
        return changed / count
    pressed = [(rank, call) for rank, call in enumerate(close_calls[:enough], 1) if call > 0]
    return max((rank * call for rank, call in pressed[-1:]), default=0.0) / count


def _amplitude_db(allowed: float, rate: float) -> float:
    return 20 * log10(max(allowed, _TINY) / rate) if rate > 0 else MAX_SLACK_DB


def _agreement(
    changed: float, count: float, resampled: Array, samples: int, rate: float | None, fresh: float
) -> Estimate:
    share = changed / count
    independent = intervals.independent_count(share * (1 - share), resampled, samples, int(count))
    unseen = rate is None and not changed
    expected = max(changed, 0.5) / count if rate is None else rate
    # With no change to go by, a fresh set's count of them is taken to be Poisson.
    trials = independent if changed else count

    def safe_rate(limit: float, times: float) -> float:
        """The highest true rate at which nine fresh sets in ten stay within the limit."""
        allowed = floor((1 - limit) * count * times + 1e-9) / (count * times)
        return float(betaincinv(allowed * trials * times + 1, (1 - allowed) * trials * times, 0.1))

    def slack(limit: float) -> tuple[float, float]:
        if limit <= 1e-9:
            return MAX_SLACK_DB, MAX_SLACK_DB
        # A large fresh set also shows where these samples misjudge the rate, which for a confident
        # classifier is by far. So only half of the room that it gives is taken, in dB.
        theirs, ours = safe_rate(limit, fresh), safe_rate(limit, 1)
        safe = min(theirs, sqrt(theirs * ours))
        safe /= 1 + 0.5 / sqrt(max(share * independent, CLOSE_CALLS))
        safe_db = _amplitude_db(safe, expected)
        room = _amplitude_db(max(1 - limit, 0.5 / count), expected)
        return room, max(safe_db, 0.0) if unseen else safe_db

    return Estimate(1 - share, intervals.wilson(1 - share, independent), slack, independent)


def _accuracy_drop(
    lost: float, gained: float, count: float, resampled: Array, samples: int, rate: float
) -> Estimate:
    drop = (lost - gained) / count
    variance = (lost + gained) / count - drop**2
    independent = intervals.independent_count(variance, resampled, samples, int(count))
    # Changed decisions are close calls, so nearly as many are put right as wrong. Until the samples
    # show otherwise, one in four is taken to be a net loss.
    harm = max((lost - gained + 2) / (rate * count + 8), 0.1)

    def slack(limit: float) -> tuple[float, float]:
        allowed = (floor(limit * count + 1e-9) + 0.5) / count
        if allowed < 0:
            return limit - drop, limit - drop
        # Solve harm * r + 1.1 * sqrt(r / n) = allowed for the rate r.
        spread = 1.1 / sqrt(independent if lost + gained else count)
        safe = ((sqrt(spread**2 + 4 * harm * allowed) - spread) / (2 * harm)) ** 2
        return _amplitude_db(allowed, harm * rate), _amplitude_db(safe, rate)

    interval = intervals.paired_difference(lost / count, gained / count, independent)
    return Estimate(drop, interval, slack, independent)
