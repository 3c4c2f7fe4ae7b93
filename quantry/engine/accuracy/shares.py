"""Estimating shares of decisions: how many changed, and how many of those cost accuracy."""

from collections.abc import Sequence
from functools import cached_property
from math import floor, log10, sqrt

import numpy as np
from scipy.special import betaincinv

from quantry.engine.accuracy import intervals
from quantry.engine.accuracy.classes import CLOSE_CALLS, Decisions
from quantry.engine.accuracy.estimates import (
    MAX_SLACK_DB,
    Estimate,
    SampleSums,
    bootstrapped,
    power_db,
)

# Without scores, nothing shows how near a decision came to changing. This judgement is small enough
# that a candidate which changed none has room to spare.
_UNSEEN_CHANGES = 0.05


class DecisionSums:
    """The decisions of all samples, as the estimators below read them."""

    def __init__(self, decisions: Sequence[Decisions], scores: bool, fresh: float = 1.0) -> None:
        """`scores` says that the decisions were made from scores, whose close calls are known.

        `fresh` is how many times as many samples a safe slack must hold on. One change fails a
        small set, so that needs far more room than a large one.
        """
        self._decisions, self._scores, self.fresh = decisions, scores, fresh

    def of(self, *fields: str) -> SampleSums:
        """A table with a column for each of these fields of `Decisions`."""
        rows = [[getattr(one, name) for name in fields] for one in self._decisions]
        return SampleSums(np.array(rows, float))

    @cached_property
    def change_rate(self) -> float | None:
        """How often a decision from scores changes, even if these samples hold too few changes.

        Changes grow with the noise's amplitude. So if 8 would change under 5 times the noise, 8/5
        are to be expected under this noise.
        """
        if not self._scores:
            return None
        count, changed = map(float, self.of("count", "changed").total)
        calls = sorted((call for one in self._decisions for call in one.close_calls), reverse=True)
        enough = min(CLOSE_CALLS, max(1, int(count) // 4), len(calls))
        if changed >= enough:
            return changed / count
        pressed = [(rank, call) for rank, call in enumerate(calls[:enough], 1) if call > 0]
        return max((rank * call for rank, call in pressed[-1:]), default=0.0) / count


def agreement(decisions: DecisionSums) -> Estimate:
    """The share of decisions that are the same in both models."""
    return _share_kept(decisions.of("count", "changed"), decisions.change_rate, decisions.fresh)


def minority_agreement(decisions: DecisionSums) -> Estimate | None:
    """The agreement where the float model does not give its commonest answer."""
    sums = decisions.of("minority", "minority_changed")
    if not sums.total[0]:
        return None
    # Until one has changed, they are taken to change as often as all decisions do.
    return _share_kept(sums, None if sums.total[1] else decisions.change_rate, decisions.fresh)


def list_overlap(decisions: DecisionSums) -> Estimate:
    """The share of a list's entries that the other model's list has too."""
    return _share_kept(decisions.of("count", "unmatched"), None, decisions.fresh)


def _share_kept(sums: SampleSums, rate: float | None, fresh: float) -> Estimate:
    """`sums` counts decisions and changes, and `rate` is how often a change is expected."""
    count, changed = map(float, sums.total)
    counts, changes = sums.resampled.T
    share, resampled = changed / count, changes[counts > 0] / counts[counts > 0]
    independent = intervals.independent_count(share * (1 - share), resampled, len(sums), int(count))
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
        # A large fresh set also shows where these samples misjudge the rate. On a real classifier,
        # all of the room that it gives passed only six fresh sets in ten, so half is taken, in dB.
        theirs, ours = safe_rate(limit, fresh), safe_rate(limit, 1)
        safe = min(theirs, sqrt(theirs * ours))
        safe /= 1 + 0.5 / sqrt(max(share * independent, CLOSE_CALLS))
        safe_db = _amplitude_db(safe, expected)
        room = _amplitude_db(max(1 - limit, 0.5 / count), expected)
        return room, max(safe_db, 0.0) if unseen else safe_db

    return Estimate(1 - share, intervals.wilson(1 - share, independent), slack, independent)


def accuracy_drop(decisions: DecisionSums) -> Estimate | None:
    """The share of labelled decisions that went wrong, less the share that came right."""
    sums, rate = decisions.of("labelled", "lost", "gained"), decisions.change_rate
    count, lost, gained = map(float, sums.total)
    if not count:
        return None
    if rate is None:
        made, changed = map(float, decisions.of("count", "changed").total)
        rate = max(changed, _UNSEEN_CHANGES) / made
    counts, losses, gains = sums.resampled.T
    drop, resampled = (lost - gained) / count, (losses - gains)[counts > 0] / counts[counts > 0]
    variance = (lost + gained) / count - drop**2
    independent = intervals.independent_count(variance, resampled, len(sums), int(count))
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


def mean_divergence(decisions: DecisionSums) -> Estimate:
    """The mean Kullback-Leibler divergence of a row of scores."""
    sums = decisions.of("count", "divergence")
    return bootstrapped(
        lambda total: total[..., 1] / np.maximum(total[..., 0], 1), sums, power_db, (0, np.inf)
    )


def _amplitude_db(allowed: float, rate: float) -> float:
    return 20 * log10(max(allowed, 1e-300) / rate) if rate > 0 else MAX_SLACK_DB
