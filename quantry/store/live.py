"""The reads that are too frequent, or last too long, to hold a thread each."""

import json
from collections.abc import AsyncIterator
from typing import cast

from redis.asyncio import Redis

from quantry.schemas.access import Key
from quantry.schemas.job import ENDED, Job, JobEvent
from quantry.store import workers
from quantry.store.job_records import job_from, job_key
from quantry.store.keys import KEYS, hash_of
from quantry.store.records import CONNECTION_OPTIONS, NotFound, lua

FROM_THE_START = "0-0"
_BLOCK_MS = 2000  # under the connection's own timeout

_Entries = list[tuple[str, dict[str, str]]]


class Live:
    def __init__(self, redis_url: str) -> None:
        self._redis = Redis.from_url(redis_url, **CONNECTION_OPTIONS)
        self._status = self._redis.register_script(lua("status"))

    async def close(self) -> None:
        await self._redis.aclose()

    async def has_keys(self) -> bool:
        """Whether one was ever made."""
        return bool(await self._redis.exists(KEYS))

    async def key(self, secret: bytes) -> Key | None:
        record = await self._redis.hget(KEYS, hash_of(secret))
        return Key.model_validate_json(record) if record else None

    async def job(self, project: str, id: str) -> Job:
        answer = await self._status([job_key(project, id), workers.RECORDS, workers.EXPIRIES])
        if answer is None:
            raise NotFound("job", id)
        record, offers = json.loads(answer)
        return job_from(record, list(offers))  # Lua writes an empty list as {}

    async def follow(
        self, project: str, id: str, after: str = FROM_THE_START
    ) -> AsyncIterator[tuple[str, JobEvent]]:
        """Each later event with its id, until the job has ended or is gone."""
        stream = job_key(project, id, "events")
        while True:
            status = await self._redis.hget(job_key(project, id), "status")
            over = status is None or status in ENDED
            answer = await self._redis.xread({stream: after}, block=None if over else _BLOCK_MS)
            for _, entries in cast(list[tuple[str, _Entries]], answer):
                for after, fields in entries:
                    stage = fields["stage"] or None
                    yield after, JobEvent.model_validate({**fields, "id": id, "stage": stage})
            if over:
                return
