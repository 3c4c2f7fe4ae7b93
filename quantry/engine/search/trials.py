"""Candidates that were built and measured, and the choice among them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from quantry.engine.accuracy.judge import Assessment
from quantry.engine.search.tradeoffs import Prediction
from quantry.schemas.measurements import Latency

# Among equally fast models, accuracy is not worth more bytes than this.
_MOST_GROWTH = 1.25
# Resampling cannot know of the rare bad sample that is not among the search's own.
_UNSEEN_TAIL_DB = 0.5


@dataclass(eq=False)
class Trial:
    prediction: Prediction
    path: Path
    bytes: int
    assessment: Assessment
    latency: Latency | None = None
    gains: bool = True
    """It is smaller or faster than the float model, and not slower where that is the goal."""

    @property
    def room_db(self) -> float:
        """How much noisier it could be, and still be expected to pass on the verdict's samples."""
        return self.assessment.safe_slack_db - _UNSEEN_TAIL_DB

    @property
    def passes(self) -> bool:
        return self.assessment.passed and self.room_db >= 0

    @property
    def slack_db(self) -> float:
        return self.assessment.slack_db

    @property
    def cost(self) -> float:
        return self.prediction.cost

    @property
    def speedups(self) -> tuple[float, float, float]:
        """The least, the likeliest and the most."""
        if self.latency is None:
            return 1.0, 1.0, 1.0
        low, high = self.latency.interval or (self.latency.speedup,) * 2
        return low, self.latency.speedup, high


def choose(trials: Sequence[Trial], by_latency: bool) -> Trial:
    """The best that passes, or else the closest. One that gains nothing is the last resort."""
    gaining = [one for one in trials if one.gains] or trials
    passing = [one for one in gaining if one.passes]
    if not passing:
        return max(gaining, key=lambda one: one.slack_db)
    if not by_latency:
        return min(passing, key=lambda one: one.cost)
    surest = max(one.speedups[0] for one in passing)
    tied = [one for one in passing if one.speedups[2] >= surest]
    smallest = min(one.bytes for one in tied)
    return max(
        (one for one in tied if one.bytes <= _MOST_GROWTH * smallest), key=lambda one: one.slack_db
    )
