"""The report on a quantized model, in brief."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from quantry.cli.layout import VERDICT_STYLES, counts, headline, some, table_of
from quantry.cli.terminal import printable
from quantry.schemas.kernels import Kernels
from quantry.schemas.measurements import ChannelGroup, OutputMetrics
from quantry.schemas.report import Layer, Report, Search, Verification

_METRICS = {
    "sqnr_db": ("SQNR dB", ".1f"),
    "worst_channel_sqnr_db": ("Worst channel", ".1f"),
    "cosine": ("Cosine", ".5f"),
    "max_error": ("Max error", ".3g"),
    "agreement": ("Agreement", ".1%"),
    "accuracy_drop": ("Accuracy drop", ".1%"),
    "kl": ("KL", ".3g"),
}
_MOST_OUTPUTS = 10
_MOST_REASONS = 6


def model_summary(report: Report) -> Iterator[RenderableType]:
    yield headline(report.verdict, report.summary)
    yield ""
    for label, fact in _facts(report):
        yield Text.assemble((f"{label:<9}", "bold"), printable(fact))
    if report.outputs:
        yield ""
        yield _outputs(report.outputs)
    if report.verifications:
        yield ""
        yield _verifications(report.verifications)
    if reasons := list(_float_reasons(report.layers)):
        yield Text("\nLeft in float", "bold")
        yield from map(printable, reasons)
    if report.search and report.search.candidates:
        yield ""
        yield _candidates(report.search)


def _facts(report: Report) -> Iterator[tuple[str, str]]:
    size, latency, samples = report.size, report.latency, report.samples
    yield "Size", f"{_bytes(size.float_bytes)} -> {_bytes(size.bytes)} ({size.ratio:.2f}x)"
    if latency:
        threads = "1 thread" if latency.threads == 1 else f"{latency.threads} threads"
        times = f"{_ms(latency.float_ms)} ms -> {_ms(latency.ms)} ms"
        yield "Latency", f"{times} ({latency.speedup:.2f}x) on {threads}"
    how = "simulated" if report.target.simulated else "run"
    yield "Target", f"{report.target.name}, {how} on {report.device.name}"
    for violation in report.target.violations:
        yield "Breaks", violation
    if used := counts({use: count for use, count in samples if count}):
        yield "Samples", used
    if report.layers:
        yield "Layers", counts(Counter(layer.form for layer in report.layers))
    if (found := report.regions) and found.regions:
        conversions = counts(Counter(conversion.kind for conversion in found.conversions))
        yield "Regions", f"{len(found.regions)} in integers; conversions: {conversions or 'none'}"
    yield "Kernels", _kernels(report.kernels)
    if report.kernels.not_integer:
        yield "", f"not integer: {some(report.kernels.not_integer)}"
    if report.search and report.search.blame and report.verdict == "failed":
        yield "Blame", some(report.search.blame)


def _kernels(kernels: Kernels) -> str:
    if kernels.verdict == "passed":
        return f"passed on {kernels.judged} layer{'s' * (kernels.judged != 1)}"
    where = f" at {kernels.layer}" if kernels.layer else ""
    return f"{kernels.verdict}{where}" + (f": {kernels.reason}" if kernels.reason else "")


def _verifications(verifications: Sequence[Verification]) -> Table:
    """The headline has the first fault of each."""
    table = table_of("Also on", ["Verdict", "Worst SQNR dB", "Speed"])
    for each in verifications:
        figures = [output.sqnr_db for output in each.outputs if output.sqnr_db is not None]
        where = f" at {printable(each.kernels.layer)}" if each.kernels.layer else ""
        table.add_row(
            each.device.name,
            Text(each.verdict, VERDICT_STYLES[each.verdict]),
            _number(min(figures, default=None), ".1f"),
            f"{each.latency.speedup:.2f}x" if each.latency else "-",
            f"kernels {each.kernels.verdict}{where}",
        )
    return table


def _outputs(outputs: Sequence[OutputMetrics]) -> Table:
    shown = sorted(outputs, key=lambda output: not output.missed)[:_MOST_OUTPUTS]
    metrics = [name for name in _METRICS if any(getattr(o, name) is not None for o in shown)]
    table = table_of("Output", [_METRICS[name][0] for name in metrics])
    for output in shown:
        table.add_row(printable(output.name), *_cells(output, metrics))
        for group in output.groups:
            table.add_row(f"  channels {group.channels}", *_cells(group, metrics))
    if len(outputs) > len(shown):
        table.add_row(f"and {len(outputs) - len(shown)} more")
    return table


def _cells(measured: OutputMetrics | ChannelGroup, metrics: Sequence[str]) -> Iterator[Text]:
    for name in metrics:
        yield Text(_number(getattr(measured, name, None), _METRICS[name][1]))
    yield Text(f"missed {', '.join(measured.missed)}" if measured.missed else "", "red")


def _float_reasons(layers: Sequence[Layer]) -> Iterator[str]:
    by_reason: dict[str, list[str]] = defaultdict(list)
    for layer in layers:
        if layer.form == "float" and layer.reason:
            by_reason[layer.reason].append(layer.op)
    commonest = sorted(by_reason.items(), key=lambda item: -len(item[1]))
    for reason, ops in commonest[:_MOST_REASONS]:
        yield f"{len(ops):>5}  {some(sorted(set(ops)))}: {reason}"
    if rest := sum(len(ops) for _, ops in commonest[_MOST_REASONS:]):
        yield f"{rest:>5}  for other reasons, which the report gives"


def _candidates(search: Search) -> Table:
    table = table_of("Candidate", ["SQNR dB", "Size", "Speed"])
    for candidate in search.candidates:
        notes = {"chosen": candidate.chosen, "outside the budget": not candidate.within_budget}
        table.add_row(
            printable(candidate.name),
            _number(candidate.sqnr_db, ".1f"),
            _bytes(candidate.bytes),
            "-" if candidate.speedup is None else f"{candidate.speedup:.2f}x",
            ", ".join(note for note, holds in notes.items() if holds),
            style="bold" if candidate.chosen else None,
        )
    return table


def _number(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def _bytes(count: int) -> str:
    return f"{count / 1e6:,.1f} MB" if count >= 1e6 else f"{count / 1e3:.1f} kB"


def _ms(ms: float) -> str:
    return f"{ms:.1f}" if ms >= 10 else f"{ms:.3g}"
