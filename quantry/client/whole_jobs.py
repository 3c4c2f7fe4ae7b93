"""A job from start to end: upload, submit, wait and download."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from quantry.api.job_options import JobOptions
from quantry.api.runner import JobRunner, as_names
from quantry.client.connection import route
from quantry.client.results import ResultCalls
from quantry.errors import JobCanceledError, JobFailedError, JobInputError, QuantryError
from quantry.schemas.job import DUMP_FILE, PROFILE_FILE, UPLOAD_FIELDS, Job
from quantry.schemas.task import OPTIONS, AnyReport, Task, dump_of

_CANCEL_SECONDS = 5
"""How long Ctrl-C waits to cancel the job. A judgement: one request, and no tedious wait."""


class Client(ResultCalls, JobRunner):
    """A connection to a Quantry service, which runs jobs there.

    `quantize`, `compare`, `profile`, `partition` and `conformance` upload their inputs, wait for
    the job and download its results. The other methods are the single steps. The five also take:

    - `name` and `tags` (a list of labels, or a dict), under which the service lists the job;
    - `reuse=False`, to run the job even if an identical one has a result;
    - `webhook`, a URL that the service calls when the job ends;
    - `on_job`, which is called with the `Job` when it is accepted and again when it has ended.

    Any call raises `UnauthorizedError` if the key is refused, and `UnavailableError` when the
    retries run out. The five raise `JobFailedError` or `JobCanceledError` if the job ends so.

    Args:
        url: The service's address, such as `http://127.0.0.1:8000`.
        api_key: The key to send. By default the variable `QUANTRY_API_KEY`, if it is set.
        retry_seconds: How long each call keeps trying while the service is away or busy.
        transport: An httpx transport to send requests through, as for a private certificate.

    Raises:
        InputError: The URL or the key is malformed.
    """

    def _run(self, task: Task, options: JobOptions) -> AnyReport:
        request = task.model_dump(mode="json", include={"kind", *OPTIONS}, exclude_unset=True)
        for field, kind in UPLOAD_FIELDS.items():
            if path := getattr(task, field):
                request[field] = self.upload(kind, path, progress=options.progress).id
        job = self._follow(self.submit(request | _record_fields(options)), options)
        require_success(job)
        options.report_progress("download", 1)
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

    def _follow(self, job: Job, options: JobOptions) -> Job:
        """Wait for a job to end, and cancel it if the wait is interrupted."""
        announce = options.on_job or (lambda job: None)
        try:
            announce(job)
            job = self.wait(job.id, options.progress)
        except KeyboardInterrupt:
            with suppress(QuantryError):  # once only: whoever interrupts will not sit out an outage
                path = route("jobs", job.id, "cancel")
                self._connection.call_once(Job, "POST", path, timeout=_CANCEL_SECONDS)
            raise
        announce(job)
        return job


def require_success(job: Job) -> None:
    """Raise the error of a job that has ended without a result."""
    if job.status == "succeeded":
        return
    error: JobFailedError | JobCanceledError
    if job.status == "canceled":
        error = JobCanceledError("canceled", f"Job {job.id} was canceled.")
    elif job.error:
        kind = JobInputError if job.error.fault == "input" else JobFailedError
        error = kind(job.error.code, job.error.message, job.error.fix)
    else:
        error = JobFailedError(job.status, f"Job {job.id} ended as {job.status}.")
    error.job = job
    raise error


def _record_fields(options: JobOptions) -> dict[str, Any]:
    """Give the fields of a request that say how the service records the job."""
    tags = dict(options.tags) if isinstance(options.tags, Mapping) else as_names(options.tags)
    given = {"name": options.name, "tags": tags, "webhook": options.webhook}
    return {field: value for field, value in given.items() if value} | {"reuse": options.reuse}
