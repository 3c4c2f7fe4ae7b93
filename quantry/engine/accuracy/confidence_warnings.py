"""Saying when the samples do not settle whether a limit is met, and how many would."""

from math import ceil, sqrt

from quantry.catalog.limits import SAMPLES
from quantry.catalog.metrics import METRICS, MetricRow
from quantry.engine.accuracy.estimates import Estimate
from quantry.engine.accuracy.intervals import Z, paired_difference
from quantry.schemas.report import Notice

_MOST_SUGGESTED = SAMPLES  # a dataset may hold no more


def confidence_warnings(
    part: str, row: MetricRow, limit: float, estimate: Estimate, samples: int
) -> list[Notice]:
    """Warns if the samples leave a limit in doubt. `part` names what was measured."""
    key = row.name
    notices = []
    straddles = False
    if estimate.interval:
        low, high = estimate.interval
        straddles = row.meets(low, limit) != row.meets(high, limit)
        if straddles:
            message = (
                f"{part} has `{key}` {estimate.value:.5g}, but its 95% interval, {low:.5g} to "
                f"{high:.5g}, reaches past the limit of {limit:g}."
            )
            notices.append(Notice(code="interval_past_budget", message=message))
    if samples < estimate.fewest_samples or (straddles and row.meets(estimate.value, limit)):
        needed = (
            _samples_needed(key, limit, estimate, samples) if straddles else estimate.fewest_samples
        )
        advice = (
            f"Use about {max(needed, estimate.fewest_samples):,}."
            if needed <= _MOST_SUGGESTED
            else "More will not help, as the estimate is almost on the limit."
        )
        counted = "1 sample is" if samples == 1 else f"{samples:,} samples are"
        side = "at least" if row.bound == "floor" else "at most"
        message = f"{counted} too few to confirm that `{key}` is {side} {limit:g}. {advice}"
        notices.append(Notice(code="too_few_samples", message=message))
    return notices


def is_confirmed(row: MetricRow, limit: float, estimate: Estimate, samples: int) -> bool:
    """Whether there are enough samples, and the whole interval is within the limit."""
    ends = estimate.interval or (estimate.value,)
    return samples >= estimate.fewest_samples and all(row.meets(end, limit) for end in ends)


def tightened(row: MetricRow, limit: float, estimate: Estimate, fresh: float) -> float:
    """The value whose interval would end on the limit, with `fresh` times as many samples."""
    if not estimate.interval:
        return limit
    low, high = estimate.interval
    if estimate.independent and row.bound == "floor":
        return min(limit + Z * sqrt(limit * (1 - limit) / (estimate.independent * fresh)), 1)
    if row.bound == "floor":
        return limit + (estimate.value - low) / sqrt(fresh)
    return limit - (high - estimate.value) / sqrt(fresh)


def _samples_needed(key: str, limit: float, estimate: Estimate, samples: int) -> int:
    """How many samples would bring the interval's end to the limit, if the estimate stayed."""
    assert estimate.interval
    room = abs(estimate.value - limit)
    if room < 1e-9:
        return _MOST_SUGGESTED + 1
    end = estimate.interval[limit > estimate.value]
    growth = ((end - estimate.value) / room) ** 2
    if estimate.independent and METRICS[key].bound == "floor":
        growth = Z**2 * limit * (1 - limit) / room**2 / estimate.independent
    elif estimate.independent and estimate.interval == paired_difference(
        0, 0, estimate.independent
    ):
        growth **= 0.5  # with nothing lost or gained, the width falls with the count, not its root
    return max(ceil(samples * growth), samples + 1)
