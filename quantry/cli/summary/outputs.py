"""The figures of a model's outputs, as a terminal shows them."""

from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from quantry.catalog.metrics import OUTPUT_METRICS
from quantry.cli.summary.layout import MOST_ROWS, table_of
from quantry.reports.figures import figure_beside
from quantry.reports.words import misses_first, printable
from quantry.schemas.limit_checks import LimitCheck
from quantry.schemas.measurements import ChannelGroup, OutputMetrics
from quantry.schemas.report import Report

# With these too, the table would be wider than a terminal.
_SHOWN_IF_MISSED = (
    "centred_sqnr_db",
    "p1_sample_sqnr_db",
    "minority_agreement",
    "unmasked_sqnr_db",
)


def output_tables(report: Report) -> Iterator[RenderableType]:
    """Yield a table of the outputs' metrics, with the outputs that missed a limit first."""
    shown = misses_first(report.outputs)[:MOST_ROWS]
    metrics = [name for name in OUTPUT_METRICS if any(_has(output, name) for output in shown)]
    missed = {key for output in shown for key in output.missed}
    metrics = [name for name in metrics if name in missed or name not in _SHOWN_IF_MISSED]
    if not metrics and not any(output.missed for output in shown):
        return
    table = _table(shown, metrics, report.checks)
    if rest := len(report.outputs) - len(shown):
        table.add_row(f"and {rest} more")
    yield from ("", table)


def _has(output: OutputMetrics, metric: str) -> bool:
    return getattr(output, metric, None) is not None


def _table(
    outputs: Sequence[OutputMetrics], metrics: Sequence[str], checks: Sequence[LimitCheck]
) -> Table:
    table = table_of("Output", [OUTPUT_METRICS[name].label for name in metrics])
    for output in outputs:
        own = [check for check in checks if check.output == output.name]
        whole = [check for check in own if check.channels is None]
        table.add_row(printable(output.name), *_cells(output, metrics, whole))
        for group in output.groups:
            apart = [check for check in own if check.channels == group.channels]
            table.add_row(f"  channels {group.channels}", *_cells(group, metrics, apart))
    return table


def _cells(
    measured: OutputMetrics | ChannelGroup, metrics: Sequence[str], checks: Sequence[LimitCheck]
) -> Iterator[Text]:
    limits = {check.metric: check.limit for check in checks}
    missed = [check.metric for check in checks if not check.held]
    for name in metrics:
        text = figure_beside(name, getattr(measured, name, None), limits.get(name))
        yield Text(text, "red" if name in missed else "")
    yield Text(f"missed {', '.join(missed)}" if missed else "", "red")
