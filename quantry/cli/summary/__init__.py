"""What a command prints of a job or a report, with a module for each kind."""

from collections.abc import Iterator
from pathlib import Path

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text
from typer import Exit

from quantry.cli.failures import FAILED_VERDICT
from quantry.cli.summary.conformance import conformance_summary
from quantry.cli.summary.model import model_summary
from quantry.cli.summary.partition import partition_summary
from quantry.cli.terminal import plain_console, say
from quantry.reports.outcome import Result
from quantry.reports.words import printable
from quantry.schemas.conformance import ConformanceReport
from quantry.schemas.partition import PartitionReport
from quantry.schemas.report import Report
from quantry.schemas.task import AnyReport


def conclude(result: AnyReport | Result, *written: Path | None) -> None:
    """Print a job's result and the files written, and exit as its verdict says."""
    print_summary(result)
    for path in filter(None, written):
        say(f"Wrote {path}")
    status = result.status if isinstance(result, Result) else getattr(result, "verdict", "passed")
    if status not in ("passed", "unverified"):  # so a later release's verdict never passes unread
        raise Exit(FAILED_VERDICT)


def print_summary(result: AnyReport | Result) -> None:
    """Print any kind of report in brief, followed by its warnings."""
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
            yield from partition_summary(report)
        case ConformanceReport():
            yield from conformance_summary(report)
        case _:
            yield printable(report.summary)
