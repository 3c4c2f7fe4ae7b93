"""A report in brief for a person, and as an exit status for a script."""

from collections.abc import Iterator
from pathlib import Path

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text
from typer import Exit

from quantry.cli.failures import FAILED_VERDICT
from quantry.cli.layout import headline, table_of
from quantry.cli.model_summary import model_summary
from quantry.cli.terminal import plain_console, say
from quantry.reports.outcome import Result
from quantry.reports.words import printable, some
from quantry.schemas.conformance import ConformanceReport
from quantry.schemas.partition import PartitionReport
from quantry.schemas.report import Report
from quantry.schemas.task import AnyReport

_MOST_PARTITIONS = 10
_MOST_FAILURES = 5


def conclude(result: AnyReport | Result, *written: Path | None) -> None:
    """Print what came of a job, and exit as its verdict says."""
    print_summary(result)
    for path in filter(None, written):
        say(f"Wrote {path}")
    status = result.status if isinstance(result, Result) else getattr(result, "verdict", "passed")
    if status not in ("passed", "unverified"):  # so a later release's verdict never passes unread
        raise Exit(FAILED_VERDICT)


def print_summary(result: AnyReport | Result) -> None:
    console = plain_console()
    for part in _parts(result):
        console.print(part, soft_wrap=not isinstance(part, Table))
    report = result.report if isinstance(result, Result) else result
    if warnings := getattr(report, "warnings", []):
        console.print()
    for warning in warnings:
        text = printable(f" {warning.message} [{warning.code}]")
        console.print(Text.assemble(("Warning:", "yellow"), text), soft_wrap=True)


def _parts(report: AnyReport | Result) -> Iterator[RenderableType]:
    match report:
        case Result():
            yield from model_summary(report)
        case Report():
            yield from model_summary(Result("", report))
        case PartitionReport():
            yield from _partitions(report)
        case ConformanceReport():
            yield from _conformance(report)
        case _:
            yield printable(report.summary)


def _partitions(report: PartitionReport) -> Iterator[RenderableType]:
    yield printable(report.summary)
    if not report.partitions:
        return
    table = table_of("Partition", ["Nodes", "Inputs", "Outputs"])
    for index, each in enumerate(report.partitions[:_MOST_PARTITIONS]):
        sizes = (f"{len(names):,}" for names in (each.nodes, each.inputs, each.outputs))
        table.add_row(each.file or str(index), *sizes, printable(some(each.nodes, 2)))
    if rest := report.partitions[_MOST_PARTITIONS:]:
        table.add_row(f"and {len(rest):,} more")
    yield from ("", table)


def _conformance(report: ConformanceReport) -> Iterator[RenderableType]:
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
