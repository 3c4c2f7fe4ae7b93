"""Jobs as their owners see them. The record in Redis is the truth."""

import hashlib
import json
import re
import secrets
from datetime import UTC, datetime
from typing import Any, cast

from redis import Redis

from quantry.errors import InputError
from quantry.schemas.devices import route_of
from quantry.schemas.job import ENDED, UPLOAD_FIELDS, Job, JobRequest
from quantry.schemas.upload import Page
from quantry.store.blobs import Blobs
from quantry.store.records import PROJECTS, Changes, Conflict, NotFound, key, page_of
from quantry.store.routing import devices_for, missing_worker
from quantry.store.uploads import is_upload_id
from quantry.store.workers import Workers


def artifact_key(project: str, job: Job, name: str = "") -> str:
    """Each attempt writes under a key of its own, so that a late one overwrites nothing."""
    return f"{project}/jobs/{job.id}/{job.attempt}/{name}".rstrip("/")


def job_from(record: dict[str, str]) -> Job:
    fields: dict[str, Any] = json.loads(record["request"]) | json.loads(record.get("result", "{}"))
    fields["devices"] = json.loads(record["devices"])
    for name in ("version", "id", "status", "progress", "stage", "attempt", "worker"):
        fields[name] = record[name] or None
    for name in ("created_at", "started_at", "finished_at"):
        if name in record:
            fields[name] = datetime.fromtimestamp(int(record[name]) / 1000, UTC)
    return Job(**fields, error=json.loads(record.get("error", "null")))


class Jobs:
    def __init__(self, redis: Redis, blobs: Blobs, workers: Workers) -> None:
        self._redis = redis
        self._blobs = blobs
        self._workers = workers
        self._change = Changes(redis)

    def submit(self, project: str, request: JobRequest, idempotency_key: str | None = None) -> Job:
        fields = request.model_dump(mode="json")
        if "recipe" in fields:
            fields["recipe"] = request.model_dump(mode="json", exclude_unset=True).get("recipe", {})
        # Kept apart from the request, which must stay equal to its repetition.
        devices = devices_for(request, self._workers.alive())
        uploads = {}
        for field, kind in UPLOAD_FIELDS.items():
            if id := fields.get(field):
                if not is_upload_id(kind, id):
                    raise _unknown_upload(field, id)
                uploads[f"{kind}:{id}"] = field
        outcome, subject = self._change(
            "submit",
            project,
            f"job_{secrets.token_hex(12)}",
            json.dumps(fields, sort_keys=True),
            json.dumps(devices),
            route_of(devices),
            json.dumps(list(uploads)),
            hashlib.sha256(idempotency_key.encode()).hexdigest() if idempotency_key else "",
            PROJECTS,
            project,
        )
        if outcome == "missing":
            raise _unknown_upload(uploads[subject], fields[uploads[subject]])
        if outcome == "mismatch":
            message = f"This Idempotency-Key made {subject} from another request. Use a new key."
            raise Conflict("idempotency_key_reused", message)
        return self.get(project, subject)

    def get(self, project: str, id: str) -> Job:
        record = cast(dict[str, str], self._redis.hgetall(key(project, "job", _checked(id))))
        if not record:
            raise NotFound("job", id)
        return self._explained([job_from(record)])[0]

    def page(self, project: str, cursor: str | None, limit: int) -> Page[Job]:
        ids, next_cursor = page_of(self._redis, key(project, "jobs"), cursor, limit)
        with self._redis.pipeline(transaction=False) as reads:
            for id in ids:
                reads.hgetall(key(project, "job", id))
            items = [job_from(record) for record in reads.execute() if record]
        return Page[Job](items=self._explained(items), next_cursor=next_cursor)

    def succeeded(self, project: str, id: str) -> Job:
        """The job, if it has results."""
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
        """As JSON."""
        self.succeeded(project, id)
        report = self._redis.get(key(project, "job", id, "report"))
        if report is None:
            raise NotFound("job", id)
        return cast(str, report)

    def cancel(self, project: str, id: str) -> Job:
        """A job that has ended stays as it is."""
        self._change("cancel", project, _checked(id))
        return self.get(project, id)

    def delete(self, project: str, id: str) -> None:
        status = self._change("delete_job", project, _checked(id))
        if status is None:
            raise NotFound("job", id)
        if status not in ENDED:
            raise Conflict("job_not_finished", f"The job is {status}. Cancel it first.")
        self._blobs.delete_under(f"{project}/jobs/{id}")

    def _explained(self, jobs: list[Job]) -> list[Job]:
        queued = [job for job in jobs if job.status == "queued"]
        workers = self._workers.alive() if queued else []
        for job in queued:
            job.waiting_for = missing_worker(job.devices, workers)
        return jobs


def _checked(id: str) -> str:
    """An id from outside becomes part of a key, so it must not be able to name another key."""
    if not re.fullmatch("job_[0-9a-f]+", id):
        raise NotFound("job", id)
    return id


def _unknown_upload(field: str, id: str) -> InputError:
    kind = UPLOAD_FIELDS[field]
    return InputError(
        f"unknown_{kind}",
        f"`{field}`: there is no {kind} {id!r}. Give the `id` that POST /v1/{kind}s returns.",
    )
