"""Removing the files that no record needs. They are noted in Redis, so an outage leaks none."""

from contextlib import suppress

from redis import Redis, RedisError
from redis.lock import Lock

from quantry.store.blobs import Blobs, StorageError
from quantry.store.records import Changes, due, key, now

_LOCK_SECONDS = 30
_UPLOAD_MS = 24 * 3600 * 1000


class Trash:
    def __init__(self, redis: Redis, blobs: Blobs) -> None:
        self._redis = redis
        self._blobs = blobs
        self._change = Changes(redis)

    def expect(self, project: str, sha256: str) -> None:
        """Have a blob that is about to be written removed, unless a record comes for it."""
        self._change("discard", project, f"blobs/{sha256}", _UPLOAD_MS)

    def lock(self, project: str, sha256: str) -> Lock:
        """Held by whoever gives a blob a record, or removes it for having none."""
        name = key(project, "blob", sha256, "lock")
        lock: Lock = self._redis.lock(name, timeout=_LOCK_SECONDS, raise_on_release_error=False)
        return lock

    def empty(self, project: str) -> None:
        trash = key(project, "trash")
        while paths := due(self._redis, trash, now(self._redis)):
            for path in paths:
                if path.startswith("blobs/"):
                    self._remove_blob(project, path.removeprefix("blobs/"))
                else:
                    self._blobs.delete_under(f"{project}/{path}")
                    self._redis.zrem(trash, path)

    def try_to_empty(self, project: str) -> None:
        """After a deletion, which stands even if its files must wait for the reaper."""
        with suppress(StorageError, RedisError):
            self.empty(project)

    def _remove_blob(self, project: str, sha256: str) -> None:
        with self.lock(project, sha256):
            if not self._redis.exists(key(project, "blob", sha256)):
                self._blobs.delete(f"{project}/blobs/{sha256}")
            self._redis.zrem(key(project, "trash"), f"blobs/{sha256}")
