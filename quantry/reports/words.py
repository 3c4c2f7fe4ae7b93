"""A report's facts in words, the same in a terminal, a comment and a page."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from quantry.reports.figures import duration, figure_beside, label, times
from quantry.reports.task import task_facts
from quantry.schemas.kernels import Kernels
from quantry.schemas.measurements import OutputMetrics
from quantry.schemas.report import Candidate, Layer, Report, Verification


def printable(text: str) -> str:
    """Spell out the control characters in a text, except for line breaks."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def one_line(text: str, most: int = 200) -> str:
    """Make a text one printable line, cutting out its middle if it is longer than `most`."""
    line = printable(text).replace("\n", "\\n")
    return line if len(line) <= most else f"{line[: most // 2]}…{line[1 - most // 2 :]}"


def file_size(count: int) -> str:
    """Write a number of bytes in kB, MB or GB."""
    unit, name = (1e9, "GB") if count >= 1e9 else (1e6, "MB") if count >= 1e6 else (1e3, "kB")
    return f"{count / unit:.{1 + (name == 'GB')}f} {name}"


def counted(count: int, noun: str) -> str:
    """Write a count with its noun, as in "1 layer" or "2 layers"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def counts(tally: Mapping[str, int]) -> str:
    """Write named counts as a list, as in "3 static, 1 float"."""
    return ", ".join(f"{count} {name}" for name, count in tally.items())


def some(names: Sequence[str], most: int = 4) -> str:
    """List the first names, and say how many more there are."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")


def facts(report: Report) -> Iterator[tuple[str, str]]:
    """Yield a report's main facts, each as a label and one line."""
    size, latency = report.size, report.latency
    yield from task_facts(report)
    yield "Size", f"{file_size(size.float_bytes)} -> {file_size(size.bytes)} ({times(size.ratio)})"
    if size.bits_per_weight:
        yield "Bits", f"{size.bits_per_weight:.2f} for each weight"
    if size.loaded_bytes:
        yield "Loaded", f"{file_size(size.loaded_bytes)} of weights in memory"
    for name, ms in report.times_ms.items():
        yield "Time", f"{name.replace('_', ' ')} {duration(ms)}, with no float time to compare"
    if latency:
        both = f"{duration(latency.float_ms)} -> {duration(latency.ms)}"
        yield (
            "Latency",
            f"{both} ({times(latency.speedup)}) on {counted(latency.threads, 'thread')}",
        )
    how = "simulated" if report.target.simulated else "run"
    yield "Target", f"{report.target.name}, {how} on {report.device.name}"
    yield from _runtime_facts(report)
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


def _runtime_facts(report: Report) -> Iterator[tuple[str, str]]:
    target = report.target
    if needs := report.requires:
        reason = f", for {needs.reason}" if needs.reason else ""
        yield "Requires", f"ONNX Runtime {needs.onnxruntime} or later{reason}"
    if target.shapes:
        yield "Shapes", some([f"{name} {shape}" for name, shape in target.shapes.items()])
    if target.built_by:
        yield "Built", f"by {target.built_by}"
    if offload := report.offload:
        yield "Offload", f"{offload.taken:,} of {counted(offload.nodes, 'node')} run on the device"
    for violation in target.violations:
        yield "Breaks", violation


def kernels_line(kernels: Kernels) -> str:
    """Say in one line how the kernel check ended."""
    if kernels.verdict == "passed":
        return f"passed on {counted(kernels.judged, 'layer')}"
    where = f" at {kernels.layer}" if kernels.layer else ""
    return f"{kernels.verdict}{where}" + (f": {kernels.reason}" if kernels.reason else "")


def worst_sqnr(found: Report | Verification) -> float | None:
    """Give the lowest SQNR of any output, or None if no output has one."""
    return min((each.sqnr_db for each in found.outputs if each.sqnr_db is not None), default=None)


def misses_first(outputs: Sequence[OutputMetrics]) -> list[OutputMetrics]:
    """Sort outputs so that those that missed a limit come first."""
    return sorted(outputs, key=lambda output: not output.missed)


def float_reasons(layers: Sequence[Layer]) -> list[tuple[str, list[str]]]:
    """List why layers stayed in float, commonest reason first, with the layers' operators."""
    by_reason: dict[str, list[str]] = defaultdict(list)
    for layer in layers:
        if layer.form == "float" and layer.reason:
            by_reason[layer.reason].append(layer.op)
    return sorted(by_reason.items(), key=lambda item: -len(item[1]))


def candidate_notes(candidate: Candidate) -> str:
    """Say if a candidate was chosen or why it lost, and what decided whether it met the budget."""
    notes = {"chosen": candidate.chosen, "outside the budget": not candidate.within_budget}
    said = [candidate.lost] if candidate.lost else [note for note, holds in notes.items() if holds]
    if (check := candidate.deciding) and check.metric != "sqnr_db" and check.value is not None:
        said.append(
            f"{label(check.metric)} {figure_beside(check.metric, check.value, check.limit)}"
        )
    return ", ".join(said)
