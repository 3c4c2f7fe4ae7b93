"""Finding the earlier results that can answer a job: those whose files are all still stored."""

from collections.abc import Iterable
from contextlib import suppress
from typing import cast

from redis import Redis

from quantry.schemas.job import Job
from quantry.store.blobs import Blobs, StorageError
from quantry.store.job_records import artifact_key, job_from, job_key
from quantry.store.records import NotFound, key
from quantry.store.uploads import Uploads, blob_key


class Results:
    """Looks up finished jobs by the digest of their work."""

    def __init__(self, redis: Redis, blobs: Blobs, uploads: Uploads) -> None:
        self._redis = redis
        self._blobs = blobs
        self._uploads = uploads

    def reusable(self, project: str, digests: Iterable[str]) -> list[str]:
        """Return the id of the latest job with each digest, unless a file of it cannot be found."""
        ids = []
        for digest in digests:
            for id in cast(list[str], self._redis.zrange(key(project, "result", digest), -1, -1)):
                record = cast(dict[str, str], self._redis.hgetall(job_key(project, id)))
                with suppress(StorageError, NotFound):
                    if record and self._is_whole(project, job_from(record)):
                        ids.append(id)
        return ids

    def _is_whole(self, project: str, job: Job) -> bool:
        if job.kind == "profile" and job.profile:
            profile = self._uploads.get(project, "profile", job.profile)
            if not self._blobs.has(blob_key(project, profile.sha256), profile.size):
                return False
        stored = self._blobs.sizes_under(artifact_key(project, job)) if job.artifacts else {}
        return all(stored.get(artifact.name) == artifact.size for artifact in job.artifacts)
