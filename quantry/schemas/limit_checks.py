"""Each limit that a verdict rests on, and which of them decided it."""

from collections.abc import Iterable, Iterator
from math import inf, log10

from pydantic import Field

from quantry.catalog.metrics import BREAKAGES, METRICS
from quantry.schemas.measurements import ChannelGroup, OutputMetrics, Reported

_TINY = 1e-20  # stands in for an error of 0, which has no logarithm


class LimitCheck(Reported):
    """One limit, held against one output or against one group of its channels."""

    output: str = Field(description="This names the output that was checked, or else the task.")
    channels: str | None = Field(
        default=None, description="If a group of channels was checked apart, these are its ranges."
    )
    metric: str = Field(
        description="This is a metric's name, or `finite` or `shape` for a broken output."
    )
    value: float | None = Field(
        default=None, description="This is the measured figure. A broken output may have none."
    )
    interval: tuple[float, float] | None = Field(
        default=None, description="This is the 95% confidence interval of `value`."
    )
    limit: float | None = Field(
        default=None, description="This is the floor or ceiling. `finite` and `shape` have none."
    )
    held: bool = Field(description="This is false if the limit was missed.")
    implied: bool = Field(
        default=False,
        description="This is true if the budget does not state the limit, but implies it.",
    )


def deciding_first(checks: Iterable[LimitCheck]) -> list[LimitCheck]:
    """Sorts checks so that the first is the one that decided the verdict.

    Broken outputs come first, then the missed limits from the worst miss down, and then the limits
    that held, from the nearest up. Among either, those that the budget states precede implied ones.
    """
    return sorted(checks, key=decisiveness)


def decisiveness(check: LimitCheck) -> tuple[bool, bool, bool, float]:
    """The key by which `deciding_first` sorts."""
    return check.held, check.metric not in BREAKAGES, check.implied, _room_db(check)


def derive_checks(outputs: Iterable[OutputMetrics]) -> list[LimitCheck]:
    """Works out the checks, the deciding one first, for a report that was stored without them."""
    return deciding_first(check for output in outputs for check in _checks_of(output))


def _room_db(check: LimitCheck) -> float:
    """How much more error the limit allows than there is, on one scale for every metric."""
    row = METRICS.get(check.metric)
    if row is None or check.value is None or check.limit is None:
        return inf
    worse = -1 if row.bound == "floor" else 1
    if row.perfect is None:
        return worse * (check.limit - check.value)
    allowed, found = (max(worse * (x - row.perfect), _TINY) for x in (check.limit, check.value))
    return 10 * log10(allowed / found)


def _checks_of(output: OutputMetrics) -> Iterator[LimitCheck]:
    for key in output.missed:
        if key not in output.budget:
            yield LimitCheck(output=output.name, metric=key, held=False)
    for key, limit in output.budget.items():
        groups = [group for group in output.groups if getattr(group, key, None) is not None]
        held = key not in output.missed
        if key in METRICS and any(key in group.missed for group in groups):
            # An output's misses include those of its groups, which have checks of their own.
            held = METRICS[key].meets(getattr(output, key), limit)
        yield _check(output.name, output, key, limit, held)
        for group in groups:
            yield _check(output.name, group, key, limit, key not in group.missed)


def _check(
    output: str, part: OutputMetrics | ChannelGroup, key: str, limit: float, held: bool
) -> LimitCheck:
    return LimitCheck(
        output=output,
        channels=part.channels if isinstance(part, ChannelGroup) else None,
        metric=key,
        value=getattr(part, key, None),
        interval=part.intervals.get(key),
        limit=limit,
        held=held,
    )
