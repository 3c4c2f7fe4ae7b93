"""A report's task in words: its figures, and the samples that changed most."""

from collections.abc import Iterator

from quantry.reports.figures import duration, figure, label, times
from quantry.schemas.report import Report
from quantry.schemas.task_report import ChangedExample

EXAMPLE_HEADINGS = ("Sample", "Float", "Quantized")
_SHARES = ("accuracy", "top_hit_accuracy", "wer")


def task_facts(report: Report) -> Iterator[tuple[str, str]]:
    """Yield the facts about the task and the user's own check, each as a label and one line."""
    if task := report.task:
        found = (f"{label(key)} {figure(key, one.value)}" for key, one in task.metrics.items())
        yield "Task", ", ".join([task.name, *found])
        for name, score in task.scores.items():
            spec = ".1%" if name in _SHARES else ".4g"
            yield "Own", f"{_spoken(name)} {score.float_value:{spec}} -> {score.value:{spec}}"
        for name, one in task.latencies.items():
            both = f"{duration(one.float_ms)} -> {duration(one.ms)}"
            yield "Step", f"{_spoken(name)} {both} ({times(one.speedup)})"
    if check := report.check:
        yield "Check", ", ".join("accepted" if one.passed else "refused" for one in check.tries)


def _spoken(name: str) -> str:
    return label(name).lower().replace("_", " ")


def changed_examples(report: Report) -> list[tuple[str, str, str]]:
    """The samples that changed most, each with both answers."""
    examples = report.task.examples if report.task else []
    return [(sample_of(one), one.float_answer, one.answer) for one in examples]


def sample_of(example: ChangedExample) -> str:
    """Name an example's sample, with its label if it has one."""
    return example.sample if example.label is None else f"{example.sample} ({example.label})"
