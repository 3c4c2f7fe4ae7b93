"""The report of a `partition` job, as a terminal shows it."""

from collections.abc import Iterator

from rich.console import RenderableType

from quantry.cli.summary.layout import MOST_ROWS, table_of
from quantry.reports.words import printable, some
from quantry.schemas.partition import PartitionReport


def partition_summary(report: PartitionReport) -> Iterator[RenderableType]:
    """Yield the summary, and a table of the first partitions."""
    yield printable(report.summary)
    if not report.partitions:
        return
    table = table_of("Partition", ["Nodes", "Inputs", "Outputs"])
    for index, each in enumerate(report.partitions[:MOST_ROWS]):
        sizes = (f"{len(names):,}" for names in (each.nodes, each.inputs, each.outputs))
        table.add_row(each.file or str(index), *sizes, printable(some(each.nodes, 2)))
    if rest := report.partitions[MOST_ROWS:]:
        table.add_row(f"and {len(rest):,} more")
    yield from ("", table)
