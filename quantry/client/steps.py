"""The service's calls, one method each. All of them outlast a restart of the service."""

import json
import os
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import httpx
from pydantic import BaseModel

from quantry.api.destinations import check_destinations, staged
from quantry.api.sources import DataLike, ModelLike, PathLike
from quantry.client import files
from quantry.client.connection import Connection, Model, route
from quantry.errors import InputError, NotFoundError, QuantryError
from quantry.files.wording import listed
from quantry.schemas.job import ENDED, MODEL_FILE, MODEL_ZIP, Job, JobRequest
from quantry.schemas.task import REPORTS, AnyReport, OnProgress
from quantry.schemas.upload import Page, Upload, UploadKind

_POLL_SECONDS = 0.5
_QUIET_POLL_SECONDS = 30


class Steps:
    def __init__(
        self,
        url: str,
        api_key: str | None = None,
        *,
        retry_seconds: float = 120,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        """`retry_seconds` is how long each call keeps trying while the service is away or busy."""
        key = (api_key or os.environ.get("QUANTRY_API_KEY", "")).strip()
        self._connection = Connection(url, key, retry_seconds, transport)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def upload(
        self,
        kind: UploadKind,
        source: "ModelLike | DataLike",
        *,
        name: str | None = None,
        progress: OnProgress | None = None,
    ) -> Upload:
        """Send it, unless the project has these bytes. A model's external data goes with it."""
        return files.send(self._connection, kind, source, name, progress or (lambda *_: None))

    def uploads(self, kind: UploadKind) -> Iterator[Upload]:
        """Every upload of a kind, newest first."""
        return self._list(Page[Upload], f"{kind}s", {})

    def delete_upload(self, kind: UploadKind, id: str) -> None:
        self._delete(route(f"{kind}s", id))

    def submit(
        self, request: JobRequest | Mapping[str, Any], *, idempotency_key: str | None = None
    ) -> Job:
        """Each call makes one job, however often it is retried. So do all calls with one key."""
        if not isinstance(request, Mapping):
            request = {"kind": request.kind, **request.model_dump(mode="json", exclude_unset=True)}
        headers = {
            b"Content-Type": b"application/json",
            b"Idempotency-Key": (idempotency_key or uuid.uuid4().hex).encode(),
        }
        body = json.dumps(dict(request), default=_as_given)
        return self._connection.call(Job, "POST", "jobs", content=body, headers=headers)

    def job(self, id: str, *, wait: float = 0) -> Job:
        """The job once it has ended, or as it stands after `wait` seconds."""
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
        """The jobs that pass every filter, newest first."""
        from quantry.files.bundles import readable_name

        filters = {"status": status, "kind": kind, "verdict": verdict}
        filters |= {"model": model, "tag": tag, "name": name}
        query = {key: readable_name(value) for key, value in filters.items() if value is not None}
        return self._list(Page[Job], "jobs", query)

    def wait(self, id: str, progress: OnProgress | None = None) -> Job:
        """The job once it has ended, however it ended."""
        while True:
            job = self.job(id, wait=_POLL_SECONDS if progress else _QUIET_POLL_SECONDS)
            if job.status in ENDED or job.finished_at:  # a later release may have more endings
                return job
            if progress:
                waiting = job.waiting_for and f"waiting for {job.waiting_for}"
                progress(waiting or job.stage or job.status, job.progress)

    def cancel(self, id: str) -> Job:
        return self._connection.call(Job, "POST", route("jobs", id, "cancel"))

    def delete_job(self, id: str) -> None:
        self._delete(route("jobs", id))

    def report(self, job: Job) -> AnyReport:
        if job.kind not in REPORTS:
            message = f"This release cannot read the report of a {job.kind} job. Upgrade Quantry."
            raise QuantryError("unknown_kind", message)
        kind: type[AnyReport] = REPORTS[job.kind]
        return self._connection.call(kind, "GET", route("jobs", job.id, "report"))

    def download(self, job: Job, artifact: str, output: PathLike) -> None:
        """`output` appears only once its SHA-256 is the one on record."""
        job = self._current(job)
        if not (found := job.artifact(artifact)):
            made = listed(each.name for each in job.artifacts)
            message = f"Job {job.id} is {job.status}, with no file {artifact!r}. It has {made}."
            raise NotFoundError("not_found", message)
        check_destinations([Path(output)], [])
        files.fetch(self._connection, job.id, found, Path(output))

    def download_model(self, job: Job, output: PathLike) -> None:
        """Write the quantized model, with any external data beside it as `OUTPUT.data`."""
        from quantry.files.bundles import unpack_model

        job = self._current(job)
        if not job.artifact(MODEL_ZIP):
            self.download(job, MODEL_FILE, output)
            return
        check_destinations([Path(output)], [])
        with staged(Path(output)) as draft:
            archive = draft.with_name(f"{draft.name}.zip")
            self.download(job, MODEL_ZIP, archive)
            unpack_model(archive, draft)
            archive.unlink()

    def _current(self, job: Job) -> Job:
        """The record that `submit` gave does not list the artifacts yet."""
        return job if job.status in ENDED else self.job(job.id)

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
    if not isinstance(value, BaseModel):
        raise InputError("invalid_request", f"A request cannot hold a {type(value).__name__}.")
    return value.model_dump(mode="json", exclude_unset=True)
