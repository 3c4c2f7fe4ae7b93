"""Finding out whether the stores take writes, without writing one key twice in a second.

Some object stores, such as R2, refuse that. Each process must write for itself, since its own
credentials or network may be at fault, so Redis hands out keys that nobody has used lately.
"""

import threading
import time

from redis import Redis

from quantry.store.blobs import Blobs, StorageError
from quantry.store.records import Changes

# How long an outcome stands, so that a flood of checks costs one write a second.
_TRUSTED_SECONDS = 1
# A judgement: longer than a write can take with its retries, and a second more.
_KEY_REST_MS = 15_000


class Probe:
    """Tests Redis and the storage with small writes."""

    def __init__(self, redis: Redis, blobs: Blobs) -> None:
        self._redis = redis
        self._blobs = blobs
        self._change = Changes(redis)
        self._lock = threading.Lock()
        self._trusted_until = 0.0
        self._failure: StorageError | None = None

    def check(self) -> None:
        """Raise unless Redis takes a write now, and the storage took one in the last second."""
        self._redis.set("quantry:ready", 1, ex=60)
        with self._lock:
            if time.monotonic() >= self._trusted_until:
                self._failure = self._write()
                self._trusted_until = time.monotonic() + _TRUSTED_SECONDS
            if self._failure:
                raise self._failure.with_traceback(None)

    def _write(self) -> StorageError | None:
        try:
            self._blobs.check(self._change("take_probe_number", "", _KEY_REST_MS))
        except StorageError as error:
            return error
        return None
