"""Models, datasets and profiles: a record for each name, and one blob for each content."""

import hashlib
import re
from pathlib import Path
from typing import cast

from redis import Redis
from redis.lock import Lock

from quantry.schemas.upload import Page, Upload, UploadKind
from quantry.store.blobs import Blobs, sha256_of
from quantry.store.records import Changes, Conflict, NotFound, key, now, page_of

_LOCK_SECONDS = 30


def blob_key(project: str, sha256: str) -> str:
    return f"{project}/blobs/{sha256}"


def is_upload_id(kind: UploadKind, id: str) -> bool:
    return re.fullmatch(f"{kind}_[0-9a-f]+", id) is not None


class Uploads:
    def __init__(self, redis: Redis, blobs: Blobs) -> None:
        self._redis = redis
        self._blobs = blobs
        self._change = Changes(redis)

    def add(self, project: str, kind: UploadKind, name: str, path: Path) -> Upload:
        sha256 = sha256_of(path)
        identity = hashlib.sha256(f"{project}\n{sha256}\n{name}".encode()).hexdigest()
        upload = Upload(
            id=f"{kind}_{identity[:24]}",
            kind=kind,
            name=name,
            sha256=sha256,
            size=path.stat().st_size,
            created_at=now(self._redis),
        )
        # The slow copy is made outside the lock, and again inside only if a deletion got between.
        self._blobs.put_if_missing(blob_key(project, sha256), path)
        with self._lock(project, sha256):
            self._blobs.put_if_missing(blob_key(project, sha256), path)
            record = upload.model_dump_json()
            stored = self._change("add_upload", project, kind, upload.id, sha256, record)
        return Upload.model_validate_json(stored)

    def get(self, project: str, kind: UploadKind, id: str) -> Upload:
        record = self._redis.get(key(project, kind, id)) if is_upload_id(kind, id) else None
        if record is None:
            raise NotFound(kind, id)
        return Upload.model_validate_json(cast(str, record))

    def page(self, project: str, kind: UploadKind, cursor: str | None, limit: int) -> Page[Upload]:
        ids, next_cursor = page_of(self._redis, key(project, f"{kind}s"), cursor, limit)
        keys = [key(project, kind, id) for id in ids]
        records = cast(list[str | None], self._redis.mget(keys)) if keys else []
        items = [Upload.model_validate_json(record) for record in records if record]
        return Page[Upload](items=items, next_cursor=next_cursor)

    def delete(self, project: str, kind: UploadKind, id: str) -> None:
        sha256 = self.get(project, kind, id).sha256
        with self._lock(project, sha256):
            outcome, user = self._change("delete_upload", project, kind, id, sha256)
            if outcome == "in_use":
                message = f"Job {user} needs this {kind}. Wait until it ends, or cancel it."
                raise Conflict("in_use", message)
            if outcome == "last":
                self._blobs.delete(blob_key(project, sha256))

    def _lock(self, project: str, sha256: str) -> Lock:
        name = key(project, "blob", sha256, "lock")
        lock: Lock = self._redis.lock(name, timeout=_LOCK_SECONDS, raise_on_release_error=False)
        return lock
