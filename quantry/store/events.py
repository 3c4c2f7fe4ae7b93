"""Following a job's stream of events, without holding a thread for each follower."""

from collections.abc import AsyncIterator
from typing import cast

from redis.asyncio import Redis

from quantry.schemas.job import ENDED, JobEvent
from quantry.store.records import CONNECTION_OPTIONS, key

FROM_THE_START = "0-0"
_BLOCK_MS = 2000  # under the connection's own timeout

_Entries = list[tuple[str, dict[str, str]]]


class Events:
    def __init__(self, redis_url: str) -> None:
        self._redis = Redis.from_url(redis_url, **CONNECTION_OPTIONS)

    async def close(self) -> None:
        await self._redis.aclose()

    async def follow(
        self, project: str, id: str, after: str = FROM_THE_START
    ) -> AsyncIterator[tuple[str, JobEvent]]:
        """Each later event with its id, until the job has ended or is gone."""
        stream = key(project, "job", id, "events")
        while True:
            status = await self._redis.hget(key(project, "job", id), "status")
            over = status is None or status in ENDED
            answer = await self._redis.xread({stream: after}, block=None if over else _BLOCK_MS)
            for _, entries in cast(list[tuple[str, _Entries]], answer):
                for after, fields in entries:
                    stage = fields["stage"] or None
                    yield after, JobEvent.model_validate({**fields, "id": id, "stage": stage})
            if over:
                return
