"""Each limit that an output was held to, as a row for a table or a test."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from quantry.reports.words import BREAKAGES, FLOORS, METRICS, exact_figure, figure, span
from quantry.schemas.measurements import ChannelGroup, OutputMetrics


@dataclass(frozen=True)
class Held:
    output: str
    """With its channels, where a group of them was judged apart."""
    key: str
    measured: str
    interval: str
    budget: str
    missed: bool

    @property
    def metric(self) -> str:
        return METRICS.get(self.key, self.key.capitalize())

    @property
    def sentence(self) -> str:
        if self.key in BREAKAGES:
            return BREAKAGES[self.key]
        return f"{self.metric} is {self.measured}, and the budget is {self.budget}."


def limits_held(outputs: Sequence[OutputMetrics]) -> list[Held]:
    """The missed ones come first."""
    rows = [row for output in outputs for row in _rows(output)]
    return sorted(rows, key=lambda row: not row.missed)


def _rows(output: OutputMetrics) -> Iterator[Held]:
    for key in output.missed:
        if key not in output.budget:
            yield Held(output.name, key, "differs", "-", "as in float", missed=True)
    for key, bound in output.budget.items():
        groups = [group for group in output.groups if hasattr(group, key)]
        missed = key in output.missed
        if missed and any(key in group.missed for group in groups):
            # An output's misses include those of its groups, which have rows of their own.
            missed = key in FLOORS and getattr(output, key) < bound
        yield _row(output.name, output, key, bound, missed)
        for group in groups:
            name = f"{output.name}, channels {group.channels}"
            yield _row(name, group, key, bound, key in group.missed)


def _row(name: str, of: OutputMetrics | ChannelGroup, key: str, bound: float, missed: bool) -> Held:
    value = getattr(of, key, None)
    measured = figure(key, value)
    if value is not None and measured == figure(key, bound):
        measured = exact_figure(key, value)
    budget = f"{'at least' if key in FLOORS else 'at most'} {exact_figure(key, bound)}"
    return Held(name, key, measured, span(key, of.intervals.get(key)), budget, missed)
