"""A task with its parts, as the thing that a job judges and times."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from quantry.engine.accuracy.assessment import Assessment
from quantry.engine.accuracy.float_model import open_float_model, open_reference, run_float_model
from quantry.engine.calibration.workload import TimedRun
from quantry.engine.data.samples import Sample, Samples
from quantry.engine.data.split import NO_SAMPLES, Splits
from quantry.engine.devices.interface import DeviceSession
from quantry.engine.evaluation.application import (
    WHOLE,
    Application,
    Assessor,
    Files,
    Probing,
    Runners,
    Sessions,
)
from quantry.engine.evaluation.float_baseline import FloatBaseline
from quantry.engine.evaluation.job_inputs import JobInputs
from quantry.engine.tasks.examples import illustrated
from quantry.engine.tasks.interface import Play, Task
from quantry.engine.tasks.part_recipes import part_recipes
from quantry.engine.tasks.parts import describe_parts
from quantry.engine.tensors.arrays import Feed
from quantry.errors import InputError, RuntimeRefusal
from quantry.schemas.measurements import Latency
from quantry.schemas.task_report import TaskReport

# These are judgements. So many of a loop's samples show its parts' kernels and layers. A search on
# fewer samples than the next figure also uses those that calibrated, which a few layers fit better.
_SHOWN_SAMPLES, _ENOUGH_TO_SEARCH = 4, 16
_STEP_SECONDS = 0.5


class TaskApplication(Application):
    """Each part is calibrated on the runs that the task makes, and all are judged together."""

    def __init__(self, task: Task, splits: Splits, first: Sample | None) -> None:
        """`first` is the sample that latency is measured on."""
        setup, self._task, self._first = task.setup, task, first
        uploads = list(setup.models.values())
        stock = [open_reference(one.model, one.path, setup.context.scratch) for one in uploads]
        self._floats: Sessions = [
            task.steadied(upload.path, open_float_model) if setup.context.fixes_noise else session
            for upload, session in zip(uploads, stock, strict=True)
        ]
        self._runs = self._timed_runs(len(uploads))
        shown = splits.verdict.first(_SHOWN_SAMPLES) if task.loops else splits.verdict
        studied = splits.calibration and task.calibration_samples(self._floats, splits.calibration)
        calibration, verdict = (
            task.part_samples(self._floats, samples) if samples else [NO_SAMPLES] * len(uploads)
            for samples in (studied, shown)
        )
        folder = setup.configs.folder
        names = list(folder.layout.parts.values()) if folder else [""]
        parts = []
        for index, recipe in enumerate(part_recipes(task, uploads, names)):
            feed = self._runs[index][-1].feed if self._runs[index] else None
            baseline = FloatBaseline(uploads[index], recipe, feed, setup.context, stock[index])
            own = Splits(calibration[index], NO_SAMPLES, verdict[index])
            name = names[index] if len(names) > 1 else ""
            parts.append(JobInputs(uploads[index], own, recipe, baseline, setup.context, name))
        recipe = setup.recipe.model_copy(update={"task": task.row.name})
        super().__init__(parts, splits, recipe, task.budget.whole)

    def _timed_runs(self, parts: int) -> list[list[TimedRun]]:
        """Making them is the float model's first work, which finds most bad input."""
        if self._first is None:
            return [[]] * parts
        if not self._task.loops:
            run_float_model(self._floats[0], self._first, self._floats[0].output_names)
        try:
            return self._task.timed_runs(self._floats, self._first)
        except RuntimeRefusal as refusal:
            raise InputError(
                "model_refused",
                f"The float model fails on a sample of the task {self._task.row.name}. ONNX "
                f"Runtime says: {refusal.message}",
            ) from refusal

    @property
    def comparable(self) -> bool:
        return self.context.fixes_noise or all(part.comparable for part in self.parts)

    @property
    def search_samples(self) -> Samples:
        search, seen = self.splits.search, self.splits.calibration
        if not (self._task.loops and 0 < len(search) < _ENOUGH_TO_SEARCH):
            return search
        every = [(own, index) for own in (search, seen) for index in range(len(own))]
        digests = [own.digests[index] for own, index in every]
        return Samples(lambda at: every[at][0][every[at][1]], range(len(every)), digests)

    def judge(self, samples: Samples) -> Assessor | None:
        if not (samples and self.comparable):
            return None
        judge = self._task.judge(self._floats, samples)
        return judge if self._task.loops else self._batched(judge, samples)

    def probing(self, part: int) -> Probing:
        samples = self.splits.calibration
        own = self._task.probing(part, self._floats, samples) if samples else None
        return own or super().probing(part)

    def timed_runs(self, part: int) -> list[TimedRun]:
        return self._runs[part] if self._plays else super().timed_runs(part)

    def checked_feeds(self, part: int) -> list[Feed]:
        """Of a decoder, a later step is checked, since most of its runs are such."""
        return [self._runs[part][-1].feed] if self._plays else super().checked_feeds(part)

    def open(self, runners: Runners, files: Files) -> Sessions:
        return [
            self._task.steadied(path, one.open) for one, path in zip(runners, files, strict=True)
        ]

    @cached_property
    def _plays(self) -> dict[str, Play]:
        plays = dict(self._task.plays(self._floats, self._first)) if self._first else {}
        if plays and self.recipe.benchmark.shapes:
            message = "`benchmark.shapes` is ignored, because the task is timed on a whole sample."
            self.context.warn("shapes_ignored", message)
        return plays

    def benchmark(
        self,
        runners: Runners,
        candidates: Sequence[Files],
        seconds: float,
        opened: Sessions | None = None,
    ) -> list[Latency]:
        if not all(one.baseline.is_timed for one in runners):
            return []
        if self._plays:
            return _timed(
                self._plays[WHOLE], runners, _opened(runners, candidates, opened), seconds
            )
        if len(self.parts) > 1:
            return []
        if not self.context.fixes_noise:
            return super().benchmark(runners, candidates, seconds, opened)
        # Other noise would make a sound of another length, and so take another time.
        threads, feed = runners[0].baseline.threads, runners[0].baseline.feed
        paths = [self.parts[0].upload.path, *(files[0] for files in candidates)]
        sessions = [
            self._task.steadied(one, lambda path: runners[0].open(path, threads)) for one in paths
        ]
        return [] if feed is None else runners[0].time(sessions, feed, seconds)

    def time_alone(self, runners: Runners, opened: Sessions, seconds: float) -> dict[str, float]:
        if not self._plays:
            return super().time_alone(runners, opened, seconds) if len(self.parts) == 1 else {}
        plays = self._steps or self._plays  # a whole sample of so large a model takes long
        actions = {name: _Action(play(opened), []) for name, play in plays.items()}
        return {name: runners[0].time_alone(one, {}, seconds) for name, one in actions.items()}

    @property
    def _steps(self) -> dict[str, Play]:
        return {name: play for name, play in self._plays.items() if name != WHOLE}

    def describe(
        self,
        assessment: Assessment | None,
        runners: Runners | None,
        files: Files,
        opened: Sessions | None = None,
    ) -> TaskReport:
        task, latencies = self._task, dict[str, Latency]()
        if runners and self._steps and all(one.float_session for one in runners):
            candidates = _opened(runners, [files], opened)
            for name, play in self._steps.items():
                for latency in _timed(play, runners, candidates, _STEP_SECONDS):
                    latencies[name] = latency
        report = (assessment and assessment.task) or TaskReport(name=task.row.name)
        found: dict[str, object] = {"recognised": task.remarks, "latencies": latencies}
        found["parts"] = describe_parts(task.setup, files)
        return report.model_copy(update=found | {"examples": [*map(illustrated, report.examples)]})


@dataclass
class _Action:
    """Makes an action look like a model, to be timed as one."""

    action: Callable[[], object]
    output_names: list[str]

    def run(self, feed: Feed, names: Sequence[str] | None = None) -> list[Any]:
        return [self.action()]


def _opened(
    runners: Runners, candidates: Sequence[Files], opened: Sessions | None
) -> list[Sessions]:
    threads = runners[0].baseline.threads
    if opened and threads == 1:
        return [opened]
    return [
        [one.open(path, threads) for one, path in zip(runners, files, strict=True)]
        for files in candidates
    ]


def _timed(
    play: Play, runners: Runners, candidates: Sequence[Sessions], seconds: float
) -> list[Latency]:
    floats: list[DeviceSession] = [one.float_session for one in runners if one.float_session]
    if len(floats) < len(runners):
        return []
    return runners[0].time([_Action(play(one), []) for one in (floats, *candidates)], {}, seconds)
