"""What every family of metrics offers."""

from collections.abc import Mapping
from typing import Protocol, TypeVar

from quantry.engine.accuracy.estimates import Estimate
from quantry.engine.accuracy.findings import JudgeFindings
from quantry.engine.accuracy.output_spec import OutputSpec
from quantry.engine.accuracy.pairs import OutputPair
from quantry.engine.accuracy.surveys import OutputSurvey
from quantry.schemas.measurements import OutputMetrics

Sums = TypeVar("Sums")
WORST_SAMPLES = 5
"""A report lists so many of an output's samples."""


class MetricFamily(Protocol[Sums]):
    """Metrics that are computed from the same sums. One instance measures one output."""

    def __init__(self, spec: OutputSpec, survey: OutputSurvey) -> None: ...

    @staticmethod
    def applies(metric: str, spec: OutputSpec) -> bool:
        """Whether this metric of the family can be measured on such an output."""

    def sums(self, pair: OutputPair) -> Sums:
        """Reduces one sample to a few numbers. Several threads call this at once.

        Raises `BrokenOutput` if no budget could allow the candidate's values.
        """

    def add(self, sums: Sums, position: int) -> None:
        """Keeps the sums of the next sample, which has this position in the user's data."""

    def estimates(self, fresh: float) -> Mapping[str, Estimate]:
        """Estimates each metric that applies and that the samples gave something to measure by.

        `fresh` is how many times as many samples a safe slack must hold on.
        """

    def add_details(self, metrics: OutputMetrics, findings: JudgeFindings) -> None:
        """Adds the family's further figures and checks, once its estimates have been checked."""

    def warn_of_a_pass(self, metrics: OutputMetrics, findings: JudgeFindings) -> None:
        """Says what the limits overlook in an output that meets them all."""
