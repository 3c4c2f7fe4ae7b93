"""A job as Redis holds it: a hash of strings."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel

from quantry.schemas.devices import route_of
from quantry.schemas.job import UPLOAD_FIELDS, Delivery, Job, JobFilter, JobRequest
from quantry.schemas.task import JUDGING_KINDS
from quantry.schemas.upload import Upload
from quantry.store.records import NotFound, key
from quantry.store.reuse import work_digest
from quantry.store.routing import missing_worker

VERSION = 1

_ID = re.compile("job_[0-9a-f]+")
_PLAIN = ("version", "id", "status", "progress", "stage", "attempt", "worker")
_JSON = ("devices", "upload_names", "error", "delivery")
_TIMES = ("created_at", "started_at", "finished_at")


def checked(id: str) -> str:
    """Return a job's id if it is well formed, so that an id from outside can name no other key."""
    if not _ID.fullmatch(id):
        raise NotFound("job", id)
    return id


def job_key(project: str, id: str, *parts: str) -> str:
    """Return the Redis key of a job's record, or of one of its parts."""
    return key(project, "job", checked(id), *parts)


def artifact_key(project: str, job: Job, name: str = "") -> str:
    """Return the storage key of a job's artifact, or with no name of their folder.

    Each attempt writes under a key of its own, so that a late one overwrites nothing.
    """
    return f"{project}/{job.folder}/{name}".rstrip("/")


def checkpoints_key(project: str, id: str) -> str:
    """Return the storage key of the folder of a job's checkpoints, which all its attempts share."""
    return f"{project}/jobs/{checked(id)}/checkpoints"


def named_uploads(request: BaseModel) -> dict[str, str]:
    """Return the ids of the uploads that a request names, by field."""
    return {field: id for field in UPLOAD_FIELDS if (id := getattr(request, field, None))}


def record_of(
    request: JobRequest, uploads: Mapping[str, Upload], devices: Sequence[str]
) -> dict[str, str]:
    """Return the fields of a job's record that never change. `uploads` is by request field."""
    given = request.model_dump(mode="json")
    if "recipe" in given:
        given["recipe"] = request.model_dump(mode="json", exclude_unset=True).get("recipe", {})
    ids, names = named_uploads(request), {field: one.name for field, one in uploads.items()}
    tags = request.tags
    labels = [*tags, *map("=".join, tags.items())] if isinstance(tags, dict) else tags
    facets = [
        _facet("kind", request.kind),
        *(_facet("model", id) for field, id in ids.items() if UPLOAD_FIELDS[field] == "model"),
        *(_facet("tag", label) for label in labels),
    ]
    titles = request.name, names.get("model"), names.get("candidate")
    record = {
        "version": str(VERSION),
        "kind": request.kind,
        "request": json.dumps(given, sort_keys=True),
        # Kept apart from the request, which must stay equal to its repetition.
        "devices": json.dumps(devices),
        "route": route_of(devices),
        "uploads": json.dumps([f"{UPLOAD_FIELDS[field]}:{id}" for field, id in ids.items()]),
        "upload_names": json.dumps(names),
        "facets": json.dumps(facets),
        "words": "\n".join(filter(None, titles)).casefold(),
        "work": work_digest(request, uploads, devices),
    }
    return record | ({"delivery": Delivery().model_dump_json()} if request.webhook else {})


def facets_of(wanted: JobFilter) -> list[str]:
    """Return the names of the indexes that a job must be in to pass a filter."""
    return [_facet(name, value) for name, value in wanted if value and name != "name"]


def _facet(name: str, value: str) -> str:
    """Return an index's name. Text from outside is hashed, so that it can name no other key."""
    own = name in ("status", "kind", "verdict")
    return f"{name}:{value if own else hashlib.sha256(value.encode()).hexdigest()[:32]}"


def job_from(record: Mapping[str, str], offers: Sequence[Sequence[str]] | None = None) -> Job:
    """Read a job from its record. `offers` has the devices of each live worker."""
    fields: dict[str, Any] = json.loads(record["request"]) | json.loads(record.get("result", "{}"))
    for name in _PLAIN:
        fields[name] = record[name] or None
    for name in _JSON:
        if name in record:
            fields[name] = json.loads(record[name])
    for name in _TIMES:
        if name in record:
            fields[name] = datetime.fromtimestamp(int(record[name]) / 1000, UTC)
    fields["folder"] = record.get("files") or f"jobs/{record['id']}/{record['attempt']}"
    if record.get("origin", record["id"]) != record["id"]:
        fields["reused_from"] = record["origin"]
    if record["status"] == "queued" and offers is not None:
        fields["waiting_for"] = missing_worker(
            fields["devices"], offers, record["kind"] in JUDGING_KINDS
        )
    return Job.model_validate(fields)
