"""The report on a quantized model, in brief."""

from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from quantry.catalog.metrics import METRICS
from quantry.cli.summary.layout import MOST_ROWS, headline, labelled, style_of, table_of
from quantry.reports.figures import figure, times
from quantry.reports.outcome import Change, Result
from quantry.reports.words import (
    candidate_notes,
    facts,
    file_size,
    float_reasons,
    misses_first,
    printable,
    some,
    worst_sqnr,
)
from quantry.schemas.measurements import ChannelGroup, OutputMetrics
from quantry.schemas.report import Layer, Search, Verification

_MOST_REASONS = 6
"""A judgement: reasons are whole sentences, so fewer of them fit than rows of a table."""


def model_summary(result: Result) -> Iterator[RenderableType]:
    """Yield the lines and tables that sum up a `quantize` or `compare` job."""
    report = result.report
    yield from (headline(result.status, result.summary), "")
    yield from (labelled(label, fact) for label, fact in facts(report))
    if any(output.missed or _metrics([output]) for output in report.outputs):
        yield from ("", _outputs(report.outputs))
    if result.changes:
        yield from ("", _changes(result.changes))
    if report.verifications:
        yield from ("", _verifications(report.verifications))
    if reasons := list(_float_reasons(report.layers)):
        yield Text("\nLeft in float", "bold")
        yield from map(printable, reasons)
    if report.search and report.search.candidates:
        yield from ("", _candidates(report.search))


def _verifications(verifications: Sequence[Verification]) -> Table:
    """Tabulate the further devices. Their faults are left to the report's summary."""
    table = table_of("Also on", ["Verdict", "Worst SQNR", "Speed"])
    for each in verifications:
        where = f" at {printable(each.kernels.layer)}" if each.kernels.layer else ""
        table.add_row(
            each.device.name,
            Text(each.verdict, style_of(each.verdict)),
            figure("sqnr_db", worst_sqnr(each)),
            times(each.latency.speedup if each.latency else None),
            f"kernels {each.kernels.verdict}{where}",
        )
    return table


def _metrics(outputs: Sequence[OutputMetrics]) -> list[str]:
    return [
        name for name in METRICS if any(getattr(one, name, None) is not None for one in outputs)
    ]


def _outputs(outputs: Sequence[OutputMetrics]) -> Table:
    shown = misses_first(outputs)[:MOST_ROWS]
    metrics = _metrics(shown)
    table = table_of("Output", [METRICS[name].label for name in metrics])
    for output in shown:
        table.add_row(printable(output.name), *_cells(output, metrics))
        for group in output.groups:
            table.add_row(f"  channels {group.channels}", *_cells(group, metrics))
    if len(outputs) > len(shown):
        table.add_row(f"and {len(outputs) - len(shown)} more")
    return table


def _cells(measured: OutputMetrics | ChannelGroup, metrics: Sequence[str]) -> Iterator[Text]:
    for name in metrics:
        yield Text(figure(name, getattr(measured, name, None)))
    yield Text(f"missed {', '.join(measured.missed)}" if measured.missed else "", "red")


def _changes(changes: Sequence[Change]) -> Table:
    table = table_of("Against the baseline", ["Before", "Now"])
    for change in changes[:MOST_ROWS]:
        note = Text(f"{change.state}: {change.note}", "red" if change.state == "regressed" else "")
        table.add_row(printable(change.subject), change.before, change.after, note)
    if rest := changes[MOST_ROWS:]:
        table.add_row(f"and {len(rest)} more")
    return table


def _float_reasons(layers: Sequence[Layer]) -> Iterator[str]:
    reasons = float_reasons(layers)
    for reason, ops in reasons[:_MOST_REASONS]:
        yield f"{len(ops):>5}  {some(sorted(set(ops)))}: {reason}"
    if rest := sum(len(ops) for _, ops in reasons[_MOST_REASONS:]):
        yield f"{rest:>5}  for other reasons, which the report gives"


def _candidates(search: Search) -> Table:
    table = table_of("Candidate", ["SQNR", "Size", "Speed"])
    for candidate in search.candidates:
        table.add_row(
            printable(candidate.name),
            figure("sqnr_db", candidate.sqnr_db),
            file_size(candidate.bytes),
            times(candidate.speedup),
            candidate_notes(candidate),
            style="bold" if candidate.chosen else None,
        )
    return table
