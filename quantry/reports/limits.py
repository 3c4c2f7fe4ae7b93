"""The limits that a report says were checked, in words for a table or a test."""

from dataclasses import dataclass

from quantry.catalog.metrics import BREAKAGES, METRICS
from quantry.reports.figures import exact_figure, figure_beside, label
from quantry.schemas.limit_checks import LimitCheck
from quantry.schemas.report import Report

_BOUNDS = {"floor": "at least ", "ceiling": "at most "}


@dataclass(frozen=True)
class LimitRow:
    """One of a report's `checks`, with its figures written out."""

    output: str
    """The output's name, with the channels if a group of them was judged apart."""
    key: str
    measured: str
    interval: str
    budget: str
    missed: bool
    by_interval: bool = False
    """The figure itself is within the limit, but the recipe is strict and its interval is not."""

    @property
    def metric(self) -> str:
        """The label of the metric."""
        return label(self.key)

    @property
    def sentence(self) -> str:
        """The measurement and its limit, as a sentence about the output."""
        if self.key in BREAKAGES:
            return BREAKAGES[self.key]
        said = f"{self.metric} is {self.measured}, and the budget is {self.budget}"
        if self.by_interval:
            return f"{said}, but the 95% interval, {self.interval}, reaches past that."
        return f"{said}."


def limit_rows(report: Report) -> list[LimitRow]:
    """Write out each of a report's checks. The one that decided the verdict comes first."""
    return [limit_row(check) for check in report.checks]


def limit_row(check: LimitCheck) -> LimitRow:
    """Write out one check."""
    key, missed = check.metric, not check.held
    output = part_name(check.output, check.channels)
    if check.limit is None:
        return LimitRow(output, key, "differs", "-", "as in float", missed)
    row, value, limit = METRICS.get(key), check.value, check.limit
    budget = (_BOUNDS[row.bound] if row else "") + exact_figure(key, limit)
    interval = " to ".join(figure_beside(key, end, limit) for end in check.interval or ()) or "-"
    within = row is not None and value is not None and row.meets(value, limit)
    by_interval = missed and within and check.interval is not None
    measured = figure_beside(key, value, limit)
    return LimitRow(output, key, measured, interval, budget, missed, by_interval)


def part_name(output: str, channels: str | None) -> str:
    """Name an output, or a group of its channels."""
    return output if channels is None else f"{output}, channels {channels}"
