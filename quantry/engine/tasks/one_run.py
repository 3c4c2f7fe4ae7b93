"""Tasks that run one model once on each sample. Their outputs are judged as any model's are."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from quantry.engine.accuracy.assessment import Assessment
from quantry.engine.accuracy.findings import JudgeFindings
from quantry.engine.accuracy.judge import Judge
from quantry.engine.data.samples import REPEATED, Sample, Samples
from quantry.engine.data.signature import Dim, declared_dims
from quantry.engine.data.source import LabelKind
from quantry.engine.devices.interface import DeviceSession
from quantry.engine.evaluation.application import Assessor, Sessions
from quantry.engine.graph.name_patterns import literally
from quantry.engine.tasks.examples import example
from quantry.engine.tasks.interface import Task
from quantry.engine.tasks.measured import Measured, metric
from quantry.engine.tensors.arrays import Array
from quantry.schemas.outputs import OutputRule
from quantry.schemas.task_report import TaskScore

Outputs = Mapping[str, Array]


class OneRunTask(Task):
    """By itself this is the task `tensors`. Subclasses compare what the outputs mean."""

    labels: ClassVar[LabelKind] = "classes"

    @property
    def outputs(self) -> dict[str, tuple[Dim, ...] | None]:
        """The declared axes of each output."""
        return {str(one.name): declared_dims(one) for one in self.setup.first.model.graph.outputs}

    @property
    def main(self) -> str:
        """The output that holds the task's answer."""
        return next((name for name in self.outputs if "logits" in name), next(iter(self.outputs)))

    @property
    def covered(self) -> Collection[str] | None:
        """The outputs that the task's own metrics vouch for, if it has any such metrics."""
        return () if self.budget.own else None

    def output_rules(self) -> list[OutputRule]:
        """A tokenizer's padding does not count, in any output that has a row for each token."""
        mask = self.inputs.get("attention_mask")
        tokens = mask.dims[1:] if mask and mask.dims and len(mask.dims) == 2 else ()
        if not tokens or not isinstance(tokens[0], str):
            return []
        by_token = (name for name, dims in self.outputs.items() if dims and dims[1:2] == tokens)
        return [OutputRule(name=literally(name), mask="attention_mask") for name in by_token]

    def wrap(self, session: DeviceSession) -> DeviceSession:
        """Makes a session take the task's samples."""
        return session

    def compare(self, sample: Sample, expected: Outputs, got: Outputs) -> Iterator[Any]:
        """Yields whatever `measure` needs of one run. Several threads call this at once."""
        ours, theirs = expected[self.main], got[self.main]
        if ours.dtype.kind == "f" and ours.size:
            place = np.unravel_index(np.abs(theirs - ours).argmax(), ours.shape)
            values = float(ours[place]), float(theirs[place])
            answers = (f"{value:.4g} at {list(map(int, place))}" for value in values)
            yield example(
                sample.caption(), next(answers), next(answers), abs(values[0] - values[1])
            )

    def measure(self, compared: Sequence[Any], fresh: float) -> Measured:
        """The task's own figures. By default there are none, and `compare` yields examples."""
        return Measured(examples=compared)

    def judge(self, floats: Sessions, samples: Samples) -> Assessor:
        upload, recipe = self.setup.first, self.setup.recipe
        rules, budget = [*self.output_rules(), *recipe.outputs], self.budget.on_outputs
        given = upload.model, upload.path, samples, budget, rules, self.context
        return _Judge(self, samples, Judge(*given, recipe.strict, self.wrap, self.covered))


def counted_rows(sample: Sample, count: int) -> list[int]:
    """The rows of a batch that are no repeats."""
    marks = sample.rows if len(sample.rows) == count else range(count)
    return [row for row, position in enumerate(marks) if position != REPEATED]


@dataclass(frozen=True)
class _Judge:
    task: OneRunTask
    samples: Samples
    outputs: Judge

    def assess(self, sessions: Sessions, fresh: int = 0) -> Assessment:
        watcher = _Watcher(self.task, self.samples)
        found = self.outputs.assess(sessions[0], fresh, watcher)
        found = watcher.measured.reported(self.task.row.name, found)
        assert found.task is not None
        figured = (one for one in found.outputs if one.agreement is not None)
        main = next(
            (one for one in found.outputs if one.name == self.task.main), next(figured, None)
        )
        if main is None:
            return found
        checks = {
            one.metric: one for one in found.checks if one.output == main.name and not one.channels
        }
        for key in dict.fromkeys((*self.task.row.output_metrics, *main.budget)):
            if (value := getattr(main, key)) is not None and key not in self.task.row.metrics:
                found.task.metrics[key] = metric(value, main.intervals.get(key), checks.get(key))
        if main.float_accuracy is not None and main.accuracy_drop is not None:
            accuracy = main.float_accuracy - main.accuracy_drop
            found.task.scores["accuracy"] = TaskScore(
                float_value=main.float_accuracy, value=accuracy
            )
        return found


@dataclass
class _Watcher:
    task: OneRunTask
    samples: Samples
    compared: dict[int, list[Any]] = field(default_factory=dict)
    measured: Measured = field(default_factory=Measured)

    def see(self, index: int, expected: Outputs, got: Outputs) -> None:
        # The judge of outputs fails a broken one, which has no meaning to compare.
        sides = expected.get(self.task.main), got.get(self.task.main)
        if sides[0] is not None and sides[1] is not None and sides[0].shape == sides[1].shape:
            numbers = (side for side in sides if side is not None and side.dtype.kind == "f")
            if all(np.isfinite(side).all() for side in numbers):
                self.compared[index] = list(self.task.compare(self.samples[index], expected, got))

    def add_to(self, findings: JudgeFindings) -> None:
        compared = [one for index in sorted(self.compared) for one in self.compared[index]]
        if compared:
            self.measured = self.task.measure(compared, findings.fresh)
        self.measured.hold(self.task.row.name, self.task.budget, findings)
