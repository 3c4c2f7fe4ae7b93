"""Models, datasets and profiles: a record for each name, and one blob for each content."""

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path
from typing import cast

from redis import Redis

from quantry.schemas.upload import Page, Upload, UploadKind
from quantry.store.blobs import Blobs, MissingFile, sha256_of
from quantry.store.records import Changes, Conflict, NotFound, before, key, now, projects
from quantry.store.trash import Trash


def blob_key(project: str, sha256: str) -> str:
    """Return the storage key of a project's uploads that have these bytes."""
    return f"{project}/blobs/{sha256}"


def is_upload_id(kind: UploadKind, id: str) -> bool:
    """Return whether an id has the form of one of this kind of upload."""
    return re.fullmatch(f"{kind}_[0-9a-f]+", id) is not None


class Uploads:
    """Stores, reads and deletes a project's models, datasets and profiles."""

    def __init__(self, redis: Redis, blobs: Blobs, trash: Trash) -> None:
        self._redis = redis
        self._blobs = blobs
        self._trash = trash
        self._change = Changes(redis)

    def add(self, project: str, kind: UploadKind, name: str, path: Path) -> Upload:
        sha256 = sha256_of(path)
        self._trash.expect(project, sha256)
        # The slow copy is made outside the lock, and again inside only if a deletion got between.
        self._blobs.put_if_missing(blob_key(project, sha256), path)
        with self._trash.lock(project, sha256):
            self._blobs.put_if_missing(blob_key(project, sha256), path)
            return self._record(project, kind, name, sha256, path.stat().st_size)

    def copy(self, project: str, kind: UploadKind, id: str, name: str) -> Upload:
        """Record the bytes of an upload under another name."""
        with self._trash.lock(project, self.get(project, kind, id).sha256):
            original = self.get(project, kind, id)  # its blob cannot go while the lock is held
            if not self._blobs.has(blob_key(project, original.sha256), original.size):
                raise MissingFile
            return self._record(project, kind, name, original.sha256, original.size)

    def get(self, project: str, kind: UploadKind, id: str) -> Upload:
        for upload in self._read(project, kind, [id]):
            return upload
        raise NotFound(kind, id)

    def page(
        self,
        project: str,
        kind: UploadKind,
        cursor: str | None,
        limit: int,
        sha256: str | None = None,
    ) -> Page[Upload]:
        index = key(project, f"{kind}s")
        if sha256:
            rows = self._with_content(index, key(project, "blob", sha256), cursor)
        else:
            found = self._redis.zrevrangebyscore(index, before(cursor), "-inf", 0, limit + 1, True)
            rows = cast(list[tuple[str, float]], found)
        return Page[Upload](
            items=self._read(project, kind, (id for id, _ in rows[:limit])),
            next_cursor=str(int(rows[limit - 1][1])) if rows[limit:] else None,
        )

    def delete(self, project: str, kind: UploadKind, id: str) -> None:
        outcome, user = self._change("delete_upload", project, kind, self.get(project, kind, id).id)
        if outcome == "in_use":
            message = f"Job {user} needs this {kind}. Wait until it ends, or cancel it."
            raise Conflict("in_use", message)
        self._trash.try_to_empty(project)

    def unrecorded(self, hashes: list[str]) -> list[str]:
        """Return those of the hashes that no upload of any project has."""
        for project in projects(self._redis) if hashes else ():
            with self._redis.pipeline(transaction=False) as reads:
                for sha256 in hashes:
                    reads.exists(key(project, "blob", sha256))
                found = reads.execute()
            hashes = [sha256 for sha256, held in zip(hashes, found, strict=True) if not held]
        return hashes

    def _record(self, project: str, kind: UploadKind, name: str, sha256: str, size: int) -> Upload:
        identity = hashlib.sha256(f"{project}\n{sha256}\n{name}".encode()).hexdigest()
        id, moment = f"{kind}_{identity[:24]}", now(self._redis)
        upload = Upload(id=id, kind=kind, name=name, sha256=sha256, size=size, created_at=moment)
        stored = self._change("add_upload", project, kind, id, sha256, upload.model_dump_json())
        return Upload.model_validate_json(stored)

    def _read(self, project: str, kind: UploadKind, ids: Iterable[str]) -> list[Upload]:
        keys = [key(project, kind, id) for id in ids if is_upload_id(kind, id)]
        records = cast(list[str | None], self._redis.mget(keys)) if keys else []
        return [Upload.model_validate_json(record) for record in records if record]

    def _with_content(self, index: str, blob: str, cursor: str | None) -> list[tuple[str, float]]:
        """Return the part of an index whose uploads share a blob, newest first."""
        both = self._redis.zinter({index: 1, blob: 0}, withscores=True)
        rows = reversed(cast(list[tuple[str, float]], both))
        return [(id, place) for id, place in rows if cursor is None or place < int(cursor)]
