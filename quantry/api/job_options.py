"""The keywords that every kind of job takes, in process and on a service."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypedDict

from quantry.api.sources import PathLike
from quantry.schemas.job import Job
from quantry.schemas.task import OnProgress

Tags = Sequence[str] | Mapping[str, str]


class JobKeywords(TypedDict, total=False):
    """The fields of `JobOptions` as keyword arguments, so that type checkers know them."""

    report: PathLike | None
    progress: OnProgress | None
    name: str | None
    tags: Tags
    reuse: bool
    webhook: str | None
    on_job: Callable[[Job], None] | None


@dataclass(frozen=True)
class JobOptions:
    """How a job is recorded and followed. All but `report` and `progress` are for a service."""

    report: PathLike | None = None
    """Where to write the JSON report."""
    progress: OnProgress | None = None
    name: str | None = None
    tags: Tags = ()
    reuse: bool = True
    webhook: str | None = None
    on_job: Callable[[Job], None] | None = None
    """Called when the service has accepted the job, and again when it has ended."""

    def report_progress(self, stage: str, share: float) -> None:
        """Pass a stage and the share that is done to the caller's callback, if there is one."""
        if self.progress:
            self.progress(stage, share)
