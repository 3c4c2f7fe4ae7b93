"""A report's figures and facts in words, alike in a terminal, a comment and a page."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from quantry.schemas.kernels import Kernels
from quantry.schemas.measurements import OutputMetrics
from quantry.schemas.report import Candidate, Layer, Report, Verification

METRICS = {
    "sqnr_db": "SQNR",
    "worst_channel_sqnr_db": "Worst channel",
    "cosine": "Cosine",
    "max_error": "Max error",
    "agreement": "Agreement",
    "accuracy_drop": "Accuracy drop",
    "kl": "KL",
}
FLOORS = ("sqnr_db", "cosine", "agreement")
"""The metrics of a budget for which more is better."""
BREAKAGES = {
    "finite": "It is NaN or infinite in only one of the two models.",
    "shape": "Its shape is not the float output's.",
}
"""What an output can miss under any budget."""

_FORMATS = {
    "sqnr_db": "{:.1f} dB",
    "worst_channel_sqnr_db": "{:.1f} dB",
    "cosine": "{:.5f}",
    "agreement": "{:.1%}",
    "accuracy_drop": "{:.1%}",
    "speedup": "{:.2f}x",
}


def printable(text: str) -> str:
    """The text with its control characters spelled out, line breaks aside."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def one_line(text: str, most: int = 200) -> str:
    """Printable, with no line break, and without its middle if it is too long."""
    line = printable(text).replace("\n", "\\n")
    return line if len(line) <= most else f"{line[: most // 2]}…{line[1 - most // 2 :]}"


def figure(key: str, value: float | None) -> str:
    return "-" if value is None else _FORMATS.get(key, "{:.3g}").format(value)


def span(key: str, interval: tuple[float, float] | None) -> str:
    return " to ".join(figure(key, end) for end in interval) if interval else "-"


def exact_figure(key: str, value: float) -> str:
    """For a limit, and for what misses one by less than `figure` shows."""
    if key in ("agreement", "accuracy_drop"):
        return f"{value * 100:g}%"
    return f"{value:g} dB" if key == "sqnr_db" else f"{value:.8g}"


def file_size(count: int) -> str:
    return f"{count / 1e6:,.1f} MB" if count >= 1e6 else f"{count / 1e3:.1f} kB"


def duration(ms: float) -> str:
    return f"{ms:.1f} ms" if ms >= 10 else f"{ms:.3g} ms"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def counts(tally: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {name}" for name, count in tally.items())


def some(names: Sequence[str], most: int = 4) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")


def facts(report: Report) -> Iterator[tuple[str, str]]:
    """Labels, each with a line."""
    size, latency = report.size, report.latency
    yield "Size", f"{file_size(size.float_bytes)} -> {file_size(size.bytes)} ({size.ratio:.2f}x)"
    if latency:
        times = f"{duration(latency.float_ms)} -> {duration(latency.ms)}"
        yield "Latency", f"{times} ({latency.speedup:.2f}x) on {counted(latency.threads, 'thread')}"
    how = "simulated" if report.target.simulated else "run"
    yield "Target", f"{report.target.name}, {how} on {report.device.name}"
    for violation in report.target.violations:
        yield "Breaks", violation
    if used := counts({use: count for use, count in report.samples if count}):
        yield "Samples", used
    if report.layers:
        yield "Layers", counts(Counter(layer.form for layer in report.layers))
    if (found := report.regions) and found.regions:
        conversions = counts(Counter(conversion.kind for conversion in found.conversions))
        yield "Regions", f"{len(found.regions)} in integers; conversions: {conversions or 'none'}"
    yield "Kernels", kernels_line(report.kernels)
    if report.kernels.not_integer:
        yield "", f"not integer: {some(report.kernels.not_integer)}"
    if report.search and report.search.blame and report.verdict == "failed":
        yield "Blame", some(report.search.blame)


def kernels_line(kernels: Kernels) -> str:
    if kernels.verdict == "passed":
        return f"passed on {counted(kernels.judged, 'layer')}"
    where = f" at {kernels.layer}" if kernels.layer else ""
    return f"{kernels.verdict}{where}" + (f": {kernels.reason}" if kernels.reason else "")


def worst_sqnr(found: Report | Verification) -> float | None:
    return min((each.sqnr_db for each in found.outputs if each.sqnr_db is not None), default=None)


def misses_first(outputs: Sequence[OutputMetrics]) -> list[OutputMetrics]:
    return sorted(outputs, key=lambda output: not output.missed)


def float_reasons(layers: Sequence[Layer]) -> list[tuple[str, list[str]]]:
    """Why layers stayed in float, commonest first, with the operator of each."""
    by_reason: dict[str, list[str]] = defaultdict(list)
    for layer in layers:
        if layer.form == "float" and layer.reason:
            by_reason[layer.reason].append(layer.op)
    return sorted(by_reason.items(), key=lambda item: -len(item[1]))


def candidate_notes(candidate: Candidate) -> str:
    notes = {"chosen": candidate.chosen, "outside the budget": not candidate.within_budget}
    return ", ".join(note for note, holds in notes.items() if holds)
