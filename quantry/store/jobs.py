"""Jobs as their owners see them. The record in Redis is the truth."""

import hashlib
import json
import secrets
from collections.abc import Sequence
from contextlib import suppress
from typing import cast

from pydantic import BaseModel
from redis import Redis

from quantry.catalog.devices import is_agent
from quantry.errors import InputError, QuantryError
from quantry.files.wording import listed
from quantry.schemas.job import ENDED, UPLOAD_FIELDS, Job, JobFilter, JobRequest
from quantry.schemas.task import JUDGING_KINDS
from quantry.schemas.upload import Page, Upload
from quantry.store.agents import Agents
from quantry.store.job_records import (
    checked,
    facets_of,
    job_from,
    job_key,
    named_uploads,
    record_of,
)
from quantry.store.records import Changes, Conflict, NotFound, before
from quantry.store.results import Results
from quantry.store.reuse import result_digest
from quantry.store.routing import can_run, devices_for
from quantry.store.trash import Trash
from quantry.store.uploads import Uploads, is_upload_id
from quantry.store.workers import Workers

_ALL = JobFilter()


class QueueFull(QuantryError):
    """A project has as many queued jobs as it may."""

    def __init__(self, most: int) -> None:
        message = (
            f"This project already has {most:,} queued jobs, which is the limit. "
            "Wait for some to start, or cancel some."
        )
        super().__init__("queue_full", message)


class Jobs:
    """Submits, reads, cancels and deletes a project's jobs."""

    def __init__(
        self,
        redis: Redis,
        uploads: Uploads,
        workers: Workers,
        agents: Agents,
        trash: Trash,
        results: Results,
        most_queued: int,
    ) -> None:
        self._redis = redis
        self._uploads = uploads
        self._workers = workers
        self._agents = agents
        self._trash = trash
        self._results = results
        self._most_queued = most_queued
        self._change = Changes(redis)

    def submit(self, project: str, request: JobRequest, idempotency_key: str | None = None) -> Job:
        """Record a job, and return it queued or, if an earlier result answers it, succeeded."""
        workers = self._workers.alive()
        devices = devices_for(request, [worker.devices for worker in workers])
        self._check_agents(project, request)
        record = record_of(request, self._uploads_of(project, request), devices)
        able = [one for one in workers if request.reuse and can_run(devices, [one.devices])]
        digests = sorted({result_digest(record["work"], devices, one) for one in able})
        description = {
            "id": f"job_{secrets.token_hex(12)}",
            "fields": record,
            "reusable": self._results.reusable(project, digests),
            "idempotency_key": _hashed(idempotency_key),
            "most_queued": self._most_queued,
        }
        outcome, subject = self._change("submit", project, json.dumps(description))
        if outcome == "missing":
            ids = named_uploads(request).items()
            raise next(_unknown(field, id) for field, id in ids if subject.endswith(f":{id}"))
        if outcome == "mismatch":
            message = f"This Idempotency-Key made {subject} from another request. Use a new key."
            raise Conflict("idempotency_key_reused", message)
        if outcome == "full":
            raise QueueFull(self._most_queued)
        return self.get(project, subject)

    def get(self, project: str, id: str) -> Job:
        for job in self._read(project, [id]):
            return job
        raise NotFound("job", id)

    def page(
        self, project: str, cursor: str | None, limit: int, wanted: JobFilter = _ALL
    ) -> Page[Job]:
        """List jobs, newest first. A filtered page may be short and yet not be the last."""
        words = (wanted.name or "").strip().casefold()
        last, ids = self._change("find", project, before(cursor), limit, words, *facets_of(wanted))
        return Page[Job](items=self._read(project, ids), next_cursor=last or None)

    def succeeded(self, project: str, id: str) -> Job:
        """Return a job that has results, or raise a Conflict that says why it has none."""
        job = self.get(project, id)
        if job.status not in ENDED:
            message = f"The job is {job.status}. Wait for it with GET /v1/jobs/{id}?wait=60."
            raise Conflict("job_not_finished", message)
        if job.error:
            raise Conflict("job_failed", f"The job failed: {job.error.message}")
        if job.status == "canceled":
            raise Conflict("job_canceled", "The job was canceled, so it has no results.")
        return job

    def report(self, project: str, id: str) -> str:
        """Return a job's report as JSON text."""
        origin = self.succeeded(project, id).reused_from or id
        report = self._redis.get(job_key(project, origin, "report"))
        if report is None:
            raise NotFound("job", id)
        return cast(str, report)

    def cancel(self, project: str, id: str) -> Job:
        """Cancel a job and return it. One that has ended stays as it is."""
        self._change("cancel", project, checked(id))
        return self.get(project, id)

    def delete(self, project: str, id: str) -> None:
        """Delete a job that has ended. Results that other jobs share stay until the last goes."""
        status = self._change("delete_job", project, checked(id))
        if status is None:
            raise NotFound("job", id)
        if status not in ENDED:
            raise Conflict("job_not_finished", f"The job is {status}. Cancel it first.")
        self._trash.try_to_empty(project)

    def _read(self, project: str, ids: Sequence[str]) -> list[Job]:
        with self._redis.pipeline(transaction=False) as reads:
            for id in ids:
                reads.hgetall(job_key(project, id))
            records = list(filter(None, reads.execute()))
        queued = any(record["status"] == "queued" for record in records)
        offers = [worker.devices for worker in self._workers.alive()] if queued else []
        return [job_from(record, offers) for record in records]

    def _check_agents(self, project: str, request: JobRequest) -> None:
        for device in filter(is_agent, request.devices):
            if request.kind not in JUDGING_KINDS:
                message = f"A {request.kind} job cannot run on an agent. Leave out {device}."
                raise InputError("unsupported_device", message)
            if self._agents.find(project, device) is None:
                known = listed(one.device for one in self._agents.all(project)) or "none"
                raise InputError(
                    "unknown_agent",
                    f"This project has no {device}. Start it first, with `quantry agent`. "
                    f"Its agents: {known}.",
                )

    def _uploads_of(self, project: str, request: JobRequest) -> dict[str, Upload]:
        uploads = {}
        for field, id in named_uploads(request).items():
            if not is_upload_id(UPLOAD_FIELDS[field], id):
                raise _unknown(field, id)
            # The script refuses one that is missing, unless the request is a repetition.
            with suppress(NotFound):
                uploads[field] = self._uploads.get(project, UPLOAD_FIELDS[field], id)
        return uploads


def uploads_of(uploads: Uploads, project: str, request: BaseModel) -> dict[str, Upload]:
    """Return the uploads that a request names, by field. All of them must exist."""
    found = {}
    for field, id in named_uploads(request).items():
        try:
            found[field] = uploads.get(project, UPLOAD_FIELDS[field], id)
        except NotFound as error:
            raise _unknown(field, id) from error
    return found


def _hashed(idempotency_key: str | None) -> str:
    return hashlib.sha256(idempotency_key.encode()).hexdigest() if idempotency_key else ""


def _unknown(field: str, id: str) -> InputError:
    kind = UPLOAD_FIELDS[field]
    return InputError(
        f"unknown_{kind}",
        f"`{field}`: there is no {kind} {id!r}. Give the `id` that POST /v1/{kind}s returns.",
    )
