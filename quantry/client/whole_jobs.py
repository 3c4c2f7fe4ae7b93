"""A job from start to end: upload, submit, wait and download."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from quantry.api.runner import Order, Runner, as_names
from quantry.client.connection import route
from quantry.client.steps import Steps
from quantry.errors import JobCanceledError, JobFailedError, JobInputError, QuantryError
from quantry.schemas.job import DUMP_FILE, PROFILE_FILE, UPLOAD_FIELDS, Job
from quantry.schemas.task import OPTIONS, AnyReport, Task, dump_of

_FAREWELL_SECONDS = 5


class Client(Steps, Runner):
    """The method for each kind of job uploads, waits and downloads; the rest are its steps."""

    def _run(self, task: Task, order: Order) -> AnyReport:
        request = task.model_dump(mode="json", include={"kind", *OPTIONS}, exclude_unset=True)
        for field, kind in UPLOAD_FIELDS.items():
            if path := getattr(task, field):
                request[field] = self.upload(kind, path, progress=order.progress).id
        job = self._follow(self.submit(request | _filing(order)), order)
        require_success(job)
        order.tell("download", 1)
        if task.output:
            if task.kind == "profile":
                self.download(job, PROFILE_FILE, task.output)
            else:
                self.download_model(job, task.output)
            if job.artifact(DUMP_FILE):
                self.download(job, DUMP_FILE, dump_of(task.output))
        if task.folder:
            for artifact in job.artifacts:
                self.download(job, artifact.name, task.folder / artifact.name)
        return self.report(job)

    def _follow(self, job: Job, order: Order) -> Job:
        announce = order.on_job or (lambda job: None)
        try:
            announce(job)
            job = self.wait(job.id, order.progress)
        except KeyboardInterrupt:
            with suppress(QuantryError):  # once only: whoever interrupts will not sit out an outage
                path = route("jobs", job.id, "cancel")
                self._connection.call_once(Job, "POST", path, timeout=_FAREWELL_SECONDS)
            raise
        announce(job)
        return job


def require_success(job: Job) -> None:
    """Raise whatever kept a job that has ended from a result."""
    if job.status == "succeeded":
        return
    error: JobFailedError | JobCanceledError
    if job.status == "canceled":
        error = JobCanceledError("canceled", f"Job {job.id} was canceled.")
    elif job.error:
        kind = JobInputError if job.error.fault == "input" else JobFailedError
        error = kind(job.error.code, job.error.message)
    else:
        error = JobFailedError(job.status, f"Job {job.id} ended as {job.status}.")
    error.job = job
    raise error


def _filing(order: Order) -> dict[str, Any]:
    tags = dict(order.tags) if isinstance(order.tags, Mapping) else as_names(order.tags)
    given = {"name": order.name, "tags": tags, "webhook": order.webhook}
    return {field: value for field, value in given.items() if value} | {"reuse": order.reuse}
