"""What is rendered: a job's report with its standing against a baseline, or the job's error."""

import json
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from quantry.schemas.job import Job
from quantry.schemas.report import Report


@dataclass(frozen=True)
class Change:
    """One figure of a report, beside the same figure of the baseline."""

    aspect: Literal["accuracy", "size", "speed"]
    figure: str
    output: str | None = None
    before: str = "-"
    after: str = "-"
    state: Literal["held", "regressed", "not compared"] = "not compared"
    note: str = ""
    """The tolerance, or why there was no comparison."""

    @property
    def subject(self) -> str:
        """The figure's label, with the output that it belongs to."""
        return self.figure if self.output is None else f"{self.figure} of '{self.output}'"

    @property
    def sentence(self) -> str:
        """The comparison as one sentence."""
        if self.state == "not compared":
            return f"{self.subject} was not compared: {self.note}."
        return f"{self.subject} went from {self.before} to {self.after} ({self.note})."


@dataclass(frozen=True)
class Result:
    """A job that has a report, with its comparison against a baseline if it had one."""

    name: str
    """The name of the job, or else of its model."""
    report: Report
    changes: Sequence[Change] = ()

    def __post_init__(self) -> None:
        # A report that an earlier release stored has no `checks`, which every format reads.
        object.__setattr__(self, "report", self.report.with_checks())

    @property
    def regressions(self) -> list[Change]:
        """The figures that are worse than the baseline by more than their tolerance."""
        return [change for change in self.changes if change.state == "regressed"]

    @property
    def status(self) -> str:
        """The verdict, or `regressed` if only the comparison with the baseline failed."""
        verdict = self.report.verdict
        return "regressed" if self.regressions and verdict != "failed" else verdict

    @property
    def summary(self) -> str:
        """The report's summary, followed by the first regression of each aspect."""
        if not (found := self.regressions):
            return self.report.summary
        first_of: dict[str, str] = {}
        for change in found:
            first_of.setdefault(change.aspect, change.sentence)
        aspects, sentences = " and ".join(first_of), " ".join(first_of.values())
        return f"{self.report.summary} Worse than the baseline in {aspects}: {sentences}"


@dataclass(frozen=True)
class Mishap:
    """A job that ended with no report."""

    name: str
    code: str
    message: str
    fix: Mapping[str, Any] | None = None

    @property
    def remedy(self) -> str:
        """The option that applies the fix to a pipeline's command, if there is a fix."""
        return fix_option(self.fix) if self.fix else ""


def fix_option(fix: Mapping[str, Any]) -> str:
    """Write a fix as an option of the command line."""
    return shlex.join(["--set", json.dumps(fix)])


Outcome = Result | Mishap


def title_of(job: Job) -> str:
    """Give a job's name, or else that of the model that it judges."""
    names = job.upload_names
    return job.name or names.get("candidate") or names.get("model") or job.id
