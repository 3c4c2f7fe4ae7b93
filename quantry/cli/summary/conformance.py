"""The report of a `conformance` job, as a terminal shows it."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from quantry.cli.summary.layout import headline, table_of
from quantry.reports.words import printable, some
from quantry.schemas.conformance import ConformanceReport

_MOST_FAILURES = 5
"""A judgement: enough to see whether a device's failures are alike."""


def conformance_summary(report: ConformanceReport) -> Iterator[RenderableType]:
    """Yield the verdict, each device's counts, and its first failures."""
    yield headline(report.verdict, report.summary)
    results = [*report.devices, *report.splits]
    table = table_of("Device", ["Passed", "Failed", "Known", "Skipped"])
    for each in results:
        tallies = (f"{count:,}" for count in (each.passed, each.failed, each.known, each.skipped))
        faults = some([fault.name for fault in each.known_faults], 2)
        table.add_row(each.name, *tallies, faults, style="red" if each.failed else None)
    yield from ("", table)
    for each in (each for each in results if each.failures):
        yield Text(f"\nFailed on {each.name}", "bold")
        for failure in each.failures[:_MOST_FAILURES]:
            yield printable(f"  {failure.bundle or failure.case}: {failure.message}")
        if rest := each.failures[_MOST_FAILURES:]:
            yield f"  and {len(rest):,} more, which the report gives"
