"""Removing the files that no record needs. They are noted in Redis, so an outage leaks none."""

from contextlib import suppress

from redis import Redis, RedisError
from redis.lock import Lock

from quantry.store.blobs import Blobs, StorageError
from quantry.store.records import Changes, due, key, now

# Judgements, not tuned: the lock outlasts a slow call to the storage, and a blob waits for its
# record for longer than any upload takes.
_LOCK_SECONDS = 30
_UPLOAD_MS = 24 * 3600 * 1000


class Trash:
    """The files that are to be removed from the storage, each from a given time on."""

    def __init__(self, redis: Redis, blobs: Blobs) -> None:
        self._redis = redis
        self._blobs = blobs
        self._change = Changes(redis)

    def expect(self, project: str, sha256: str) -> None:
        """Have a blob that is about to be written removed, unless a record comes for it."""
        self._change("discard", project, f"blobs/{sha256}", _UPLOAD_MS)

    def schedule(self, project: str, folder: str, *, at_once: bool = False) -> None:
        """Have a folder removed when an upload's time is over, in place of any earlier time."""
        self._change("discard", project, folder, 0 if at_once else _UPLOAD_MS)

    def lock(self, project: str, sha256: str) -> Lock:
        """Return the lock to hold while giving a blob a record, or removing it for having none."""
        name = key(project, "blob", sha256, "lock")
        lock: Lock = self._redis.lock(name, timeout=_LOCK_SECONDS, raise_on_release_error=False)
        return lock

    def empty(self, project: str) -> None:
        """Remove those of a project's files whose time has come."""
        trash = key(project, "trash")
        while paths := due(self._redis, trash, now(self._redis)):
            for path in paths:
                if path.startswith("blobs/"):
                    self._remove_blob(project, path.removeprefix("blobs/"))
                else:
                    self._blobs.delete_under(f"{project}/{path}")
                    self._redis.zrem(trash, path)

    def try_to_empty(self, project: str) -> None:
        """Empty the trash if the stores answer. Otherwise a background task does it later."""
        with suppress(StorageError, RedisError):
            self.empty(project)

    def _remove_blob(self, project: str, sha256: str) -> None:
        with self.lock(project, sha256):
            if not self._redis.exists(key(project, "blob", sha256)):
                self._blobs.delete(f"{project}/blobs/{sha256}")
            self._redis.zrem(key(project, "trash"), f"blobs/{sha256}")
