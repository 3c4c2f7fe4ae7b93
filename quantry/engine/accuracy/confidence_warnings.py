"""Saying when the samples do not settle whether a limit is met, and how many would."""

from math import ceil

from quantry.engine.accuracy.intervals import Z, paired_difference
from quantry.engine.accuracy.metrics import Estimate, meets
from quantry.schemas.report import Notice

_FEWEST_SAMPLES = 8
_MOST_SUGGESTED = 1_000_000


def doubts(part: str, key: str, limit: float, estimate: Estimate, samples: int) -> list[Notice]:
    """`part` names what was measured, as a sentence's subject."""
    notices = []
    straddles = False
    if estimate.interval:
        low, high = estimate.interval
        straddles = meets(key, low, limit) != meets(key, high, limit)
        if straddles:
            message = (
                f"{part} has `{key}` {estimate.value:.5g}, but its 95% interval, {low:.5g} to "
                f"{high:.5g}, reaches past the budget of {limit:g}."
            )
            notices.append(Notice(code="interval_past_budget", message=message))
    if samples < _FEWEST_SAMPLES or (straddles and meets(key, estimate.value, limit)):
        needed = _samples_needed(key, limit, estimate, samples) if straddles else _FEWEST_SAMPLES
        advice = (
            f"About {max(needed, _FEWEST_SAMPLES):,} would, if the rest are like these."
            if needed <= _MOST_SUGGESTED
            else "No number of them would, with an estimate so near the limit."
        )
        counted = "1 sample is" if samples == 1 else f"{samples:,} samples are"
        message = f"{counted} too few to show whether `{key}` is within {limit:g}. {advice}"
        notices.append(Notice(code="too_few_samples", message=message))
    return notices


def _samples_needed(key: str, limit: float, estimate: Estimate, samples: int) -> int:
    """For the interval's nearer end to reach the limit, with the estimate where it is."""
    assert estimate.interval
    room = abs(estimate.value - limit)
    if room < 1e-9:
        return _MOST_SUGGESTED + 1
    end = estimate.interval[limit > estimate.value]
    growth = ((end - estimate.value) / room) ** 2
    if estimate.independent and key == "agreement":
        growth = Z**2 * limit * (1 - limit) / room**2 / estimate.independent
    elif estimate.independent and estimate.interval == paired_difference(
        0, 0, estimate.independent
    ):
        growth **= 0.5  # with nothing lost or gained, the width falls with the count, not its root
    return max(ceil(samples * growth), samples + 1)
