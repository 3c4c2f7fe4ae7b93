"""What a job judges and times as a whole: one model, or the parts that a task runs together."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from quantry.engine.accuracy.assessment import Assessment
from quantry.engine.accuracy.judge import Judge
from quantry.engine.calibration.workload import TimedRun
from quantry.engine.data.samples import Samples
from quantry.engine.data.split import Splits
from quantry.engine.devices.interface import DeviceSession
from quantry.engine.evaluation.device_runner import DeviceRunner, device_runners
from quantry.engine.evaluation.in_batches import Batches, InBatches
from quantry.engine.evaluation.job_inputs import JobInputs
from quantry.engine.tensors.arrays import Array, Feed
from quantry.schemas.measurements import Latency
from quantry.schemas.outputs import Budget
from quantry.schemas.recipe import Recipe
from quantry.schemas.task_report import TaskReport

Sessions = Sequence[DeviceSession]
Runners = Sequence[DeviceRunner]
Files = Sequence[Path]
"""Each of these three has an item for each part."""

WHOLE = "whole"
"""The name of the timing of one whole sample."""


class Assessor(Protocol):
    """Holds candidates to the budget, on one set of samples."""

    def assess(self, sessions: Sessions, fresh: int = 0) -> Assessment:
        """See `Judge.assess`."""


class NoiseMeter(Protocol):
    """Says how much one part's error matters, on a few of that part's samples."""

    def noise(self, index: int, outputs: Sequence[Any]) -> Array:
        """See `Judge.noise`."""


@dataclass(frozen=True)
class Probing:
    """The samples on which a part's layers are weighed, and how."""

    samples: Samples
    meter_on: Callable[[Samples], NoiseMeter | None]


@dataclass(frozen=True)
class _OfOneModel:
    judge: Judge

    def assess(self, sessions: Sessions, fresh: int = 0) -> Assessment:
        return self.judge.assess(sessions[0], fresh)


@dataclass(frozen=True)
class _InBatches:
    assessor: Assessor
    batches: Batches

    def assess(self, sessions: Sessions, fresh: int = 0) -> Assessment:
        return self.assessor.assess([InBatches(sessions[0], self.batches)], fresh)


class Application:
    """One model that runs once on each sample. `quantry.engine.tasks` has the other kinds."""

    def __init__(
        self, parts: Sequence[JobInputs], splits: Splits, recipe: Recipe, budget: Budget
    ) -> None:
        self.parts, self.splits, self.recipe, self.budget = parts, splits, recipe, budget
        self.context, self.target = parts[0].context, recipe.target_row
        self.float_bytes = sum(part.upload.bytes for part in parts)
        self.started = time.monotonic()

    def out_of_time(self) -> bool:
        """Whether the recipe's `time_limit` has passed."""
        limit = self.recipe.time_limit
        return limit is not None and time.monotonic() > self.started + limit

    @property
    def comparable(self) -> bool:
        """Whether runs on the verdict's samples repeat, so that two models can be compared."""
        return self.parts[0].comparable

    @property
    def search_samples(self) -> Samples:
        """The samples on which the search compares its candidates."""
        return self.splits.search

    def judge(self, samples: Samples) -> Assessor | None:
        """A judge of candidates on these samples, or None if nothing can be compared on them."""
        judge = self.parts[0].judge(samples)
        return self._batched(_OfOneModel(judge), samples) if judge else None

    def _batched(self, assessor: Assessor, samples: Samples) -> Assessor:
        """The assessor of one model, at the batch size that the model is timed on."""
        batches = self.parts[0].batches(samples)
        return _InBatches(assessor, batches) if batches else assessor

    def probing(self, part: int) -> Probing:
        """How to weigh the layers of one part."""
        return Probing(self.parts[part].splits.calibration, self.parts[part].judge)

    def timed_runs(self, part: int) -> list[TimedRun]:
        """The runs of one part that its layers should be fast on."""
        feed = self.parts[part].baseline.feed
        return [] if feed is None else [TimedRun(feed)]

    def checked_feeds(self, part: int) -> list[Feed]:
        """The runs on which the kernels of one part are checked."""
        job = self.parts[part]
        shown = job.splits.verdict or job.splits.calibration
        return [shown[0].feed] if shown else [run.feed for run in self.timed_runs(part)]

    def open(self, runners: Runners, files: Files) -> Sessions:
        """Open a candidate, to be judged."""
        return [runner.open(path) for runner, path in zip(runners, files, strict=True)]

    def benchmark(
        self,
        runners: Runners,
        candidates: Sequence[Files],
        seconds: float,
        opened: Sessions | None = None,
    ) -> list[Latency]:
        """Time the candidates, if they can be. `opened` is what `open` gave for the only one."""
        paths = [files[0] for files in candidates]
        return runners[0].benchmark(paths, seconds, opened[0] if opened else None)

    def time_alone(self, runners: Runners, opened: Sessions, seconds: float) -> dict[str, float]:
        """The milliseconds of a candidate, by what was timed."""
        feed = runners[0].baseline.feed
        return {} if feed is None else {WHOLE: runners[0].time_alone(opened[0], feed, seconds)}

    def describe(
        self,
        assessment: Assessment | None,
        runners: Runners | None,
        files: Files,
        opened: Sessions | None = None,
    ) -> TaskReport | None:
        """The report's part on the task, if there is one. It is timed if there are `runners`."""
        return None


def runners_by_device(
    application: Application, devices: Sequence[str], packed: bool
) -> list[Runners]:
    """The runners of each device. The first is the one that the report is about."""
    target = application.target
    by_part = (device_runners(devices, target, job.baseline, packed) for job in application.parts)
    return list(zip(*by_part, strict=True))
