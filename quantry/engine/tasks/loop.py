"""Tasks that run a program of their own around the model, and judge only its answers."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from quantry.engine.accuracy.assessment import Assessment
from quantry.engine.accuracy.findings import JudgeFindings
from quantry.engine.compute.parallel import ordered_map
from quantry.engine.data.samples import Sample, Samples
from quantry.engine.evaluation.application import Assessor, Sessions
from quantry.engine.tasks.interface import Task
from quantry.engine.tasks.measured import Measured


class LoopTask(Task):
    """Compares the answers of two models, sample by sample."""

    loops = True

    @abstractmethod
    def compare(self, floats: Sessions, sessions: Sessions, sample: Sample) -> Any | None:
        """Gives what `measure` needs of one sample, or None if the candidate's answer is broken.

        Several threads call this at once.
        """

    @abstractmethod
    def measure(self, compared: Sequence[Any], fresh: float) -> Measured:
        """The task's figures. `fresh` is how many times as many samples they must hold on."""

    def judge(self, floats: Sessions, samples: Samples) -> Assessor:
        return _Judge(self, floats, samples)


@dataclass(frozen=True)
class _Judge:
    task: LoopTask
    floats: Sessions
    samples: Samples

    def assess(self, sessions: Sessions, fresh: int = 0) -> Assessment:
        task, count = self.task, len(self.samples)
        findings = JudgeFindings(
            count, (fresh or count) / count, task.setup.recipe.strict, not fresh
        )
        every = ordered_map(
            lambda i: task.compare(self.floats, sessions, self.samples[i]), range(count)
        )
        compared = [one for one in every if one is not None]
        measured = task.measure(compared, findings.fresh) if compared else Measured()
        measured = replace(measured, broken=count - len(compared))
        measured.hold(task.row.name, task.budget, findings)
        return measured.reported(task.row.name, Assessment.of(findings, [], bool(task.budget.own)))
