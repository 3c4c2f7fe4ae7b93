"""Candidates that were built and measured, and the choice among them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp

from quantry.engine.accuracy.assessment import Assessment
from quantry.engine.emit.emit import emit_result
from quantry.engine.evaluation.application import Application, Assessor, Files, Runners
from quantry.engine.model_io.finish import finish
from quantry.engine.model_io.save import save_model
from quantry.engine.plan.joint import JointPlanner
from quantry.engine.plan.plan import Mix, Plan, Selection
from quantry.engine.search.tradeoffs import Prediction
from quantry.engine.sequential.planner import SequentialPlanner
from quantry.schemas.measurements import Latency

# These two are judgements. Among equally fast models, accuracy is not worth more bytes.
_MOST_GROWTH = 1.25
# Resampling cannot know of the rare bad sample that is not among the search's own.
_UNSEEN_TAIL_DB = 0.5
# Half of what the verdict spends on timing, as the fastest few are timed again.
_SECONDS = 0.6


@dataclass(eq=False)
class Trial:
    """A candidate that was built, and measured on the search's samples."""

    prediction: Prediction
    files: Files
    bytes: int
    assessment: Assessment
    latency: Latency | None = None
    is_gain: bool = True
    """It is smaller than the float model, and not slower where speed is the goal."""

    @property
    def room_db(self) -> float:
        """How much noisier it could be, and still be expected to pass on the verdict's samples."""
        return self.assessment.safe_slack_db - _UNSEEN_TAIL_DB

    @property
    def passes(self) -> bool:
        """Whether it met the budget with enough room to do so again."""
        return self.assessment.passed and self.room_db >= 0

    @property
    def slack_db(self) -> float:
        """How much noisier it could be on these very samples."""
        return self.assessment.slack_db

    @property
    def cost(self) -> float:
        """Its predicted cost for the goal."""
        return self.prediction.cost

    @property
    def speedups(self) -> tuple[float, float, float]:
        """Its least, its likeliest and its greatest speed-up."""
        if self.latency is None:
            return 1.0, 1.0, 1.0
        low, high = self.latency.interval or (self.latency.speedup,) * 2
        return low, self.latency.speedup, high


@dataclass(frozen=True)
class TrialBench:
    """Builds candidates, and measures them as the verdict will."""

    planner: JointPlanner
    finishers: Sequence[SequentialPlanner]
    application: Application
    runners: Runners
    judge: Assessor

    def run(self, prediction: Prediction) -> Trial:
        """Build the mix, save it, and measure its accuracy and, if it can be, its latency."""
        application, runners = self.application, self.runners
        shares = zip(self.finishers, self.planner.by_part(prediction.mix), strict=True)
        files, size = self._save([finisher.plan(Selection(mix)) for finisher, mix in shares])
        sessions = application.open([one.studying for one in runners], files)
        assessment = self.judge.assess(sessions, fresh=application.splits.verdict.row_count)
        timed: list[Latency] = []
        if self.timed and runners[0].studying is runners[0]:
            timed = application.benchmark(runners, [files], _SECONDS, sessions)
        elif self.timed and assessment.passed:  # only finalists are worth sending to the device
            timed = application.benchmark(runners, [files], _SECONDS)
        return Trial(prediction, files, size, assessment, next(iter(timed), None))

    def sketched_bytes(self, mix: Mix) -> int:
        """The size of the mix's files, found without solving its layers."""
        shares = zip(self.planner.planners, self.planner.by_part(mix), strict=True)
        return self._save([own.plan(Selection(share), sketch=True) for own, share in shares])[1]

    def _save(self, plans: Sequence[Plan]) -> tuple[Files, int]:
        files, size, scratch = [], 0, self.application.context.scratch
        for part, planner, plan in zip(
            self.application.parts, self.planner.planners, plans, strict=True
        ):
            files.append(Path(mkdtemp(dir=scratch), "candidate.onnx"))
            model = emit_result(planner.prepared, plan).model
            finish(model, part.upload, scratch)
            size += save_model(model, files[-1], part.upload.external)
        return files, size

    @property
    def timed(self) -> bool:
        """Whether the device's times are the target's, so that candidates are timed."""
        return self.runners[0].timed


def choose(trials: Sequence[Trial], by_latency: bool) -> Trial:
    """Choose the best that passes, or else the closest. One that gains nothing comes last."""
    gaining = [one for one in trials if one.is_gain] or trials
    passing = [one for one in gaining if one.passes]
    if not passing:
        return max(gaining, key=lambda one: one.slack_db)
    if not by_latency or any(one.latency is None for one in passing):
        return min(passing, key=lambda one: one.cost)
    surest = max(one.speedups[0] for one in passing)
    tied = [one for one in passing if one.speedups[2] >= surest]
    smallest = min(one.bytes for one in tied)
    return max(
        (one for one in tied if one.bytes <= _MOST_GROWTH * smallest), key=lambda one: one.slack_db
    )
