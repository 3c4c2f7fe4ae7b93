"""A method for each call of the HTTP API. Each one outlasts a restart of the service."""

import json
import os
import uuid
from collections.abc import Iterator, Mapping
from typing import Any, Self

import httpx
from pydantic import BaseModel

from quantry.api.sources import DataLike, ModelLike
from quantry.client import files
from quantry.client.connection import Connection, Model, route
from quantry.errors import InputError, NotFoundError
from quantry.schemas.agent import Agent
from quantry.schemas.inspection import Inspection
from quantry.schemas.job import ENDED, Job, JobRequest
from quantry.schemas.recipe import Recipe
from quantry.schemas.task import OnProgress
from quantry.schemas.upload import Page, Upload, UploadKind

# Both are judgements, not tuned. The first is short enough for a progress bar to look alive, and
# the second is under the minute after which proxies commonly close an idle request.
_POLL_SECONDS = 0.5
_QUIET_POLL_SECONDS = 30


class ServiceCalls:
    """The single calls of the HTTP API, of which `Client` makes whole jobs."""

    def __init__(
        self,
        url: str,
        api_key: str | None = None,
        *,
        retry_seconds: float = 120,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        key = (api_key or os.environ.get("QUANTRY_API_KEY", "")).strip()
        self._connection = Connection(url, key, retry_seconds, transport)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the client's connections. Leaving a `with` block does the same."""
        self._connection.close()

    def upload(
        self,
        kind: UploadKind,
        source: "ModelLike | DataLike",
        *,
        name: str | None = None,
        progress: OnProgress | None = None,
    ) -> Upload:
        """Send a model, a dataset or a profile to the service, unless it has these bytes.

        Args:
            kind: `model`, `dataset` or `profile`.
            source: A path, or a model or samples in memory. A model's external data and a folder
                of images are zipped on the way.
            name: The name to list it under. By default the file's own.
            progress: Called with a stage's name and the share of the file that has been sent.

        Returns:
            The upload's record, whose `id` a job's request takes.

        Raises:
            InputError: The source cannot be read, is too large, or is not of that kind.
            QuantryError: The service refused the call, or did not answer.
        """
        return files.send(self._connection, kind, source, name, progress or (lambda *_: None))

    def uploads(self, kind: UploadKind) -> Iterator[Upload]:
        """List the project's uploads of one kind, newest first.

        Args:
            kind: `model`, `dataset` or `profile`.

        Returns:
            An iterator, which fetches each page when it is needed.

        Raises:
            QuantryError: The service refused the call, or did not answer.
        """
        return self._list(Page[Upload], f"{kind}s", {})

    def delete_upload(self, kind: UploadKind, id: str) -> None:
        """Delete a model, a dataset or a profile from the service.

        Args:
            kind: `model`, `dataset` or `profile`.
            id: The upload's id.

        Raises:
            NotFoundError: The project has no such upload.
            ConflictError: A job that has not ended uses it.
            QuantryError: The service refused the call, or did not answer.
        """
        self._delete(route(f"{kind}s", id))

    def submit(
        self, request: JobRequest | Mapping[str, Any], *, idempotency_key: str | None = None
    ) -> Job:
        """Start a job on the service, without waiting for it.

        Args:
            request: The body of `POST /v1/jobs`, such as `{"model": ID, "dataset": ID}`.
            idempotency_key: All calls with the same key make one job. By default each call has a
                key of its own, so it makes one job however often it is retried.

        Returns:
            The new job's record.

        Raises:
            InputError: The request is not valid, or names an upload that does not exist.
            RateLimitedError: The project has too many jobs queued.
            QuantryError: The service refused the call, or did not answer.
        """
        if not isinstance(request, Mapping):
            request = {"kind": request.kind, **request.model_dump(mode="json", exclude_unset=True)}
        headers = {
            b"Content-Type": b"application/json",
            b"Idempotency-Key": (idempotency_key or uuid.uuid4().hex).encode(),
        }
        body = json.dumps(dict(request), default=_as_given)
        return self._connection.call(Job, "POST", "jobs", content=body, headers=headers)

    def inspect(
        self,
        model: str,
        dataset: str | None = None,
        *,
        evaluation: str | None = None,
        profile: str | None = None,
        recipe: Recipe | Mapping[str, Any] | None = None,
    ) -> Inspection:
        """Find what a model is, and whether a job could start on these samples, without one.

        Args:
            model: The id of the model.
            dataset: The id of the samples.
            evaluation: The id of the samples for the verdict.
            profile: The id of a profile.
            recipe: The recipe that the job would have.

        Returns:
            What was recognised, the first samples, and the `problem` that would fail the job.

        Raises:
            InputError: An id or the recipe is not valid, or the files are too large to inspect.
            QuantryError: The service refused the call, or did not answer.
        """
        ids = {"model": model, "dataset": dataset, "evaluation": evaluation, "profile": profile}
        body = json.dumps({**ids, "recipe": recipe or {}}, default=_as_given)
        headers = {"Content-Type": "application/json"}
        return self._connection.call(
            Inspection, "POST", "inspections", content=body, headers=headers
        )

    def agents(self) -> Iterator[Agent]:
        """List the project's agents, including those that are offline.

        Returns:
            An iterator of the agents, each with its hardware.

        Raises:
            QuantryError: The service refused the call, or did not answer.
        """
        return self._list(Page[Agent], "agents", {})

    def job(self, id: str, *, wait: float = 0) -> Job:
        """Fetch the record of one job.

        Args:
            id: The job's id.
            wait: The most seconds to wait for the job to end first.

        Returns:
            The job as it stands when it has ended or the wait is over.

        Raises:
            NotFoundError: The project has no such job.
            QuantryError: The service refused the call, or did not answer.
        """
        timeout = httpx.Timeout(wait + 60, connect=10)
        path = route("jobs", id)
        return self._connection.call(Job, "GET", path, params={"wait": wait}, timeout=timeout)

    def jobs(
        self,
        *,
        status: str | None = None,
        kind: str | None = None,
        verdict: str | None = None,
        model: str | None = None,
        tag: str | None = None,
        name: str | None = None,
    ) -> Iterator[Job]:
        """List the project's jobs that pass every given filter, newest first.

        Args:
            status: `queued`, `running`, `succeeded`, `failed` or `canceled`.
            kind: A kind of job, such as `quantize`.
            verdict: `passed`, `failed` or `unverified`.
            model: The id of the job's model or candidate.
            tag: A label, a key, or `key=value`.
            name: Part of the job's name or of its model's.

        Returns:
            An iterator, which fetches each page when it is needed.

        Raises:
            InputError: A filter has a value that the service does not know.
            QuantryError: The service refused the call, or did not answer.
        """
        from quantry.files.bundles import readable_name

        filters = {"status": status, "kind": kind, "verdict": verdict}
        filters |= {"model": model, "tag": tag, "name": name}
        query = {key: readable_name(value) for key, value in filters.items() if value is not None}
        return self._list(Page[Job], "jobs", query)

    def wait(self, id: str, progress: OnProgress | None = None) -> Job:
        """Wait until a job has ended, whether it succeeds, fails or is canceled.

        Args:
            id: The job's id.
            progress: Called meanwhile with the job's stage and the share that is done.

        Returns:
            The job's final record.

        Raises:
            NotFoundError: The project has no such job.
            QuantryError: The service refused the call, or did not answer.
        """
        while True:
            job = self.job(id, wait=_POLL_SECONDS if progress else _QUIET_POLL_SECONDS)
            if job.status in ENDED or job.finished_at:  # a later release may have more endings
                return job
            if progress:
                waiting = job.waiting_for and f"waiting for {job.waiting_for}"
                progress(waiting or job.stage or job.status, job.progress)

    def cancel(self, id: str) -> Job:
        """Cancel a job that is queued or running.

        Args:
            id: The job's id.

        Returns:
            The job's record. A job that had already ended stays as it was.

        Raises:
            NotFoundError: The project has no such job.
            QuantryError: The service refused the call, or did not answer.
        """
        return self._connection.call(Job, "POST", route("jobs", id, "cancel"))

    def delete_job(self, id: str) -> None:
        """Delete a job that has ended, with its report and its files.

        Args:
            id: The job's id.

        Raises:
            NotFoundError: The project has no such job.
            ConflictError: The job has not ended.
            QuantryError: The service refused the call, or did not answer.
        """
        self._delete(route("jobs", id))

    def _list(self, pages: type[Page[Model]], path: str, query: dict[str, str]) -> Iterator[Model]:
        while True:
            page = self._connection.call(pages, "GET", path, params=query)
            yield from page.items
            if page.next_cursor is None:
                return
            query = query | {"cursor": page.next_cursor}

    def _delete(self, path: str) -> None:
        attempts = 0

        def attempt() -> None:
            nonlocal attempts
            attempts += 1
            with self._connection.open("DELETE", path):
                pass

        try:
            self._connection.retrying(attempt)
        except NotFoundError:
            if attempts == 1:  # otherwise an earlier attempt did it, and only its answer was lost
                raise


def _as_given(value: object) -> Any:
    """Turn a pydantic model into JSON values, with only the fields that were set."""
    if not isinstance(value, BaseModel):
        raise InputError("invalid_request", f"A request cannot hold a {type(value).__name__}.")
    return value.model_dump(mode="json", exclude_unset=True)
