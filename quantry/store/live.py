"""The reads that are too frequent, or last too long, to hold a thread each."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, cast

from redis import RedisError
from redis import TimeoutError as RedisTimeout
from redis.asyncio import Redis

from quantry.schemas.access import Key
from quantry.schemas.job import ENDED, Job, JobEvent
from quantry.store import workers
from quantry.store.job_records import job_from, job_key
from quantry.store.keys import KEYS, TRUSTED_SECONDS, hash_of
from quantry.store.records import CONNECTION_OPTIONS, NotFound, lua

FROM_THE_START = "0-0"
_BLOCK_MS = 2000  # under the connection's own timeout

_Entries = list[tuple[str, dict[str, str]]]


class Live:
    """Reads jobs, events and keys from Redis on the API's event loop."""

    def __init__(self, redis_url: str) -> None:
        self._redis = Redis.from_url(redis_url, **CONNECTION_OPTIONS)
        self._status = self._redis.register_script(lua("status"))
        self._answers: dict[tuple[str, ...], Any] = {}
        self._trusted_until = 0.0
        self.silent = False
        """Whether Redis let the last ping time out, as it does when frozen or cut off."""

    async def close(self) -> None:
        await self._redis.aclose()

    async def take_pulse(self) -> None:
        """Ping Redis, and note whether it is silent."""
        try:
            await self._redis.ping()
        except RedisError as error:
            self.silent = isinstance(error, RedisTimeout)
        else:
            self.silent = False

    async def has_keys(self) -> bool:
        """Return whether an API key was ever made."""
        return bool(await self._recent(self._redis.exists, KEYS))

    async def key(self, secret: bytes) -> Key | None:
        record = await self._recent(self._redis.hget, KEYS, hash_of(secret))
        return Key.model_validate_json(record) if record else None

    async def _recent(self, read: Callable[..., Awaitable[Any]], *names: str) -> Any:
        """Read through a short-lived cache, which spares a busy API most round trips."""
        if (now := time.monotonic()) >= self._trusted_until:
            self._answers, self._trusted_until = {}, now + TRUSTED_SECONDS
        answers = self._answers  # one that comes late must not join a newer set
        if names not in answers:
            answers[names] = await read(*names)
        return answers[names]

    async def job(self, project: str, id: str) -> Job:
        answer = await self._status([job_key(project, id), workers.RECORDS, workers.EXPIRIES])
        if answer is None:
            raise NotFound("job", id)
        record, offers = json.loads(answer)
        return job_from(record, list(offers))  # Lua writes an empty list as {}

    async def follow(
        self, project: str, id: str, after: str = FROM_THE_START
    ) -> AsyncIterator[tuple[str, JobEvent]]:
        """Yield each event after `after` with its id, until the job has ended or is gone."""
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
            # Before Python 3.12, `wait_for` in the Redis client can swallow a cancellation.
            if (task := asyncio.current_task()) and task.cancelling():
                raise asyncio.CancelledError
