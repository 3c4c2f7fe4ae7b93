"""The report on a quantized model, in brief."""

from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from quantry.cli.summary.layout import MOST_ROWS, headline, labelled, style_of, table_of
from quantry.cli.summary.outputs import output_tables
from quantry.reports.figures import figure, times
from quantry.reports.limits import limit_row
from quantry.reports.outcome import Change, Result
from quantry.reports.task import EXAMPLE_HEADINGS, changed_examples
from quantry.reports.words import (
    candidate_notes,
    facts,
    file_size,
    float_reasons,
    one_line,
    printable,
    some,
    worst_sqnr,
)
from quantry.schemas.report import Layer, Report, Search, Verification

_MOST_EXAMPLES = 3
_MOST_REASONS = 6
"""A judgement: reasons are whole sentences, so fewer of them fit than rows of a table."""


def model_summary(result: Result) -> Iterator[RenderableType]:
    """Yield the lines and tables that sum up a `quantize` or `compare` job."""
    report = result.report
    yield from (headline(result.status, result.summary), "")
    yield from (labelled(label, fact) for label, fact in facts(report))
    if report.deciding:
        row = limit_row(report.deciding)
        yield labelled("Missed" if row.missed else "Nearest", f"{row.output}: {row.sentence}")
    yield from output_tables(report)
    yield from _examples(report)
    if result.changes:
        yield from ("", _changes(result.changes))
    if report.verifications:
        yield from ("", _verifications(report.verifications))
    if reasons := list(_float_reasons(report.layers)):
        yield Text("\nLeft in float", "bold")
        yield from map(printable, reasons)
    if report.search and report.search.candidates:
        yield from ("", _candidates(report.search))


def _examples(report: Report) -> Iterator[RenderableType]:
    if examples := changed_examples(report)[:_MOST_EXAMPLES]:
        yield Text("\nChanged most", "bold")
    for texts in examples:
        for heading, text in zip(EXAMPLE_HEADINGS, texts, strict=True):
            indent = "" if heading == EXAMPLE_HEADINGS[0] else "  "
            yield f"{indent + heading:<12}{one_line(text)}"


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
